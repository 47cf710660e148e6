"""Runs simulated sweeps: ``make test-simulation``, or ``make test-simulation SEED=N`` to replay."""

import argparse
import gc
import logging
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from simulation.oracle import check_sweep
from simulation.scenario import draw_scenario
from simulation.world import World

MEMORY_DIRECTORY = "/dev/shm" if os.path.isdir("/dev/shm") else None


def simulate(seed, log=lambda text: None):
    """Return None, or a description of the failure that begins with the seed."""
    scenario = draw_scenario(seed)
    log(str(scenario))
    with tempfile.TemporaryDirectory(dir=MEMORY_DIRECTORY) as directory:
        world = World(scenario, Path(directory), log)
        logging.disable(logging.WARNING)
        try:
            check_sweep(world, world.run())
        except Exception as error:
            journal = world.out / "journal.jsonl"
            log(f"{journal.read_text() if journal.exists() else ''}\n{traceback.format_exc()}")
            return f"seed {seed} (make test-simulation SEED={seed}): {error!r}"
        finally:
            logging.disable(logging.NOTSET)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, help="replay this one, with its faults and its journal")
    options = parser.parse_args()
    if options.seed is not None:
        return simulate(options.seed, print)
    seeds, failure_count = range(options.first, options.first + options.count), 0
    start_time = time.monotonic()
    gc.freeze()
    gc.set_threshold(20_000)
    with ProcessPoolExecutor(options.jobs) as pool:
        for failure in filter(None, pool.map(simulate, seeds, chunksize=20)):
            failure_count += 1
            print(failure[:300], flush=True)
    seconds = time.monotonic() - start_time
    print(f"{len(seeds) - failure_count} passed, {failure_count} failed\n{seconds:.0f} s")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
