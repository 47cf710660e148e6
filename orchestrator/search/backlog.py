"""The trials that come before any new suggestion, and in what order."""

from collections import deque

from grovetune.search.proposer import Proposer, Suggestion
from grovetune.search.repeats import Repeats
from grovetune.study.events import SeedsDropped
from grovetune.study.journal import Journal
from grovetune.study.requests import Wanted
from grovetune.study.trial import Trial


class Backlog:
    """Whatever someone has asked for; then unfinished trials; then a config's further seeds."""

    def __init__(self, journal: Journal, proposer: Proposer, idle: dict[int, Trial]) -> None:
        self.idle = idle  # unfinished trials that nobody is running
        self.repeats = Repeats(journal.study)
        self._journal, self._study, self._proposer = journal, journal.study, proposer
        self._asked_for: deque[Suggestion] = deque()
        self.queue(self._study.requests.queue)

    @property
    def unstarted(self) -> int:
        return len(self._asked_for) + self.repeats.due()

    @property
    def waiting(self) -> int:
        return len(self.idle) + self.unstarted

    @property
    def requested(self) -> int:
        again = sum(bool(trial.request) for trial in self.idle.values())
        return again + len(self._asked_for) + self.repeats.due(requested_only=True)

    @property
    def outside_space(self) -> int:
        """How many trials that were asked for cannot start."""
        return len(self._study.requests.queue) - len(self._asked_for)

    def queue(self, trials: list[Wanted]) -> None:
        self._asked_for.extend(filter(None, map(self._proposer.for_request, trials)))

    def take(self) -> Trial | Suggestion | None:
        """A trial to run again, or a new one to start."""
        while (first := self.repeats.next()) and self._drop_if_lost(first):
            pass
        again = min(self.idle.values(), key=lambda trial: not trial.request, default=None)
        if again and (again.request or not self.requested):
            return again
        if first and (self._study.requests.get_add_key(first) or not self._asked_for):
            return self._proposer.repeat_of(first)
        return self._asked_for.popleft() if self._asked_for else None

    def ended(self, trial: Trial) -> None:
        self.idle.pop(trial.id, None)
        if trial.applies:
            self.repeats.ended(trial)
            self._drop_if_lost(self.repeats.first_of(trial))

    def is_dropped(self, trial: Trial) -> bool:
        return self.repeats.first_of(trial).seeds_dropped

    def may_gain_results(self, trial: Trial) -> bool:
        """Whether it, or another seed of its config, has yet to end."""
        groups = self._study.groups
        members = [trial] if trial.source == "confirm" else groups.members(trial)
        in_grid = (
            bool(groups.parameter) and len(members) < groups.size and trial.source != "confirm"
        )
        return (
            in_grid or self.repeats.is_open(trial) or any(t.unfinished or t.wanted for t in members)
        )

    def _drop_if_lost(self, first: Trial) -> bool:
        if lost := self.repeats.has_lost(first):
            self._journal.write(SeedsDropped(id=first.id))
            self.repeats.started(first)
        return lost
