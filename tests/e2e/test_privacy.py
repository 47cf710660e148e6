"""A local run on whichever Ray is installed."""

import json
import os
from importlib import metadata

import psutil
import pytest
from helpers import cli, finish, results_in, start, wait_until, write_sweep

from grovetune import InputError
from grovetune.cluster import local

RAY_VERSION = tuple(map(int, metadata.version("ray").split(".")[:2]))
AUTH_VARIABLES = {"RAY_AUTH_MODE": "disabled"} if RAY_VERSION < local.MIN_AUTHENTICATING_RAY else {}


def test_a_ray_without_authentication_needs_the_users_consent(monkeypatch):
    monkeypatch.setattr(local.metadata, "version", lambda _: "2.49.2")
    with pytest.raises(InputError, match=r"2\.49\.2 has no authentication.*RAY_AUTH_MODE=disabled"):
        local.check_ray_authentication()
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    local.check_ray_authentication()


def test_a_local_ray_is_private_and_trials_see_the_real_home(tmp_path, monkeypatch, cold_start):
    script = """
        print(os.environ['HOME'], 'RAY_AUTH_TOKEN' in os.environ, os.nice(0))
        while args["x"] != 0.5 and not os.path.exists("go"):
            time.sleep(0.05)
        print("loss =", args["x"])
    """
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        monkeypatch.delenv(name)
    out = tmp_path / "out"
    command = "run", write_sweep(tmp_path, script, run_cap=4, concurrency=2), "--out", out
    driver = start(*command, env=AUTH_VARIABLES)
    wait_until(lambda: results_in(out))
    processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    pids = {process.pid for process in processes}
    sockets = [each for each in psutil.net_connections() if each.pid in pids]
    commands = [p.info["cmdline"] or () for p in psutil.process_iter(["cmdline"]) if p.pid in pids]
    raylet = next(p for p in psutil.process_iter() if p.pid in pids and p.name() == "raylet")
    assert raylet.environ()["RAY_AUTH_MODE"] == "token"
    directory = next(word for word in raylet.cmdline() if word.startswith("--temp_dir="))[11:]
    assert os.stat(os.path.dirname(directory)).st_mode & 0o777 == 0o700
    assert "already running" in cli(*command, env=AUTH_VARIABLES, code=1)
    assert json.loads(cli("status", out, "--json"))["state"] == "running"
    (tmp_path / "go").touch()
    finish(driver)
    addresses = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert sum(each.status == "LISTEN" for each in sockets) > 3
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, sockets
    assert not any("dashboard.py" in word for words in commands for word in words)
    assert (out / "logs/0.log").read_text().split()[:3] == [str(home), "False", str(os.nice(0))]
    assert not list(home.iterdir())
