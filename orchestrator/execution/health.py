"""Noticing a script that cannot work, before it uses up the budget."""

from grovetune.errors import nearest
from grovetune.study.study import Study
from grovetune.study.trial import Cause, Ending, Trial

FIRST_SILENT = 3  # trials that end well but without the metric
FIRST_FAILED = 6
LONGEST_STREAK = 30  # of failures in a sweep that once worked, plus three for each slot


class Health:
    """Judges the first trials *started*: crashes are quick, so they are always the first to end."""

    def __init__(self, study: Study) -> None:
        self._goal = study.goal
        self._worked_before = bool(study.full_length)  # the script may have changed since
        self._first_new_id = max(study.by_id, default=-1) + 1
        self._proven = False
        self._first: dict[int, Trial] = {}
        self._retried = 0
        self._silent: set[int] = set()
        self._streak = 0
        self._latest_failure: tuple[Trial, Ending] | None = None

    def started(self, trial: Trial) -> None:
        # Failures being retried do not count, or a bad start could never be left behind.
        self._retried += trial.id < self._first_new_id and trial.id not in self._first
        if len(self._first) < FIRST_FAILED + self._retried:
            self._first[trial.id] = trial

    def ended(self, trial: Trial, ending: Ending) -> None:
        if trial.status == "failed":
            self._streak, self._latest_failure = self._streak + 1, (trial, ending)
            if ending.cause == Cause.FINISHED and not trial.metrics.keys() >= {*self._goal.needed}:
                self._silent.add(trial.id)
        elif trial.status == "killed":  # which says nothing of the script
            self._first.pop(trial.id, None)
        else:
            self._streak, self._proven = 0, True

    def is_failing(self, slots: int, at_end: bool = False) -> bool:
        if self._proven:
            return self._streak >= LONGEST_STREAK + 3 * slots
        first = list(self._first.values())
        all_silent = len(first) >= FIRST_SILENT and all(
            t.id in self._silent for t in first[:FIRST_SILENT]
        )
        all_failed = len(first) >= FIRST_FAILED + self._retried and all(
            t.status == "failed" for t in first
        )
        all_there_were = at_end and self._streak >= (FIRST_SILENT if self._worked_before else 1)
        return bool(self._streak) and (all_silent or all_failed or all_there_were)

    def diagnosis(self) -> str:
        assert self._latest_failure
        trial, ending = self._latest_failure
        names, log_tail = ending.names_seen, ending.log_tail
        lines = [f"{self._streak} trials in a row failed. Trial {trial.id}: {trial.error}."]
        if trial.id in self._silent:
            missing = next(name for name in self._goal.needed if name not in trial.metrics)
            lines.append(f"Names seen in its output: {', '.join(names) or 'none'}.")
            plain = [name for name in names if not name.endswith(":")]
            remedy = (
                f"Return it from a function, print {missing}=VALUE or call grovetune.report; or "
                "set metric to the name that it has"
            )
            lines.append(f"{remedy}; {nearest(missing, plain)}" if plain else f"{remedy}.")
        if log_tail.strip():
            lines += ["The end of its log:", *(f"  {line}" for line in log_tail.splitlines()[-15:])]
        return "\n".join(
            [
                *lines,
                "Fix it and run it again with the same folder: these trials will be tried again.",
            ]
        )


def suspect_failures(study: Study) -> list[Trial]:
    """Failures that say more about a broken script than about their configs."""
    own = [trial for trial in study.trials if trial.source != "added"]
    times = [trial.finished or 0 for trial in own if trial.value is not None]
    if times and study.last_reason != "failing":
        return []
    since = max(times, default=0)
    return [trial for trial in own if trial.status == "failed" and (trial.finished or 0) > since]
