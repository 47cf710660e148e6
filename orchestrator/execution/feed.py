"""Getting suggestions from a pool of leaves, fresh and on time, holding the caller only briefly."""

import math
import statistics
from collections import deque

from grovetune.search.optimizer import Optimizer
from grovetune.strategies.partition.base import Work
from grovetune.strategies.threads import one_thread
from grovetune.study.trial import Trial

# Tune asks again within this long of being told to wait.
POLL_SECONDS = 0.1
# A wait under this share of a trial is negligible, and buys a suggestion from the newest result.
NEGLIGIBLE = 0.02
# For shorter trials we hold Tune's loop this long for a job, which is time enough for most.
BRIEF_WAIT = 0.005
MOST_AHEAD = 32
LARGEST_ORDER = 64
# A lot is chosen without the results of its own trials, which matters less the more there are.
LARGEST_LOT, RESULTS_FOR_ONE_AHEAD = 24, 12
SHORTEST_PATIENCE = 5.0


class Pool:
    """Runs leaves' jobs. This one runs them on the spot, and a subclass does so elsewhere."""

    def __init__(self) -> None:
        self.latencies: deque[float] = deque(maxlen=15)  # of recent jobs, in seconds

    @property
    def busy(self) -> bool:
        return False

    @property
    def longest_wait(self) -> float:
        return 0.0

    @property
    def starting(self) -> bool:
        """Whether the longest wait is for a process to start, and not for its job."""
        return False

    def warm_up(self) -> None:
        """Get ready now, while the first trials need no model."""

    def submit(self, work: list[Work]) -> None:
        for each in work:
            with one_thread():
                each.done(each.job())

    def collect(self, timeout: float = 0.0) -> None:
        """Deliver finished jobs, waiting up to ``timeout`` seconds for the first."""

    def release(self) -> None:
        """Give up whatever it holds. A later job takes it again."""


class SuggestionFeed:
    """Orders a suggestion when a slot falls free, or just before if trials are short.

    No suggestion is thrown away: those made ahead count as running for the ones that follow.
    """

    def __init__(self, optimizer: Optimizer, pool: Pool) -> None:
        self._optimizer, self._pool = optimizer, pool
        self._durations: deque[float] = deque(maxlen=31)
        self._warm = False

    @property
    def trial_seconds(self) -> float | None:
        return statistics.median(self._durations) if self._durations else None

    def trial_ended(self, seconds: float | None, left: float) -> None:
        """Order the freed slot's next trial now, while Tune is still tidying up."""
        if seconds is not None:
            self._durations.append(seconds)
        if left > 0:
            self._pool.collect()
            self._order(1, left)

    def next(self, tag: str, free: int, live: int, left: float) -> Trial | None:
        """A trial for one of ``free`` slots, or None if the caller should ask again.

        With no trial ``live``, Tune would sleep for a second on None, and a wait delays nobody.
        """
        optimizer, pool = self._optimizer, self._pool
        if not self._warm and (optimizer.results.finished + left > optimizer.strategy.design_size):
            self._warm = True
            pool.warm_up()
        pool.collect()
        waited = False
        while True:
            if trial := optimizer.poll(tag):
                return trial
            self.order_more(free, live, left)
            if pool.longest_wait > self._patience():
                # Only a job that has had its chance to run may be one that never ends.
                strategy = optimizer.strategy
                (strategy.finish_a_job if pool.starting else strategy.improvise)()
            if trial := optimizer.poll(tag):
                return trial
            if not pool.busy:
                optimizer.strategy.finish_a_job()
            elif live and (waited or not self._worth_a_brief_wait()):
                return None
            pool.collect(timeout=BRIEF_WAIT if live else POLL_SECONDS)
            waited = True

    def order_more(self, free: int, live: int, left: float) -> None:
        """Order for the slots that are still free, and those that soon will be."""
        self._order(free + self._ahead(live + free), left)

    def _order(self, wanted: int, left: float) -> None:
        """Where a fit takes longer than a trial, it is made to serve a whole lot of them."""
        optimizer, seconds = self._optimizer, self.trial_seconds
        if seconds is not None and seconds < min(self._pool.latencies, default=0):
            lot = min(optimizer.results.finished // RESULTS_FOR_ONE_AHEAD, LARGEST_LOT)
            wanted = wanted + 2 * lot if optimizer.strategy.in_stock < wanted + lot else 0
        if (count := int(min(wanted, left, LARGEST_ORDER))) > 0:
            self._pool.submit(optimizer.plan(count))

    @property
    def _latency(self) -> float:
        return statistics.median(self._pool.latencies or [0.0])

    def _worth_a_brief_wait(self) -> bool:
        short_trials = NEGLIGIBLE * (self.trial_seconds or math.inf) < POLL_SECONDS
        return short_trials and self._pool.longest_wait < 4 * BRIEF_WAIT

    def _ahead(self, slots: int) -> int:
        """How many slots will fall free while one order is being filled."""
        latency, seconds = self._latency, self.trial_seconds
        wait = latency + POLL_SECONDS * (latency > 4 * BRIEF_WAIT)
        if seconds is None or wait <= NEGLIGIBLE * seconds:
            return 0
        return min(int((slots - 1) * wait / max(seconds, wait)), MOST_AHEAD)

    def _patience(self) -> float:
        """How long workers may stand idle for a fit before they get points without it."""
        slowest = max(self._pool.latencies, default=0)
        return max(SHORTEST_PATIENCE, 4 * slowest, self.trial_seconds or 0)
