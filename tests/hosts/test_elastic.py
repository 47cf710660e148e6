"""Clusters whose room comes and goes: shared, autoscaling and pre-empted."""

import contextlib
import itertools
import json
import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

import pytest
from helpers import cli, finish, results_in, s3_server, start, wait_until, write_sweep
from network import HEAD, HUB, SHARED, WORKERS

from grovetune import Results

ON_HEAD = "--address", f"http://{HEAD}:8265"
OTHER_JOB = """
import ray, time
ray.init()
ray.get((held := ray.util.placement_group([{"CPU": 31}])).ready())
open("/tmp/holding", "w").close()
time.sleep(9999)
"""
BRANIN = """
    import math
    a, b = 15 * args["x"] - 5, 15 * args["y"]
    time.sleep(0.3)
    bowl = (b - 5.1 / (4 * math.pi**2) * a**2 + 5 / math.pi * a - 6) ** 2
    print("loss =", bowl + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a) + 10 - 0.397887)
"""
# Ray's fake provider answers no question while it boots a node. That stalls the older autoscaler
# between counting its nodes and its launches, so it misses some in both and launches them again.
PROVIDER = """
import contextlib
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

class Provider(FakeMultiNodeProvider):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.booting, self.lock = self.lock, contextlib.nullcontext()

    def _create_node_with_resources_and_labels(self, *arguments):
        with self.booting:
            super()._create_node_with_resources_and_labels(*arguments)
"""
TRAINING = f"""
    import pathlib
    saved = pathlib.Path(os.environ["GROVETUNE_TRIAL_DIR"], "epoch")
    for epoch in range(int(saved.read_text()) + 1 if saved.exists() else 1, 31):
        with open("{SHARED}/epochs", "a") as file:  # as it begins, so that half of one counts too
            print(os.environ["GROVETUNE_TRIAL"], epoch, file=file)
        time.sleep(1)
        print(f"epoch={{epoch}} loss={{args['x'] + 1 / epoch}}")
        saved.with_suffix(".new").write_text(str(epoch))
        saved.with_suffix(".new").replace(saved)
"""


def test_with_31_of_32_slots_held_the_search_is_as_good_as_with_one(network):
    network.add(HEAD)
    network.start_ray(HEAD, "--num-cpus=32")

    def sweeps(name, concurrency):
        found = []
        for seed in range(5):
            sweep = write_sweep(Path(), BRANIN, run_cap=30, seed=seed, concurrency=concurrency)
            cli("run", sweep, "--out", out := f"../{name}{seed}", *ON_HEAD)
            results = Results.open(out)
            modelled = statistics.mean(trial.source == "model" for trial in results.trials)
            found.append((modelled, results.best.value))
        shares, regrets = zip(*found, strict=True)
        share, regret = statistics.mean(shares), statistics.geometric_mean(regrets)
        print(f"\n{name}: {share:.0%} of trials from the model, regret {regret:.2g}")
        return share, regret

    alone = sweeps("alone", 1)
    (SHARED / "other.py").write_text(OTHER_JOB)
    token = f"RAY_AUTH_MODE=token RAY_AUTH_TOKEN={os.environ['RAY_AUTH_TOKEN']}"
    network.on(HEAD, f"{token} python {SHARED}/other.py &>/dev/null </dev/null &")
    network.on(HEAD, "until test -e /tmp/holding; do sleep 1; done")
    shared = sweeps("shared", None)
    assert shared[0] >= alone[0] - 0.02 and shared[1] <= 1.5 * alone[1]


@pytest.mark.parametrize("autoscaler", [1, 2])
def test_from_no_workers_to_eight_and_back(network, autoscaler):
    network.add(HEAD)
    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": {"CPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 20},
    }
    head_id = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
    (SHARED / "provider.py").write_text(PROVIDER)
    provider = {"type": "external", "module": "provider.Provider", "use_node_id_as_ip": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    config = {
        "cluster_name": "fake", "max_workers": 20, "idle_timeout_minutes": 0.5, "auth": {},
        "provider": provider | {"launch_multiple": True}, "available_node_types": kinds,
        "head_node_type": "ray.head.default", "upscaling_speed": 1000, "docker": {},
        "file_mounts": {}, "cluster_synced_files": [], "file_mounts_sync_continuously": False,
        **{f"{kind}_commands": [] for kind in (
            "initialization", "setup", "head_setup", "worker_setup", "head_start_ray",
            "worker_start_ray",
        )},
    }  # fmt: skip
    (SHARED / "fake.json").write_text(json.dumps(config))
    network.start_ray(
        HEAD,
        f"--num-cpus=0 --autoscaling-config={SHARED}/fake.json",
        f"PYTHONPATH={SHARED} RAY_FAKE_CLUSTER=1 RAY_enable_autoscaler_v2={autoscaler - 1} "
        f"RAY_CLOUD_INSTANCE_ID={head_id} RAY_OVERRIDE_NODE_ID_FOR_TESTING={head_id}",
    )
    # The last trial outlasts the others, whose nodes must not wait for it.
    script = f"""
        open(f"{SHARED}/began{{os.environ['GROVETUNE_TRIAL']}}", "w").close()
        awaited = "{SHARED}/" + ("end" if os.environ["GROVETUNE_TRIAL"] == "23" else "began7")
        while not os.path.exists(awaited):
            time.sleep(0.5)
        time.sleep(1)
        print("loss =", args["x"])
    """
    sweep = write_sweep(Path(), script, run_cap=24, concurrency=8)
    began, launcher = time.monotonic(), start("run", sweep, "--out", "out", *ON_HEAD)

    def workers_become(counts):
        wait_until(
            lambda: int(network.on(HEAD, "sleep 1; pgrep -xc -r R,S raylet")) - 1 in counts, 150
        )
        return time.monotonic() - began

    up = workers_become([8])
    wait_until(lambda: results_in("out") == 23, 300)
    workers_become([1])
    (SHARED / "end").touch()
    said = finish(launcher)
    down = workers_become([0])
    log = network.on(HEAD, "cat /tmp/ray/session_latest/logs/monitor.log")
    asked = r"Queue (\d+) new nodes" if autoscaler == 1 else r"Adding (\d+) node"
    rounds = re.findall(asked, log)
    print(f"\nAutoscaler {autoscaler} added {rounds}: 8 after {up:.0f} s, none after {down:.0f} s")
    assert rounds == ["8"] and "to boot" in said and "other jobs" not in said, said
    assert len(Results.open("out").completed) == 24


def test_a_worker_is_preempted_every_20_seconds(network):
    network.add(HEAD, *WORKERS)
    for host in (HEAD, *WORKERS):
        network.start_ray(host, f"--num-cpus={2 * (host != HEAD)}")
    ways = itertools.cycle([None, signal.SIGTERM, signal.SIGKILL])
    with s3_server(HUB) as (uri, _):
        sweep = write_sweep(Path(), TRAINING, run_cap=12, storage=uri)
        launcher, count = start("run", sweep, "--out", "out", *ON_HEAD), 0
        wait_until((SHARED / "epochs").exists)
        due = time.monotonic()
        for host in itertools.cycle(WORKERS):
            due += 20
            with contextlib.suppress(subprocess.TimeoutExpired):
                launcher.wait(max(due - time.monotonic(), 0))
                break
            if warning := next(ways):
                network.signal_all(host, warning)
                time.sleep(2)
            network.destroy(host)
            network.add(host)
            network.start_ray(host, "--num-cpus=2")
            count += 1
        finish(launcher)
    trials, epochs = Results.open("out").trials, (SHARED / "epochs").read_text().splitlines()
    repeated = 1 - len(set(epochs)) / len(epochs)
    print(f"\n{count} pre-emptions; {len(epochs)} epochs begun, {repeated:.1%} of them repeats")
    assert [(trial.status, len(trial.curve)) for trial in trials] == [("completed", 30)] * 12
    assert count >= 5 and repeated < 0.1
