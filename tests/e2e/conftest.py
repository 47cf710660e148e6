"""Real Ray clusters, with every node on this machine's loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
import ray
from helpers import free_port
from ray.cluster_utils import Cluster

from grovetune.tune.internals import without_dashboard


@pytest.fixture(autouse=True)
def preloaded(request):
    if "cold_start" not in request.fixturenames and request.path.stem != "test_privacy":
        request.getfixturevalue("fork_server")


@pytest.fixture
def scratch(monkeypatch):
    """Ray's files, kept from any other Ray. The path is short because sockets go there."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("HOME", folder)
        yield Path(folder)


@pytest.fixture
def cluster(ray_stopped, scratch):
    with without_dashboard():
        nodes = Cluster(
            initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False}
        )
    yield nodes
    ray.shutdown()
    nodes.shutdown()


@pytest.fixture
def dashboard(ray_stopped, scratch):
    """A head with the Jobs API. The file and the address keep its usage probe on this machine."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    port, bin_folder = free_port(), Path(sys.executable).parent
    variables = {
        **os.environ,
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "PATH": f"{bin_folder}:{os.environ['PATH']}",
    }
    ports = [
        f"--port={free_port()}",
        f"--dashboard-port={port}",
        f"--dashboard-agent-listen-port={free_port()}",
        f"--ray-client-server-port={free_port()}",
    ]
    command = [
        sys.executable,
        "-m",
        "ray.scripts.scripts",
        "start",
        "--head",
        "--block",
        "--num-cpus=2",
        "--node-ip-address=127.0.0.1",
        *ports,
    ]
    head = subprocess.Popen(
        command,
        env={**variables, "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert any("block forever" in line for line in head.stdout)
    yield f"http://127.0.0.1:{port}"
    family = psutil.Process(head.pid).children(recursive=True)
    head.terminate()
    for survivor in psutil.wait_procs(family, timeout=15)[1]:
        survivor.kill()
