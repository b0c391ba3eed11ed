"""Tables of numbers in CSV files, as people and spreadsheets really save them."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rl2mcu.errors import InputError, unknown, unusable
from rl2mcu.rig import Signal

DELIMITERS = "\t;|,"  # the comma last, as it may be a decimal mark
LINES_BEFORE_DATA = 50
NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
UNIT_SUFFIX = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")


@dataclass(frozen=True)
class Sheet:
    path: Path
    titles: list[list[str]]
    """The rows above the header."""
    header: list[str]
    """Empty if the file starts with numbers."""
    rows: list[list[str]]
    lines: list[int]
    """The line of the file that each row stands on."""

    def has(self, name: str) -> bool:
        return bool(self._columns_named(name))

    def text(self, name: str) -> list[str]:
        column = self._column(name)
        return [row[column].strip() for row in self.rows]

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self._numbers(self._column(name))

    def signals(self, signals: Sequence[Signal]) -> NDArray[np.float64]:
        """[rows, signals], found by name, and refused if they are plainly in degrees."""
        columns = [self.numbers(signal.name) for signal in signals]
        for signal, values in zip(signals, columns, strict=True):
            unit = UNIT_SUFFIX.search(self.header[self._column(signal.name)])
            labelled = unit is not None and unit[1].lower().startswith(("deg", "°"))
            if signal.unit.startswith("rad") and (labelled or _look_like_degrees(values, signal)):
                raise InputError(
                    f"{self.path}: {signal.name!r} seems to be in degrees; give it in {signal.unit}"
                )
        return np.column_stack(columns)

    def matrix(self) -> NDArray[np.float64]:
        """[rows, columns] in the file's order, less a first column with no name (an index)."""
        first = 1 if self.header and not self.header[0].strip() else 0
        return np.column_stack([self._numbers(at) for at in range(first, len(self.rows[0]))])

    def _columns_named(self, name: str) -> list[int]:
        exact = [at for at, title in enumerate(self.header) if title == name]
        return exact or [at for at, title in enumerate(self.header) if _key(title) == _key(name)]

    def _column(self, name: str) -> int:
        found = self._columns_named(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}: keep one")
        if not self.header:
            raise InputError(f"{self.path} needs a header row that names the column {name!r}")
        raise InputError(f"{self.path}: {unknown('column', name, self.header)}")

    @cached_property
    def _has_decimal_points(self) -> bool:
        return any("." in cell and NUMBER.fullmatch(cell) for row in self.rows for cell in row)

    def _numbers(self, column: int) -> NDArray[np.float64]:
        cells = [row[column] for row in self.rows]
        if "," in "".join(cells) and not self._has_decimal_points:
            cells = [cell.replace(",", ".") for cell in cells]
        values = np.fromiter(map(_number_or_nan, cells), np.float64, len(cells))
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise InputError(
                f"{self.path}, line {self.lines[bad[0]]}, column {column + 1}: "
                f"{self.rows[bad[0]][column]!r} is not a plain number; write every number "
                "with the same decimal mark, and no unit or thousands separator"
            )
        return values


def read_sheet(path: Path, *, growing: bool = False) -> Sheet:
    """Read a CSV file. If it was `growing` when it was cut short, drop an unfinished last row."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = text.replace("−", "-").split("\n")
        reader = csv.reader(lines, delimiter=_delimiter(lines))
        numbered = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except OSError as error:
        raise InputError(unusable(error, path)) from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error

    start = next((at for at, (_, row) in enumerate(numbered) if _is_data(row)), None)
    if start is None:
        raise InputError(f"{path} holds no rows of numbers")
    above, data = [row for _, row in numbered[:start]], numbered[start:]
    header_at = max(range(start), key=lambda at: _filled(above[at]), default=0)
    is_header = bool(above) and _filled(above[header_at]) >= min(2, _filled(data[0][1]))
    header = above[header_at] if is_header else []
    width = _width(header or data[0][1])
    if above[header_at + 1 :] and any(map(NUMBER.fullmatch, above[-1])):
        data.insert(0, numbered[start - 1])  # a damaged first row, to be reported as one
    if growing and not text.endswith("\n") and len(data) > 1 and _width(data[-1][1]) < width:
        data.pop()
    for line, row in data:
        if len(row) < width or _width(row) > width:
            raise InputError(f"{path}, line {line}: {len(row)} values where {width} are due")
    titles = above[:header_at] if header else above
    rows, line_numbers = [row[:width] for _, row in data], [line for line, _ in data]
    return Sheet(path, titles, header[:width], rows, line_numbers)


def _delimiter(lines: list[str]) -> str:
    """The first that splits some row into numbers."""
    opening = list(islice(filter(str.strip, lines), LINES_BEFORE_DATA))
    for delimiter in DELIMITERS:
        if any(len(row) > 1 and _is_data(row) for row in csv.reader(opening, delimiter=delimiter)):
            return delimiter
    return ","


def _is_data(row: list[str]) -> bool:
    numbers = sum(NUMBER.fullmatch(cell) is not None for cell in row)
    pandas_header = len(row) > 2 and row == ["", *map(str, range(numbers))]
    return 2 * numbers > _filled(row) > 0 and not pandas_header


def _filled(row: list[str]) -> int:
    return 0 if row and row[0].startswith("# ") else sum(bool(cell.strip()) for cell in row)


def _width(row: list[str]) -> int:
    """Without the empty cells that spreadsheets leave at the end."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def _key(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", UNIT_SUFFIX.sub("", title).strip().casefold())


def _number_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _look_like_degrees(values: NDArray[np.float64], signal: Signal) -> bool:
    """Often far outside the signal's range, yet inside it once converted."""
    reach = max(abs(signal.low), abs(signal.high))
    often, peak = np.quantile(np.abs(values), [0.95, 1])
    return bool(often > 2 * reach and np.radians(peak) <= 2 * reach)
