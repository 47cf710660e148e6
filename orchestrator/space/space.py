"""A template laid out as columns of the unit cube.

One trial has four forms: its nested ``config``; its ``settings``, by column, for the parameters
that are active; its ``params``, the same by name and as JSON; and its ``point`` on the cube.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from grovetune.errors import InputError, nearest
from grovetune.space.constraints import ParameterConstraints
from grovetune.space.parameters import Choice, Parameter, varies
from grovetune.space.values import branches, rebuilt
from grovetune.strategies.arrays import Array
from grovetune.strategies.cube import INACTIVE, Cube

Settings = dict[int, Any]

SEED_NAMES = ("seed", "random_seed", "random_state", "manual_seed")
MOST_PARAMETERS = 1000
MOST_OPTIONS = 5000  # of unordered choices, in all: each is one input of the GP


@dataclass(eq=False)
class Slot:
    """A parameter at its place in a space."""

    name: str
    parameter: Parameter
    column: int = -1
    parent: tuple[int, tuple[int, ...]] | None = None
    options: list[Any] = field(default_factory=list)  # a choice's, laid out in their turn


@dataclass
class Nest:
    """A dict, list or tuple with a parameter somewhere inside."""

    original: Any
    items: dict[Any, Any]


class Space:
    def __init__(self, template: dict[Any, Any], constraints: Sequence[str] = ()) -> None:
        self.template = template
        self.slots: list[Slot] = []
        self._waiting: list[Slot] = []
        self.layout = self._lay_out(template, "", None, set())
        self._place_conditional()
        if not self.slots:
            raise InputError(
                "the space has nothing to search; give it a range or a choice, such as Float(0, 1) "
                "or Choice([1, 2]). Lists and tuples are constants"
            )
        options = sum(s.parameter.axis.count for s in self.slots if s.parameter.axis.unordered)
        if len(self.slots) > MOST_PARAMETERS or options > MOST_OPTIONS:
            raise InputError(
                f"the space has {len(self.slots)} parameters and {options} options; the limits "
                f"are {MOST_PARAMETERS} and {MOST_OPTIONS}, so fix some to a constant"
            )
        self.names = list(dict.fromkeys(slot.name for slot in self.slots))
        self.constraints = ParameterConstraints(constraints, self.slots)

    @cached_property
    def cube(self) -> Cube:
        axes = [replace(slot.parameter.axis, parent=slot.parent) for slot in self.slots]
        return Cube(axes, self.constraints.violation if self.constraints.texts else None)

    @cached_property
    def seed_name(self) -> str | None:
        """Of a parameter that is a random seed."""
        return next((name for name in self.names if name.rpartition(".")[2] in SEED_NAMES), None)

    def reseeded(self, config: dict[Any, Any], seed: int | None) -> dict[Any, Any]:
        """The config with any seed in place of that parameter's value."""
        return (
            _with(config, self.seed_name, seed) if self.seed_name and seed is not None else config
        )

    def check_searchable(self) -> None:
        self.constraints.refuse_continuous_equalities()
        cube = self.cube
        if cube.violation and not (len(cube.anchors) and cube.has_room()):
            found = "next to no config" if len(cube.anchors) else "no config was found that"
            raise InputError(
                f"{found} meets parameter_constraints {self.constraints.texts}; loosen them, and "
                "compute one side of an equality between floats in the trial"
            )

    def choose(self, pick: Callable[[Slot], Any]) -> Settings:
        """Settings for the active parameters; which those are depends on the picks before."""
        settings: Settings = {}
        for slot in self.slots:
            if is_active(slot, settings):
                settings[slot.column] = pick(slot)
        return settings

    def settings_at(self, point: Array) -> Settings:
        positions = point.tolist()
        return self.choose(lambda slot: slot.parameter.setting_at(positions[slot.column]))

    def settings_of(self, params: dict[str, Any]) -> Settings:
        def pick(slot: Slot) -> Any:
            if slot.name not in params:
                raise InputError(f"{slot.name} is missing; give it a value")
            return slot.parameter.check(slot.name, params[slot.name])

        return self.choose(pick)

    def point(self, settings: Settings, missing: float = INACTIVE) -> Array:
        point = [missing] * len(self.slots)
        for column, setting in settings.items():
            point[column] = self.slots[column].parameter.position_of(setting)
        return np.array(point)

    def params(self, settings: Settings) -> dict[str, Any]:
        params = {}
        for column, setting in settings.items():
            slot = self.slots[column]
            parameter = slot.parameter
            params[slot.name] = (
                parameter.labels[setting] if isinstance(parameter, Choice) else setting
            )
        return params

    def config(self, settings: Settings) -> dict[Any, Any]:
        def exists(node: Any) -> bool:
            if isinstance(node, Nest):
                return any(map(exists, node.items.values()))
            return not isinstance(node, Slot) or node.column in settings

        def build(node: Any) -> Any:
            if isinstance(node, Slot):
                setting = settings[node.column]
                return build(node.options[setting]) if node.options else setting
            if type(node) in (dict, list):  # a copy, since trials change their configs
                return rebuilt(node, {key: build(item) for key, item in branches(node)})
            if not isinstance(node, Nest):
                return node
            present = ((key, item) for key, item in node.items.items() if exists(item))
            return rebuilt(node.original, {key: build(item) for key, item in present})

        return build(self.layout)

    def _lay_out(
        self, template: Any, name: str, parent: tuple[int, tuple[int, ...]] | None, used: set[str]
    ) -> Any:
        if not isinstance(template, Parameter):
            if not varies(template):
                return template
            prefix = f"{name}." if name else ""
            items = {
                k: self._lay_out(v, f"{prefix}{k}", parent, used) for k, v in branches(template)
            }
            return Nest(template, items)
        # A key may hold a dot, and an option may itself be a range; both can repeat a name.
        while name in used:
            name += ".value"
        used.add(name)
        slot = Slot(name, template, parent=parent)
        if template.when:
            self._waiting.append(slot)
        else:
            self._place(slot)
        if isinstance(template, Choice):
            before = set(used)  # only one option is ever active, so they may share names
            for index, option in enumerate(template.options):
                if template.when and varies(option):
                    raise InputError(
                        f"{name} has both a when and parameters inside its options; give each of "
                        "those a when of its own instead"
                    )
                inside = set(before) if varies(option) else before
                slot.options.append(self._lay_out(option, name, (slot.column, (index,)), inside))
                used |= inside
        return slot

    def _place(self, slot: Slot) -> None:
        slot.column = len(self.slots)
        self.slots.append(slot)

    def _place_conditional(self) -> None:
        """Give each parameter with a ``when`` a column after that of the choice it depends on."""
        # A column has one parent, so a condition inside an option must name a choice in it too.
        option_of = {slot: slot.parent for slot in (*self.slots, *self._waiting)}
        while self._waiting:
            placed = {(option_of.get(slot, slot.parent), slot.name): slot for slot in self.slots}
            placed |= {(None, s.name): s for s in self.slots if (None, s.name) not in placed}
            due = [
                s
                for s in self._waiting
                if s.parameter.when and (s.parent, s.parameter.when[0]) in placed
            ]
            slot = (due or self._waiting)[0]
            assert slot.parameter.when
            name, values = slot.parameter.when
            parent = placed.get((slot.parent, name))
            if parent is None or not isinstance(parent.parameter, Choice):
                choices = [s.name for s in self.slots if isinstance(s.parameter, Choice)]
                raise InputError(
                    f"{slot.name}.when names {name!r}, which must be a parameter with a list of "
                    f"values, in the same option if any, that does not depend on {slot.name}; "
                    f"{nearest(name, choices)}"
                )
            options = (parent.parameter.check(f"{slot.name}.when.{name}", v) for v in values)
            slot.parent = (parent.column, tuple(sorted(set(options))))
            self._waiting.remove(slot)
            self._place(slot)


def _with(config: Any, name: str, value: Any) -> Any:
    if not isinstance(config, dict):
        return config
    key, _, rest = (name, "", "") if name in config else name.partition(".")
    if key not in config:
        return config
    return config | {key: _with(config[key], rest, value) if rest else value}


def is_active(slot: Slot, settings: Settings) -> bool:
    return slot.parent is None or settings.get(slot.parent[0]) in slot.parent[1]
