"""At 10,000 trials: how soon the views and ``watch`` answer, and what that costs a driver.

It needs the browsers of the tests.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.harness.runs import arguments
from benchmarks.harness.show import table
from benchmarks.scale import timed
from grovetune import Optimizer
from grovetune.workloads.synthetic import problem

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for its browsers
from browsing import CLASHES, launched, visit

QUERIES = "x1 > 0.5", "completed", "x2 < 0.3 x3 > 0.1", "zzz", ""
# Until the frame that shows it has been painted.
FILTER = """
const [query, done] = arguments, began = performance.now();
filter.value = query;
filter.dispatchEvent(new Event("input"));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
"""
NEWEST = "return document.querySelector('#trials tbody tr').innerText.trim().split(/\\s+/)"
FUNCTION = problem("rastrigin", 20)


def step(optimizer: Optimizer) -> tuple[int, float]:
    """A trial's id, and the CPU ms that it took of the driver."""
    began = time.process_time()
    optimizer.tell(trial := optimizer.ask(), FUNCTION(trial.config))
    return trial.id, 1000 * (time.process_time() - began)


def delay(browser: Any, optimizer: Optimizer) -> float:
    number, began = step(optimizer)[0], time.monotonic()
    while browser.execute_script(NEWEST)[:2] != [str(number), "completed"]:
        time.sleep(0.02)
    return time.monotonic() - began


def driver_cost(optimizer: Optimizer) -> float:
    return float(np.median([(time.sleep(0.1), step(optimizer)[1])[1] for _ in range(100)]))


def measure(name: str, width: int, address: str, optimizer: Optimizer, server: Any) -> list[Any]:
    with launched(name) as browser:
        visit(browser, address, width)
        filters = [browser.execute_async_script(FILTER, query) for query in QUERIES * 2]
        delays = [(time.sleep(0.7), delay(browser, optimizer))[1] for _ in range(20)]
        began, used = time.monotonic(), sum(server.cpu_times()[:2])
        watched = driver_cost(optimizer)
        share = (sum(server.cpu_times()[:2]) - used) / (time.monotonic() - began)
        faults = len(browser.complaints) + len(browser.execute_script(CLASHES))
    timings = max(filters), float(np.median(delays)), max(delays), watched, driver_cost(optimizer)
    return [f"{name}, {width} px", *timings, f"{share:.0%}", faults]


def main(trials: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        optimizer = Optimizer(FUNCTION.space, journal=folder, seed=0)
        for _ in range(trials):
            step(optimizer)
        command = [sys.executable, "-m", "grovetune", "watch", folder]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                rows = [
                    measure(name, width, address, optimizer, server)
                    for name in ("chromium", "firefox")
                    for width in (1400, 390)
                ]
            finally:
                server.terminate()
        commands = ["status", "best", "export", "report"]
        seconds = [timed("-m", "grovetune", each, folder)[0] for each in commands]
        megabytes = Path(folder, "report.html").stat().st_size / 1e6
    table("Seconds", [*commands, "The report, MB"], [[*seconds, megabytes]])
    header = ["", "Slowest filter, ms", "A result shows, median s", "Slowest"]
    header += ["Driver's CPU ms a trial", "Unwatched", "Server's share of a core", "Faults"]
    table(f"watch, at {trials:,} trials of 20 parameters", header, rows)


if __name__ == "__main__":
    main(**vars(arguments(__doc__, trials=10_000)))
