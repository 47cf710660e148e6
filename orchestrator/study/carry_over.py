"""What a stored trial is in today's space, which may have changed since it ran."""

from functools import cache
from typing import Any

import orjson

from grovetune.errors import InputError
from grovetune.space.description import relabelled, template_from
from grovetune.space.matching import complete, given_settings
from grovetune.space.space import Settings, Space
from grovetune.space.values import plain
from grovetune.study.events import RunBegan
from grovetune.study.goal import Goal
from grovetune.study.trial import Trial


class CarryOver:
    """A result applies if today's space holds it. A new parameter takes its first default."""

    def __init__(self, runs: list[RunBegan], space: Space, goal: Goal) -> None:
        self._runs, self._space, self._goal = runs, space, goal
        self._rules = [(run.space, run.parameter_constraints, run.goal) for run in runs]
        # For each run, what the runs after it first said.
        self._later: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {})]
        for run in reversed(runs[1:]):
            defaults, hidden = self._later[-1]
            self._later.append((defaults | run.known_defaults, hidden | (run.hidden_objects or {})))
        self._later.reverse()
        self._view = cache(self._view_of)
        self._space_from = cache(lambda text: Space(template_from(orjson.loads(text))))

    def __call__(
        self, trial: Trial, params: dict[str, Any], run: int
    ) -> tuple[Space, dict[str, Any], bool]:
        """The space and params to show for a trial that ran with these, and whether it applies."""
        space = self._space
        if (view := self._view(run)) is None:
            return space, params, True
        then, under_todays_labels, spare = view
        try:
            config = under_todays_labels.config(then.settings_of(params))
            settings = complete(space, given_settings(space, plain(config), by_name=True), spare)
        except InputError:
            return then, params, False
        cut_short = trial.status != "completed"
        unmeasured = trial.value is not None and self._goal.fault(trial.metrics, cut_short)
        applies = not unmeasured and not space.constraints.broken_by(settings)
        return space, space.params(settings), applies

    def _view_of(self, run: int) -> tuple[Space, Space, Settings] | None:
        if self._rules[run] == self._rules[-1]:
            return None
        stored, (defaults, hidden) = self._runs[run].space, self._later[run]
        renamed = relabelled(stored, self._runs[-1].space, hidden)
        spare = {}
        for slot in self._space.slots:
            try:
                spare[slot.column] = slot.parameter.check(slot.name, defaults[slot.name])
            except (KeyError, InputError):  # the name belongs to another branch
                continue
        return (
            self._space_from(orjson.dumps(stored)),
            self._space_from(orjson.dumps(renamed)),
            spare,
        )
