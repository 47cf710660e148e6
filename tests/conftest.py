"""Every Ray that the tests start is private, as the command line's own is."""

import contextlib
import gc
import logging
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from grovetune.cluster.local import keep_ray_private, private_ray

keep_ray_private()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(20_000)  # the default spends a tenth of the time scanning imported modules

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

FORK_SERVER_VARIABLE = "GROVETUNE_TEST_FORK_SERVER"
AGENT_PIPE_VARIABLE = "RAY_enable_pipe_based_agent_to_parent_health_check"
PRELOADING = Path(__file__).with_name("preloading")
# The slowest go first, so that all processes finish together.
DIRECTORY_ORDER = ("e2e", "recipes", "integration", "tune", "simulation", "quality")

_shared_ray = contextlib.ExitStack()
_fork_server = contextlib.ExitStack()


def pytest_unconfigure():
    _shared_ray.close()
    _fork_server.close()


def pytest_collection_modifyitems(items):
    def get_rank(item):
        name = item.path.parent.name
        return DIRECTORY_ORDER.index(name) if name in DIRECTORY_ORDER else len(DIRECTORY_ORDER)

    items.sort(key=get_rank)


@pytest.fixture(scope="session")
def fork_server():
    """From now on, Ray's workers and our commands start with their imports done."""
    if sys.platform != "linux":
        return
    os.environ[AGENT_PIPE_VARIABLE] = "1"  # the raylet is not the parent of a forked agent
    address = f"{_fork_server.enter_context(tempfile.TemporaryDirectory(dir='/tmp'))}/socket"
    with socket.create_server(address, family=socket.AF_UNIX, backlog=128) as listener:
        command = [sys.executable, "-u", "-P", PRELOADING / "server.py", str(listener.fileno())]
        server = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[listener.fileno()]
        )
    _fork_server.enter_context(server)
    assert b"ready\n" in server.stdout  # or its imports would count toward Ray's start timeouts
    sys.path.append(str(PRELOADING))  # from which `optimize` makes its driver's PYTHONPATH
    os.environ[FORK_SERVER_VARIABLE] = f"{sys.executable}\n{address}"
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(PRELOADING), os.getenv("PYTHONPATH")])
    )


@pytest.fixture
def cold_start(monkeypatch):
    """For a test of how processes start, or of which ones there are."""
    monkeypatch.delenv(FORK_SERVER_VARIABLE, raising=False)
    monkeypatch.delenv(AGENT_PIPE_VARIABLE, raising=False)


@pytest.fixture
def ray_running(fork_server):
    """One Ray for all the tests of this process."""
    import ray

    if not ray.is_initialized():
        _shared_ray.close()
        _shared_ray.enter_context(private_ray(cpus=4))


@pytest.fixture(scope="session")
def stop_shared_ray():
    return _shared_ray.close


@pytest.fixture
def ray_stopped(fork_server, stop_shared_ray):
    """For a test that connects to a Ray of its own."""
    stop_shared_ray()


@pytest.fixture(scope="module", autouse=True)
def stop_idle_ray(request):
    """Tests that need no Ray run last, and an idle Ray would take CPU time from them."""
    if not {"e2e", "integration"} & set(request.path.parts[-3:]):
        _shared_ray.close()


@pytest.fixture(autouse=True)
def end_started_processes():
    """A driver that a failing test leaves running would slow down every later one."""
    yield
    started = getattr(sys.modules.get("helpers"), "started_processes", [])
    while started:
        started.pop().kill()


@pytest.fixture(autouse=True)
def remove_temporary_import_paths(tmp_path_factory):
    """A later test would import the modules there in place of its own."""
    earlier, base = set(sys.path), str(tmp_path_factory.getbasetemp())
    yield
    sys.path[:] = [path for path in sys.path if path in earlier or not path.startswith(base)]


@pytest.fixture
def say(capfd, monkeypatch):
    from grovetune.cli import main

    monkeypatch.setattr(logging.getLogger("grovetune"), "handlers", [])

    def say(*arguments, code=0):
        exit_code = main(list(map(str, arguments)))
        output = "".join(capfd.readouterr())
        assert exit_code == code, output
        return output

    return say


@pytest.fixture
def run_here(ray_running, say, monkeypatch):
    """``grovetune run`` in this process, on the shared Ray."""
    from grovetune.cluster import driver
    from grovetune.tune.pool import LeafPool
    from grovetune.tune.sweep_run import TUNE_SETTINGS

    monkeypatch.setattr(driver, "keep_ray_private", lambda: None)
    monkeypatch.setattr(driver, "check_ray_authentication", lambda: None)
    monkeypatch.setattr(driver, "private_ray", lambda *_: contextlib.nullcontext({}))
    monkeypatch.setattr(LeafPool, "size", 0)
    for name in (*TUNE_SETTINGS, "TUNE_GLOBAL_CHECKPOINT_S"):  # so that they are put back
        monkeypatch.setenv(name, "")

    def run_here(sweep, out, *options, code=0):
        monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "auto")
        return say("run", sweep, "--out", out, *options, code=code)

    return run_here
