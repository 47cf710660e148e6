"""How soon top and logs answer in a huge sweep, and how soon requests take effect."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.harness.sweeps import command_for, quietly
from grovetune import Float, Optimizer
from grovetune.study.event_format import encode_event
from grovetune.study.events import Reported, TrialEnded, TrialStarted

GROVETUNE = [sys.executable, "-m", "grovetune"]
QUIET_TRIAL = """
import os, signal, sys, time
note = lambda word: open(word + os.environ["GROVETUNE_TRIAL"], "w").close()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(note("ended")))
note("began")
time.sleep(600)
"""


def write_journal(out: Path, trials: int, steps: int) -> None:
    """Made-up results, as the driver would store them."""
    space, rng = {f"x{i}": Float(0, 1) for i in range(8)}, np.random.default_rng(0)
    Optimizer(space, metric="loss", journal=out).close()
    (out / "logs").mkdir()
    where = {"node": "10.0.0.1", "began": round(time.time(), 3)}
    with (out / "journal.jsonl").open("ab") as file:
        for number in range(trials):
            params = dict(zip(space, rng.random(8).tolist(), strict=True))
            curve = list(enumerate(rng.random(steps).tolist(), 1))
            reports = [Reported(id=number, step=s, metrics={"loss": v}, **where) for s, v in curve]
            ended = TrialEnded(id=number, status="completed", metrics=reports[-1].metrics, **where)
            ended = replace(ended, cause="finished", curve=curve if steps > 1 else None)
            events = TrialStarted(id=number, params=params, source="model", seed=1), *reports, ended
            file.write(b"".join(encode_event(event) for event in events))
            (out / "logs" / f"{number}.log").write_text("loss=1\n")


def seconds(*words: object) -> float:
    began = time.monotonic()
    quietly([*GROVETUNE, *map(str, words)])
    return time.monotonic() - began


def until_made(path: Path, *words: object) -> float:
    began = time.time()
    seconds(*words)
    while not path.exists():
        time.sleep(0.01)
    return path.stat().st_mtime - began


def reading(trials: int) -> None:
    rows = []
    for steps in (1, 20):
        with tempfile.TemporaryDirectory() as out:
            write_journal(Path(out), trials, steps)
            commands = ("top", out), ("logs", out, 0), ("logs", out, 0, "-f")
            times = [statistics.median(seconds(*each) for _ in range(5)) for each in commands]
            rows.append([steps, Path(out, "journal.jsonl").stat().st_size / 1e6, *times])
    header = ["Reports a trial", "Journal, MB", "top", "logs", "logs -f"]
    table(f"{trials:,} trials: seconds, median of 5", header, rows)


def requests(address: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, "out")
        (folder / "train.py").write_text(f"import os; os.chdir({name!r}){QUIET_TRIAL}")
        sweep = {"program": "train.py", "metric": {"name": "loss"}, "concurrency": 1, "run_cap": 9}
        sweep["parameters"] = {"x": {"min": 0.0, "max": 1.0}}
        run = command_for(folder, sweep) + ["--address", address] * bool(address)
        with subprocess.Popen(run, stdout=subprocess.DEVNULL) as driver:
            while not (folder / "began0").exists():
                assert driver.poll() is None, "the sweep has ended"
                time.sleep(0.1)
            time.sleep(30)  # by when a quiet trial's worker seldom checks in
            times = {"kill, until SIGTERM": until_made(folder / "ended0", "kill", out, 0)}
            times |= {"add": seconds("add", out, "x=0.5"), "top": seconds("top", out)}
            command_for(folder, sweep | {"concurrency": 2})
            times["reload"] = seconds("reload", out)
            times["stop --drain"] = seconds("stop", out, "--drain")
            quietly([*GROVETUNE, "stop", str(out)])
    return times


@contextmanager
def head() -> Iterator[str]:
    """The dashboard of a Ray on loopback. The file and the URL keep its usage probe here too."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        own = {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
        own |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
        }
        start = ["start", "--head", "--block", "--num-cpus=2", "--node-ip-address=127.0.0.1"]
        command = [sys.executable, "-m", "ray.scripts.scripts", *start]
        with subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE) as ray:
            try:
                assert any(b"block forever" in line for line in ray.stdout)
                yield "http://127.0.0.1:8265"
            finally:
                ray.terminate()


if __name__ == "__main__":
    if trials := arguments(__doc__, trials=100_000).trials:
        reading(trials)
    with head() as dashboard:
        remote = requests(dashboard)
    rows = [[name, local, remote[name]] for name, local in requests("").items()]
    table("Seconds from typing a command", ["Command", "Local", "Remote"], rows)
