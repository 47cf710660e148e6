"""Draws a sweep's features and its schedule of faults from a seed."""

import math
import random
from dataclasses import dataclass

STYLES = ("pair", "uncounted", "marked", "keras", "trainer", "wandb", "wandb_min", "lightning")
LONG_EPOCH_COUNT = 640
CRASH_THRESHOLD, CRASH_EPOCH = 0.85, 2  # a config with a larger x fails after that epoch
STEERING = ("add", "kill", "retry", "confirm", "reload", "stop", "drain")


@dataclass(frozen=True)
class Scenario:
    seed: int
    style: str  # how the script reports
    score: str
    stopping: str | None
    counter: str | None
    constraint: str | None  # when the script reports the constrained metric
    on_sigterm: str
    epoch_count: int
    save_interval: int  # in epochs; 0 if the script saves only on SIGTERM and at its end
    has_crashes: bool
    run_cap: int
    concurrency: int
    strategy: str
    repeats: int | None
    noisy: bool
    has_defaults: bool
    confirm: bool
    warm_start: bool
    keep_best: int | None
    storage: str | None
    on_cluster: bool
    faults: tuple[tuple[float, str], ...]  # each at so many seconds of the drivers' uptime

    @property
    def metric(self):
        return "loss.min" if self.style == "wandb_min" else "loss"

    @property
    def epoch_seconds(self):
        return 0.005 if self.epoch_count == LONG_EPOCH_COUNT else 0.6

    def has_fault(self, *kinds):
        return any(kind in kinds for _, kind in self.faults)

    def crashes(self, x):
        return self.has_crashes and x > CRASH_THRESHOLD


def compute_loss(x, seed, epoch, offset):
    """Not monotonic, so the best and the last epoch differ. ``offset`` is the code's version."""
    noise = 0.02 * math.sin(seed % 1000)
    return offset + (x - 0.3) ** 2 + 1 / (1 + epoch) + 0.2 * math.sin(2.3 * epoch + 9 * x) + noise


def draw_scenario(seed):
    rng = random.Random(seed)

    def draw_flag(probability):
        return rng.random() < probability

    style, is_long = rng.choice(STYLES), draw_flag(0.06)
    stopping = rng.choice([None, None, "auto", "hyperband", "time_limit"])
    has_counter = stopping in ("auto", "hyperband") and style != "uncounted" and draw_flag(0.6)
    epoch_count = LONG_EPOCH_COUNT if is_long else rng.randint(3, 6)
    run_cap, concurrency = rng.randint(1, 2) if is_long else rng.randint(3, 7), rng.randint(1, 3)
    storage, on_cluster = rng.choice([None, None, "path", "uri", "uri"]), draw_flag(0.3)
    kinds = ["driver_kill", "driver_kill_in_write", "interrupt", "worker_kill", "signal"] * 2
    kinds += ["full_disk", "full_disk", "edit", "journal_replaced", *STEERING]
    kinds += ["short_outage", "long_outage", "second_driver", "head_loss"] * 2 * bool(storage)
    kinds += ["node_loss"] * 2 * on_cluster
    duration = math.ceil(run_cap / concurrency) * (4.5 if is_long else 0.6 * epoch_count + 1.5)
    faults = [(rng.uniform(0, duration), rng.choice(kinds)) for _ in range(rng.randint(0, 4))]
    return Scenario(
        seed=seed, style=style, score=rng.choice(["last", "best"]), stopping=stopping,
        counter="epoch" if has_counter else None,
        constraint=rng.choice([None, None, None, "at_start", "before_loss", "after_loss"]),
        on_sigterm=rng.choice(["die", "save_and_exit_0", "save_and_exit_1"]),
        epoch_count=epoch_count, save_interval=rng.choice([1, 1, 2, 0]) * (7 if is_long else 1),
        has_crashes=draw_flag(0.4), run_cap=run_cap, concurrency=concurrency,
        strategy="auto" if draw_flag(0.1) else "random", repeats=2 if draw_flag(0.2) else None,
        noisy=draw_flag(0.1), has_defaults=draw_flag(0.15), confirm=draw_flag(0.2),
        warm_start=draw_flag(0.2), keep_best=rng.choice([None, 1, 2]), storage=storage,
        on_cluster=on_cluster, faults=tuple(sorted(faults)),
    )  # fmt: skip
