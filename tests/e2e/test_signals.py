"""However a run is ended, it ends soon, says why, and leaves nothing behind."""

import os
import signal
import tempfile
import time

import psutil
import pytest
from helpers import alive, finish, start, wait_until, write_sweep

from grovetune import Results

pytestmark = pytest.mark.usefixtures("cold_start")

# A trial that says nothing, and that answers SIGTERM by exiting as if it had finished.
SCRIPT = """
    import signal, subprocess
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    subprocess.Popen(['sleep', '600'], start_new_session=True)
    print('loss=1')
    open('started', 'w')
    time.sleep(600)
"""


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


def begin(tmp_path, scratch):
    return start(
        "run", write_sweep(tmp_path, SCRIPT, concurrency=1, method="random"),
        "--out", tmp_path / "out",
        env={"TMPDIR": scratch, "RAY_TMPDIR": scratch}, start_new_session=True,
    )  # fmt: skip


def started_with(scratch):
    """Guards make themselves orphans, so a run's processes are known by their environment."""
    everyone = psutil.process_iter(["environ"])
    return [p for p in everyone if (p.info["environ"] or {}).get("TMPDIR") == scratch and alive(p)]


def to_all(driver, family):
    for process in family:
        process.terminate()


def kill(name):
    return lambda _, family: next(p for p in family if name in " ".join(p.cmdline()[:3])).kill()


@pytest.mark.parametrize(
    ("act", "code", "words"),
    [
        (lambda driver, _: driver.send_signal(signal.SIGUSR1), 130, "interrupted by SIGUSR1"),
        (lambda driver, _: os.killpg(driver.pid, signal.SIGHUP), 130, "interrupted by SIGHUP"),
        (to_all, 130, "interrupted by SIGTERM"),
        (kill("raylet/raylet"), 1, "error: Ray's raylet died"),
        (kill("gcs_server"), 1, "error: Ray's gcs_server died"),
        (lambda driver, _: driver.kill(), -9, ""),
    ],
    ids=["a signal", "to the group", "to every process", "raylet", "gcs", "kill -9"],
)
def test_a_run_ends_soon_with_the_reason_and_nothing_left(tmp_path, scratch, act, code, words):
    driver = begin(tmp_path, scratch)
    wait_until((tmp_path / "started").exists)
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    family += [process for process in started_with(scratch) if process not in family]
    began = time.monotonic()
    act(driver, [process for process in family if alive(process)])
    assert words in finish(driver, code)
    if code < 0:
        wait_until(lambda: not (os.listdir(scratch) or any(map(alive, family))), seconds=15)
    assert time.monotonic() - began < 15 and not os.listdir(scratch)
    wait_until(lambda: not any(map(alive, family)), seconds=1)
    assert [trial.status for trial in Results.open(tmp_path / "out").trials] == ["running"]


@pytest.mark.parametrize("code", [130, 1], ids=["a signal", "a death"])
def test_trouble_while_ray_starts(tmp_path, scratch, code):
    driver = begin(tmp_path, scratch)
    (gcs,) = wait_until(lambda: [p for p in started_with(scratch) if p.name() == "gcs_server"])
    time.sleep(0.3)
    began = time.monotonic()
    os.killpg(driver.pid, signal.SIGTERM) if code == 130 else gcs.kill()
    assert ("by SIGTERM" if code == 130 else "gcs_server died") in finish(driver, code)
    assert time.monotonic() - began < 15
    wait_until(lambda: not started_with(scratch), seconds=1)
    assert not os.listdir(scratch)
