"""``--cluster`` from end to end: the shipped cluster.yaml, over SSH."""

import time
from collections import Counter
from pathlib import Path

import pytest
from helpers import cli, events_in, finish, results_in, start, wait_until, write_sweep
from network import HEAD, SHARED, WORKERS, sh

from grovetune import Results

SCRIPT = f"""
    time.sleep(1.5)
    print("loss =", (args["x"] - 0.3) ** 2)
    with open("{SHARED}/finished", "a") as file:
        print(args["x"], args["y"], time.time(), file=file)
"""
RUN = "run", "sweep.yaml", "--out", "out", "--cluster", "cluster.yaml"


@pytest.fixture(autouse=True)
def three_hosts(network, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    network.add(HEAD, *WORKERS)


def assert_each_once(count):
    results = events_in("out", "result")
    assert sorted(result["id"] for result in results) == list(range(count))
    assert {result["status"] for result in results} == {"completed"}
    return results


def test_a_sweep_outlives_its_launcher_and_a_host_and_is_fetched_by_down(network):
    (survivor, victim), sweep = WORKERS, write_sweep(Path(), SCRIPT, run_cap=120)
    launcher = start(*RUN)
    wait_until(lambda: results_in("out") >= 40 or launcher.poll(), 400)
    assert launcher.poll() is None, finish(launcher)
    launcher.kill()
    network.cut_off(victim)
    cli("attach", "out")
    results = assert_each_once(120)
    assert {result["node"] for result in results} == {HEAD, *WORKERS}
    assert len(events_in("out", "start")) > 120, "no trial was retried"
    assert all("loss =" in Path(f"out/logs/{number}.log").read_text() for number in range(120))
    network.on(survivor, "ls grovetune-env/lib/*/site-packages/grovetune/cli.py")
    assert network.on(HEAD, "curl -so /dev/null -w %{http_code} 127.0.0.1:8265/api/jobs/") == "401"

    with open("cluster.yaml", "a") as file:
        file.write("min_workers: 1\n")
    cli("run", sweep, "--out", "second", "--cluster", "cluster.yaml", "--detach")
    wait_until(lambda: len((SHARED / "finished").read_text().splitlines()) > 135)
    assert "is running" in cli("down", "out", code=1)
    cli("down", "cluster.yaml")
    assert results_in("second") > 5 and Results.open("second").state.reason == "interrupted"
    assert [network.on(each, "pgrep -c raylet; true") for each in (HEAD, survivor)] == ["0\n"] * 2
    print("\n120 results, once each, by host:", Counter(result["node"] for result in results))


@pytest.mark.parametrize("copy", ["launcher", "storage"])
def test_a_lost_head_is_replaced(network, copy):
    (SHARED / "finished").touch()
    write_sweep(Path(), SCRIPT, run_cap=100, storage=str(SHARED) if copy == "storage" else None)
    launcher = start(*RUN, *["--detach"] * (copy == "storage"))
    wait_until(lambda: (SHARED / "finished").read_text().count("\n") >= 50 or launcher.poll(), 400)
    lost_at = time.time()
    network.destroy(HEAD)
    finish(launcher, code=int(copy == "launcher"))
    network.add(HEAD)
    cli(*RUN)
    assert_each_once(100)
    ends = {}
    for line in (SHARED / "finished").read_text().splitlines():
        config, _, when = line.rpartition(" ")
        ends.setdefault(config, []).append(float(when))
    kept = {f"{t.config['x']} {t.config['y']}" for t in Results.open("out").trials}
    ages = [lost_at - each[0] for config, each in ends.items() if each[1:] or config not in kept]
    ages = [age for age in ages if age > 0]
    print(
        f"\nFrom {copy}: {len(ages)} results were lost, the oldest {max(ages, default=0):.1f} s old"
    )
    assert max(ages, default=0) < 5


def test_hosts_that_are_not_safe_or_not_fit_are_refused(network):
    write_sweep(Path(), SCRIPT)
    (known := Path.home() / ".ssh/known_hosts").touch()
    for host in (HEAD, WORKERS[0]):
        known.write_text(f"{host} {Path('/run/key.pub').read_text()}")
        assert f"ssh-keygen -R {host}" in cli(*RUN, code=1)
    known.write_text(sh(f"ssh-keyscan {HEAD} {WORKERS[0]} 2>/dev/null"))

    network.on(
        WORKERS[1], "RAY_AUTH_MODE=disabled ray start --head --disable-usage-stats &>/dev/null"
    )
    assert f"another Ray is running on {WORKERS[1]}" in cli(*RUN, code=1)
    assert f"Left {WORKERS[1]} alone" in cli("down", "cluster.yaml")
    assert network.on(WORKERS[1], "pgrep -c raylet; ray stop --force &>/dev/null") == "1\n"

    site = "$(echo grovetune-env/lib/*/site-packages)"
    older = f"{site}/ray-2.60.0.dist-info"
    network.on(
        WORKERS[1],
        f"mkdir {older}; printf 'Name: ray\\nVersion: 2.60.0\\n' >{older}/METADATA; "
        f"mkdir {site}/ray; cp -rs /run/packages/ray/* {site}/ray; "
        f"sed -i 's/^version = .*/version = \"2.60.0\"/' {site}/ray/_version.py",
    )
    assert f"{WORKERS[1]} cannot be used: it has Ray 2.60.0" in cli(*RUN, code=1)
    network.on(WORKERS[1], f"rm -r {older} {site}/ray")

    for host in (HEAD, WORKERS[1]):
        network.on(host, f"touch {site}/rare_package.py")
    Path("train.py").write_text("import rare_package\n" + Path("train.py").read_text())
    assert f"({WORKERS[0]}): train.py needs rare_package" in cli(*RUN, code=1)
    assert not Results.open("out").trials
