"""Reading YAML as people mean it, and remembering the line of each key."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from grovetune.errors import InputError

LARGEST_FILE = 2_000_000  # bytes
MOST_VALUES = 200_000  # with aliases expanded
MOST_TEXT = 10_000_000  # characters, likewise
DEEPEST = 40


class _Loader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, in which 1e-5 is text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?((\d+\.?\d*|\.\d+)[eE][-+]?\d+|\.\d+)$"),
    list("-+.0123456789"),
)
# A date in a sweep file is an argument for the user's program, which takes text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[tuple[Any, ...], int] = {}
        self._text = 0
        try:
            if path.stat().st_size > LARGEST_FILE:
                raise InputError(f"{path} is over {LARGEST_FILE:,} bytes; is it the right file?")
            loader = _Loader(path.read_bytes())
            documents = []
            while loader.check_node():
                documents.append(loader.get_node())
            maps = [node for node in documents if isinstance(node, yaml.MappingNode)]
            if len(maps) != 1:
                raise InputError(f"{path} must hold one YAML document of 'key: value' lines")
            self._survey(maps[0], ())
            self.data: dict[str, Any] = loader.construct_document(maps[0])
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except RecursionError:
            raise InputError(f"{path} is nested more than {DEEPEST} deep; flatten it") from None
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            hint = (
                "indent with spaces, not tabs"
                if "\\t" in str(error.problem)
                else "check indentation, colons, quotes and pasted non-breaking spaces"
            )
            raise InputError(
                f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}; {hint}"
            ) from None
        except (yaml.YAMLError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"cannot read {path} ({str(error).splitlines()[0]}); save it as UTF-8"
            ) from None

    def place(self, keys: Sequence[Any]) -> str:
        """The file, and the line of a key or else of the nearest key around it."""
        known = (tuple(keys[:end]) for end in range(len(keys), 0, -1))
        line = next((self._lines[path] for path in known if path in self._lines), None)
        return f"{self.path}, line {line}" if line else str(self.path)

    def _survey(self, node: yaml.Node, path: tuple[Any, ...]) -> None:
        if len(path) > DEEPEST:
            raise RecursionError
        if len(self._lines) > MOST_VALUES:
            raise InputError(f"{self.path} expands to over {MOST_VALUES:,} values; use fewer")
        self._text += len(str(path[-1:])) + len(node.value) * isinstance(node, yaml.ScalarNode)
        if self._text > MOST_TEXT:
            raise InputError(
                f"{self.path} expands to over {MOST_TEXT:,} characters; use fewer aliases"
            )
        if _is_whole_with_exponent(node) and not {"value", "values", "default", "q"}.isdisjoint(
            path[2::2]
        ):
            node.tag, node.value = "tag:yaml.org,2002:int", str(int(Decimal(node.value)))
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[(*path, index)] = item.start_mark.line + 1
                self._survey(item, (*path, index))
        elif isinstance(node, yaml.MappingNode):
            for key, item in node.value:
                # Keys are names, even "on", "no" or "1", except inside a parameter's own value.
                if key.value != "<<" and {"value", "values", "default"}.isdisjoint(path[2::2]):
                    key.tag = "tag:yaml.org,2002:str"
                inner, line = (*path, str(key.value)), key.start_mark.line + 1
                if inner in self._lines:
                    raise InputError(
                        f"{self.path}, line {line}: {key.value!r} is already given on line "
                        f"{self._lines[inner]}; remove one"
                    )
                self._lines[inner] = line
                self._survey(item, inner)


def _is_whole_with_exponent(node: yaml.Node) -> bool:
    """W&B passes 2e6 as 2000000, which is the only form that a parser of integers takes."""
    written = node.tag.endswith(":float") and re.fullmatch(r"[-+]?[\d.]+[eE]\+?\d+", node.value)
    return bool(written) and abs(number := float(node.value)) < 2**53 and number.is_integer()
