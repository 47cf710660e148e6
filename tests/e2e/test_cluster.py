"""Sweeps on several real Ray nodes, all on this machine's loopback."""

import importlib
import time

import pytest
import ray
import yaml
from helpers import ROOT, cli, events_in, finish, results_in, start, wait_until, write_sweep
from ray._raylet import GcsClient
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.job_submission import JobSubmissionClient
from ray.runtime_env import RuntimeEnv

from grovetune import Choice, Float, GrovetuneError, InputError, Results, optimize
from grovetune.cli import parser
from grovetune.cluster.cluster_file import ClusterFile
from grovetune.cluster.dashboard import Dashboard
from grovetune.cluster.launcher import Launcher
from grovetune.cluster.teardown import save_sweeps

# Every node here has one address, so a trial reports which node it ran on.
SCRIPT = """
    raylet = os.environ.get('NODE_INDEX', 0)
    time.sleep(0.4)
    print(f'[tune-metric]: {{"loss": {(args["x"] - 0.3) ** 2}, "raylet": {raylet}}}')
"""


def assert_whole(out, count):
    results = Results.open(out)
    assert results_in(out) == len(results.completed) == len(results.trials) == count
    assert len({repr(trial.config) for trial in results.trials}) == count
    return results


def list_nodes_with_leaf_actors():
    actors = ray._private.state.actors(actor_state_name="ALIVE").values()
    return {each["Address"]["NodeID"] for each in actors if each["ActorClassName"] == "LeafActor"}


def test_the_driver_is_killed_and_nodes_join_and_leave_mid_sweep(cluster, tmp_path, monkeypatch):
    def add_node(index, cpu_count):
        with monkeypatch.context() as patch:
            patch.setenv("NODE_INDEX", str(index))
            return cluster.add_node(num_cpus=cpu_count)

    first, _ = add_node(1, 2), add_node(2, 1)
    ray.init(cluster.address)
    out = tmp_path / "out"
    sweep = write_sweep(tmp_path, SCRIPT, run_cap=90)
    arguments = ("run", sweep, "--out", out, "--address", cluster.address)
    driver = start(*arguments)
    wait_until(lambda: results_in(out) >= 1)
    driver.kill()  # the cluster must take back its workers, or the next run would find no room
    driver.wait()
    driver = start(*arguments)
    wait_until(lambda: len(Results.open(out).runs) == 2 and Results.open(out).state.slots == 3)
    before = results_in(out)
    wait_until(lambda: results_in(out) >= before + 9)
    wait_until(lambda: len(list_nodes_with_leaf_actors()) == 2)
    cluster.remove_node(first, allow_graceful=False)
    wait_until(lambda: Results.open(out).state.slots == 1)
    add_node(3, 3)
    wait_until(lambda: Results.open(out).state.slots == 4)
    finish(driver)
    results = assert_whole(out, 90)
    assert len({trial.metrics["raylet"] for trial in results.trials} - {0}) == 3
    assert any("worker was lost" in log.read_text() for log in (out / "logs").iterdir())


def test_on_a_shared_cluster_configs_wait_for_room_and_a_node_that_is_unfit_is_named(
    cluster, tmp_path
):
    node = cluster.add_node(num_cpus=32)
    ray.init(cluster.address)
    ray.get(ray.util.placement_group([{"CPU": 31}]).ready())
    out, sweep = tmp_path / "out", write_sweep(tmp_path, "", run_cap=16)
    run = "run", sweep, "--out", out, "--address", cluster.address
    (tmp_path / "train.py").write_text("import nowhere")
    assert "(127.0.0.1): train.py needs nowhere" in cli(*run, code=2)
    assert not Results.open(out).trials
    write_sweep(tmp_path, SCRIPT, run_cap=16)
    assert "/1 workers busy" in (said := cli(*run)) and "31 held by other jobs" in said
    kinds = [event["event"] for event in events_in(out, "start", "result")]
    assert kinds == ["start", "result"] * 16

    # A node that is given notice gives its trial time to save.
    script = """
        import signal
        if not os.path.exists(saved := os.environ['GROVETUNE_TRIAL_DIR'] + '/saved'):
            signal.signal(signal.SIGTERM, lambda *_: open(saved, 'w') and sys.exit())
            print('waiting')
            time.sleep(600)
        open('relative.txt', 'w')
        print('loss=0')
    """
    write_sweep(tmp_path, script, run_cap=17)
    driver, log = start(*run, "--on-code-change=keep"), out / "logs/16.log"
    wait_until(lambda: log.exists() and "waiting" in log.read_text())
    cluster.add_node(num_cpus=1)
    deadline, preempted = int(time.time() + 35) * 1000, 2
    GcsClient(address=cluster.address).drain_node(node.node_id, preempted, "test", deadline)
    finish(driver)
    assert Results.open(out).trials[16].value == 0 and "its node is leaving" in log.read_text()
    assert (tmp_path / "relative.txt").exists()


def test_a_job_that_someone_else_submits_runs_and_keeps_its_results(dashboard, scratch, tmp_path):
    for folder in ("sweeps_here", "shared"):
        (tmp_path / folder).mkdir()
    (tmp_path / "shared/own.py").write_text("LOSS = 0.25")
    script = "from shared.own import LOSS\nprint('loss =', LOSS)"
    write_sweep(tmp_path / "sweeps_here", script, run_cap=3)
    jobs = JobSubmissionClient(dashboard)
    run = (
        "grovetune run sweeps_here/sweep.yaml --out trials --address auto && grovetune best trials"
    )

    def output_of_job(status):
        job = jobs.submit_job(entrypoint=run, runtime_env={"working_dir": str(tmp_path)})
        wait_until(lambda: jobs.get_job_status(job).is_terminal())
        assert jobs.get_job_status(job) == status, jobs.get_job_logs(job)
        return jobs.get_job_logs(job)

    assert f"Results go to {scratch}/grovetune-sweeps/trials" in output_of_job("SUCCEEDED")
    write_sweep(tmp_path / "sweeps_here", "print('loss = 100')", run_cap=4)
    assert "holds a sweep with another script" in output_of_job("FAILED")
    assert [t.value for t in Results.open(scratch / "grovetune-sweeps/trials").trials] == [0.25] * 3

    with pytest.raises(GrovetuneError, match="sweeps/trials on the head has no copy here"):
        save_sweeps(Dashboard(dashboard), Launcher(ROOT / "clusters/aws.yaml"), None, False)


def test_a_call_runs_a_closure_as_a_job(dashboard, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/own_module.py").write_text("def loss(x):\n    return abs(x - 0.3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "code")
    loss = importlib.import_module("own_module").loss
    space = {"x": Float(0, 1), "loss": Choice([loss])}
    results = optimize(lambda c: c["loss"](c["x"]), space, trials=4, address=dashboard, out="out")
    assert [t.value for t in results.trials] == [loss(t.config["x"]) for t in results.trials]
    assert_whole("out", 4)


def test_a_job_outlives_its_launcher_and_is_stopped_fetched_and_continued(dashboard, tmp_path):
    out = tmp_path / "trials"  # which is also a folder of our own package
    sweep = write_sweep(tmp_path, SCRIPT, run_cap=10_000)
    launcher = start("run", sweep, "--out", out, "--address", dashboard)
    assert any("best loss" in line for line in launcher.stdout)
    wait_until(lambda: results_in(out) and (out / "logs/0.log").exists())  # mirrored as it goes
    launcher.kill()
    cli("fetch", out)
    fetched = results_in(out)
    assert "refused this machine's token" in cli(
        "fetch", out, env={"RAY_AUTH_TOKEN": "0" * 64}, code=1
    )
    assert "may have gone on" in cli("run", sweep, "--out", out, code=2)
    (out / "logs/0.log").unlink()
    cli("stop", out)
    stopped = results_in(out)
    assert 0 < fetched < stopped and Results.open(out).state.reason == "interrupted"
    cli(
        "run",
        write_sweep(tmp_path, run_cap=stopped + 8),
        "--out",
        out,
        "--address",
        dashboard,
        "--detach",
    )
    assert "Sweep finished" in cli("attach", out)
    assert_whole(out, stopped + 8)
    assert "tune-metric" in (out / "logs/0.log").read_text()

    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    config["provider"] |= {"head_ip": "127.0.0.1", "worker_ips": ["127.0.0.2"]}
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(GrovetuneError, match=r"only 1 of 2 nodes.*missing: 127.0.0.2.*monitor.log"):
        Launcher(tmp_path / "cluster.yaml").wait_for_nodes(dashboard, 1)


def test_the_shipped_files_are_valid():
    for path in (ROOT / "cluster.yaml", ROOT / "clusters/aws.yaml"):
        launched = ClusterFile(path).installing(path)
        validate_config(prepare_config(launched))
        assert "--dashboard-host=127.0.0.1" in launched["head_start_ray_commands"][-1]
    job = yaml.safe_load((ROOT / "clusters/rayjob.yaml").read_text())["spec"]
    options = parser().parse_args(job["entrypoint"].split()[1:])
    assert (options.address, options.on_code_change) == ("auto", "snapshot")
    assert RuntimeEnv(**yaml.safe_load(job["runtimeEnvYAML"]))["env_vars"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"auth_mode": "disabled"}, "use token"), ({"sweep": 1}, "'sweep' was unexpected")],
)
def test_a_bad_cluster_file_is_refused(tmp_path, change, message):
    (tmp_path / "cluster.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((ROOT / "cluster.yaml").read_text()) | change)
    )
    with pytest.raises(InputError, match=message):
        ClusterFile(tmp_path / "cluster.yaml")
