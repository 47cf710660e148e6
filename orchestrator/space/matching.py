"""Finding the settings behind a config that someone else wrote."""

from typing import Any

from grovetune.errors import InputError, nearest
from grovetune.space.parameters import Choice, varies
from grovetune.space.space import Nest, Settings, Slot, Space
from grovetune.space.values import branches, is_drawn_later, plain, same


def given_settings(space: Space, config: Any, by_name: bool = False) -> Settings:
    """Settings for the parameters that a config mentions. Constants may be left out.

    With ``by_name`` the config is a stored one, whose objects have become their names.
    """
    settings: Settings = {}
    _match(space.layout, config, "", settings, by_name)
    return settings


def complete(space: Space, given: Settings, spare: Settings | None = None) -> Settings:
    """Exactly the active parameters, taking from ``spare`` any that were not given."""
    known = {**(spare or {}), **given}

    def pick(slot: Slot) -> Any:
        if slot.column not in known and slot.parameter.axis.count == 1 and slot.options:
            return 0
        if slot.column not in known:
            raise InputError(f"{slot.name} is missing; give it a value")
        return known[slot.column]

    return space.choose(pick)


def _match(node: Any, value: Any, name: str, settings: Settings, by_name: bool) -> None:
    if isinstance(node, Slot):
        if isinstance(node.parameter, Choice):
            _match_option(node, value, settings, by_name)
        else:
            settings[node.column] = node.parameter.check(node.name, value)
    elif isinstance(node, Nest) or (isinstance(node, dict) and isinstance(value, dict)):
        original, items = (node.original, node.items) if isinstance(node, Nest) else (node, node)
        if isinstance(original, dict) != isinstance(value, dict) or not isinstance(
            value, dict | list | tuple
        ):
            kind = type(original).__name__
            raise InputError(f"{name or 'the config'} is {value!r}, but it must be a {kind}")
        if by_name and isinstance(original, dict):
            items = {str(key): item for key, item in items.items()}
        for key, item in branches(value):
            path = f"{name}.{key}" if name else str(key)
            if key not in items:
                raise InputError(f"{path} is not in the space; {nearest(key, items)}")
            _match(items[key], item, path, settings, by_name)
    elif not (is_drawn_later(node) or same(node, value) or same(plain(node), plain(value))):
        raise InputError(f"{name} is {value!r}, but the space fixes it at {node!r}; leave it out")


def _is_conditional(node: Any) -> bool:
    if isinstance(node, Nest):
        return all(map(_is_conditional, node.items.values()))
    return isinstance(node, Slot) and bool(node.parameter.when)


def _match_option(slot: Slot, value: Any, settings: Settings, by_name: bool) -> None:
    choice = slot.parameter
    assert isinstance(choice, Choice)
    fixed = [index for index, option in enumerate(choice.options) if not varies(option)]
    # Identity first: two objects can have one name.
    exact = [i for i in fixed if same(choice.labels[i] if by_name else choice.options[i], value)]
    if found := exact or [i for i in fixed if same(choice.labels[i], plain(value))]:
        # Options may differ by less than the rounding error that is forgiven.
        equal = (i for i in found if choice.labels[i] == plain(value))
        settings[slot.column] = next(equal, found[0])
        return
    attempts: list[tuple[int, InputError]] = []
    for index in sorted(set(range(len(choice.options))) - set(fixed)):
        option, inside = slot.options[index], {slot.column: index}
        try:
            _match(option, value, slot.name, inside, by_name)
            for key, item in option.items.items() if isinstance(option, Nest) else ():
                if key not in dict(branches(value)) and not _is_conditional(item):
                    raise InputError(f"{slot.name}.{key} is missing; give it a value")
        except InputError as error:
            agreed = sum(
                same(item, dict(branches(value)).get(key))
                for key, item in branches(choice.options[index])
            )
            attempts.append((agreed, error))
        else:
            settings.update(inside)
            return
    if attempts:  # the branch whose constants agree best is the one that was meant
        raise max(attempts, key=lambda attempt: attempt[0])[1]
    choice.check(slot.name, value)
