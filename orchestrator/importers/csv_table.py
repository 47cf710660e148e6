"""CSV files as spreadsheets and people write them."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grovetune.errors import InputError
from grovetune.study.goal import as_number

HEADER_WITHIN = 50  # rows: titles and notes may stand above it

_PLAIN_SIGNS = str.maketrans("\u2212\uff0d\uff0b\uff0e\uff0c", "--+.,")
_SPACED = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)")
# "1,234" and "1.234" read differently with each decimal mark; "0,234" and "1,23" do not.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {".": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", ",": r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"}


@dataclass
class Table:
    header: list[str]
    rows: list[tuple[str, list[Any]]]  # what to call each row, and its cells
    decimal: str | None = "."  # None if the file does not show which mark it uses

    def number(self, name: str, cell: Any) -> float:
        if cell is None:
            raise InputError(f"{name} is empty")
        if not isinstance(cell, str):
            number = as_number(cell)
        elif self.decimal is None and _EITHER.fullmatch(cell.strip()):
            raise InputError(
                f"{name} is {cell!r}, whose mark may be a decimal or a thousands one; save it "
                "without grouping, with a decimal point and commas between cells"
            )
        else:
            number = _parse(cell, self.decimal or ".")
        if number is None:
            raise InputError(f"{name} is {cell!r}, which is not a number")
        return number


def read_csv(path: Path, is_wanted: Callable[[str], bool]) -> Table:
    """The header is the row, under any usual separator, that names the most wanted columns."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path} ({error}); save it as CSV UTF-8") from None

    def split(separator: str) -> Any:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)

    try:
        _, top, separator = max(
            (sum(map(is_wanted, cells)) + len(cells) / 1e6, -index, separator)
            for separator in ",;\t|"
            for index, cells in zip(range(HEADER_WITHIN), split(separator), strict=False)
        )
        reader = split(separator)
        header, *rows = [(f"line {reader.line_num}", cells) for cells in reader][-top:]
    except (csv.Error, ValueError):
        raise InputError(f"{path} is empty or not CSV; save it as CSV UTF-8") from None
    rows = [row for row in rows if any(map(str.strip, row[1])) and row[1] != header[1]]
    wanted = [i for i, heading in enumerate(header[1]) if is_wanted(heading)]
    cells = [row[i].strip() for _, row in rows for i in wanted if i < len(row)]
    return Table([heading.strip() for heading in header[1]], rows, _decimal_mark(cells, separator))


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    telling = [cell for cell in cells if not _EITHER.fullmatch(cell)]
    votes = {
        mark: sum(
            _parse(cell, mark) is not None and _parse(cell, other) is None for cell in telling
        )
        for mark, other in (".,", ",.")
    }
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Nothing decides it. Where commas separate the cells, a point is a decimal point.
    return "." if separator == "," and not any("," in cell for cell in cells) else None


def _parse(cell: str, decimal: str) -> float | None:
    text = _SPACED.sub("", cell.strip().removeprefix("'").translate(_PLAIN_SIGNS))
    grouping = "," if decimal == "." else "."
    if re.fullmatch(_GROUPED[decimal], text):
        text = text.replace(grouping, "")
    try:
        return None if grouping in text else float(text.replace(decimal, "."))
    except ValueError:
        return None
