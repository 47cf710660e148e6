"""The forms in which one line of a trial's output may give a metric."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from grovetune.study.goal import flattened

MOST_NAMES_SEEN = 50

# Not the tail of train_loss, val/loss, train.loss or --loss.
_START = r"(?<![\w/@-])(?<!\w\.)"
# Not the first part of 1,234, 1 234.5, 1.2.3, 1_000, 3/4, 1:23, 0x1F or 2.5k.
_MORE = r"[,._/:x'\u00a0\u202f]\d|[eE]\u2212|[kKM]\b"
_NUMBER = (
    r"[-+]?(?!\d{1,3}(?: \d{3})+[.,]\d)"
    # An atomic group, since possessive quantifiers on groups mismatch before Python 3.11.5.
    rf"(?:(?>(?:\d+(?:\.(?!\.)\d*)?|\.\d+)(?:[eE][-+]?\d+)?)(?!{_MORE})"
    r"|(?i:nan|inf(?:inity)?)\b)"
)
# Also tensor(0.3), np.float64(0.3) and [0.3], but not a list of several.
_VALUE = re.compile(rf"(?:[\w.]{{1,20}}\()?(?:\[+ *({_NUMBER}) *\]|({_NUMBER}))")
_ANY_PAIR = re.compile(rf"{_START}([A-Za-z_][\w./@-]{{0,60}}+)[ \t]*([=:])[ \t]*{_VALUE.pattern}")

# epoch=3, Epoch 3/10, epoch: [3/10] or 'epoch': '3.0'
_COUNT = r"['\"]?(?:[ \t]*[=:][ \t]*|[ \t]+)[\[('\"]?[ \t]*(\d+(?:\.\d+)?(?:[eE]\+?\d+)?)"

# A setting, as in loss='hinge', or a format string in source that a warning has quoted.
_NO_REPORT = r"\{|['\"](?!(?i:nan|inf))[A-Za-z]"

# The line that ends one of Keras's epochs, and a dict as the Hugging Face Trainer prints it.
_KERAS = re.compile(r"\s*(\d+)/\1 ")
_FLAT_DICT = re.compile(r"\s*\{['\"][^{}]*\}\s*")
_KEY = re.compile(r"['\"]([^'\"]{1,60})['\"]:")

Report = dict[str, Any]  # a metric that could not be read has its text


class PrintedNumber(float):
    """A number with the most that rounding to its printed digits can have changed it."""

    def __init__(self, text: str) -> None:
        exponent = Decimal(text).as_tuple().exponent if math.isfinite(self) else None
        self.rounding_error = 10.0 ** min(exponent, 300) / 2 if isinstance(exponent, int) else 0.0


class LineReader:
    """``patterns`` are the user's own, by name, and take the place of every printed form."""

    def __init__(self, names: list[str], patterns: dict[str, str], counter: str | None) -> None:
        self.seen: dict[str, None] = {}  # names, in order, to show if the metric never comes
        self._names = names
        self._own_patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._pairs = self._for_each(rf"{_START}NAME[ \t]*=(?!=)[ \t]*+(?!{_NO_REPORT})")
        self._keras = self._for_each(" - NAME: ")
        self._entries = self._for_each(rf"[{{ ](['\"])NAME\1: *+(?!{_NO_REPORT})['\"]?")
        self._counter = counter and re.compile(rf"{_START}{re.escape(counter)}{_COUNT}", re.I)

    def count(self, text: str) -> float | None:
        """The step counter's last value in it."""
        found = self._counter.findall(text) if self._counter else []
        return float(found[-1]) if found else None

    def pairs(self, text: str) -> Report:
        if len(self.seen) < MOST_NAMES_SEEN and not _KERAS.match(text):
            pairs = _ANY_PAIR.findall(text[:2000])
            self._note_names([name if sign == "=" else f"{name}:" for name, sign, *_ in pairs])
        return self._read(text, self._pairs) if text else {}

    def keras(self, line: str) -> Report:
        if not _KERAS.match(line):
            return {}
        self._note_names([name for name, *_ in _ANY_PAIR.findall(line[:2000])])
        return self._read(line, self._keras)

    def flat_dict(self, text: str) -> Report:
        if not _FLAT_DICT.fullmatch(text):
            return {}
        self._note_names(_KEY.findall(text[:2000]))
        return self._read(text, self._entries)

    def marked(self, text: str) -> Report:
        """The JSON after a marker."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(values := json.JSONDecoder().raw_decode(text)[0], dict):
                # Syne Tune reserves the st_ prefix.
                report = {k: v for k, v in flattened(values).items() if not k.startswith("st_")}
                for name in set(self._names) - report.keys():  # W&B joins nested names with dots
                    if (ours := name.replace(".", "/")) in report:
                        report[name] = report.pop(ours)
                self._note_names([name for name in report if not name.startswith("grovetune_")])
                return report
        return dict.fromkeys(
            [name for name in self._names if name in text] or self._names[:1], text
        )

    def _for_each(self, pattern: str) -> dict[str, re.Pattern[str]]:
        return {name: re.compile(pattern.replace("NAME", re.escape(name))) for name in self._names}

    def _read(self, text: str, starts: dict[str, re.Pattern[str]]) -> Report:
        report = {}
        for name in self._names:
            values = list(self._values_of(name, text, starts[name]))
            if values:  # a number is preferred, since a line may also mention the name otherwise
                report[name] = next((v for v in values[::-1] if isinstance(v, float)), values[-1])
        return report

    def _values_of(self, name: str, text: str, start: re.Pattern[str]) -> Iterator[float | str]:
        if own := self._own_patterns.get(name):
            for found in filter(None, (match[1] for match in own.finditer(text))):
                try:
                    yield float(found)
                except ValueError:
                    yield found
            return
        for pair in start.finditer(text):
            value = _VALUE.match(text, pair.end())
            yield (
                PrintedNumber(value[1] or value[2])
                if value
                else text[pair.end() : pair.end() + 40].strip()
            )

    def _note_names(self, names: list[str]) -> None:
        self.seen |= dict.fromkeys(names[: max(MOST_NAMES_SEEN - len(self.seen), 0)])
