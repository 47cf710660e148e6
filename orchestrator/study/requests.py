"""What people have asked of a sweep. A stored request is owed until a later event meets it."""

from typing import NamedTuple

from grovetune.study.events import Requested, TrialStarted
from grovetune.study.trial import Trial


class Wanted(NamedTuple):
    """A trial that has been asked for, and has not started."""

    request: Requested
    confirms: int | None


class Requests:
    def __init__(self) -> None:
        self.by_key: dict[str, Requested] = {}
        self.queue: list[Wanted] = []
        self.added = 0  # configs

    @property
    def confirmations(self) -> list[Requested]:
        return [each for each in self.by_key.values() if each.action == "confirm"]

    def get_add_key(self, trial: Trial) -> str | None:
        """Return the key of the trial's ``add``. Only that entitles its seeds to pass a limit."""
        request = self.by_key.get(trial.request or "")
        return request.key if request and request.action == "add" else None

    def note(self, request: Requested, trial: Trial | None) -> None:
        self.by_key[request.key] = request
        if trial and request.action in ("kill", "retry"):
            trial.wanted = request.action
        elif request.action == "add":
            self.queue.append(Wanted(request, None))
            self.added += 1
        elif request.action == "confirm":  # in rounds, so that all are measured alike if cut short
            numbers = (request.ids or []) * (request.repeats or 0)
            self.queue += [Wanted(request, number) for number in numbers]

    def met_by(self, start: TrialStarted) -> None:
        for index, wanted in enumerate(self.queue):
            if (wanted.request.key, wanted.confirms) == (start.request, start.repeat_of):
                del self.queue[index]
                return
