"""Tables of numbers in text files, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import MAX_LINE_CHARACTERS

_BLOCK_CHARACTERS = 2**19
_MAX_LINES_BEFORE_DATA = 200
_SEPARATORS = "\t;|, "  # the comma is late because it may be the decimal mark
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([.,'’\xa0\u202f ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_COMMENT = re.compile(r"%|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_BARE_UNIT = re.compile(r"[\[(].*[\])]|-?|[nuµm]?s|rad|deg|rpm|command|m?g|[cm]?m|\S{1,4}/\S{1,4}", re.IGNORECASE)
_UNIT = re.compile(r"(.*?)\s*[\[(]([^\[\]]*)[\])]")


@dataclass(frozen=True)
class Column:
    """A heading such as `w_x [rad/s]`. `unit` is in lower case, and empty if there is none."""

    heading: str
    name: str
    unit: str

    @classmethod
    def parse(cls, heading: str) -> "Column":
        heading = " ".join(heading.split())
        found = _UNIT.fullmatch(heading)
        return cls(heading, found[1], found[2].strip().lower()) if found else cls(heading, heading, "")


class Table:
    """A header, if there is one, and then rows of numbers. It can be read once.

    Titles, comments and empty rows are passed over, and an empty cell is NaN.
    """

    def __init__(self, file: IO[bytes], source: str) -> None:
        self.source = source
        self._text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
        self._marks: set[str] = set()  # the decimal marks that the file has shown to be such
        self._line = 0
        above: list[str] = []
        for line in islice(iter(self._read_line, ""), _MAX_LINES_BEFORE_DATA):
            self._separator = next((mark for mark in _SEPARATORS if _is_data(_split(line, mark))), "")
            if self._separator:
                break
            above.append(line)
        else:
            reason = "is not UTF-8 text" if "\0" in "".join(above) else "has no rows of numbers"
            raise RecordingError(f"{source} {reason if above else 'is empty'}")
        self._first_row, self._line = line, len(above)
        cells = _split(line, self._separator)
        self.columns = self._find_header(above, _filled_width(cells))
        self.numeric = {index for index, cell in enumerate(cells) if _is_number(cell)}  # going by the first row
        self.width = len(self.columns) or _filled_width(cells)

    def blocks(self, time: int, wanted: Sequence[int]) -> Iterator[tuple[list[str], Floats]]:
        """Yield the column `time` as text, which keeps all its digits, and the `wanted` columns (N, len(wanted))."""
        pending = self._first_row
        while text := pending + self._text.read(_BLOCK_CHARACTERS) + self._read_line():
            lines = text.removesuffix("\n").split("\n")
            try:
                times, values = self._parse_plain(text, time, wanted)
            except ValueError:
                times, values = self._parse_by_cell(lines, time, wanted, ends_file=not text.endswith("\n"))
            self._line += len(lines)
            pending = ""
            if times:
                yield times, values

    def _read_line(self) -> str:
        line = self._text.readline(MAX_LINE_CHARACTERS + 1)
        if len(line) > MAX_LINE_CHARACTERS:
            raise RecordingError(f"{self.source} has a line longer than the limit of {MAX_LINE_CHARACTERS} characters")
        return line

    def _find_header(self, above: list[str], width: int) -> list[Column]:
        """The nearest line above the data that is about as wide as it. A row of units may lie between."""
        units: list[str] = []
        for line in reversed(above):
            line = line.lstrip("#%")
            if self._separator == " ":
                cells = re.findall(r'[^\s"\[(]+(?:\s*[\[(].*?[\])])?', line)
            else:
                cells = _split(line, self._separator)
            cells = cells[: _filled_width(cells)]
            if len(cells) < max(2, width / 2):
                continue
            if all(_BARE_UNIT.fullmatch(cell) for cell in cells):
                units = [cell.strip("[(-)]") for cell in cells]
                continue
            columns = [Column.parse(cell.lstrip("#%")) for cell in cells]
            for index, (column, unit) in enumerate(zip(columns, units, strict=False)):
                if unit and not column.unit:
                    columns[index] = Column.parse(f"{column.heading} [{unit}]")
            return columns
        return []

    def _parse_plain(self, text: str, time: int, wanted: Sequence[int]) -> tuple[list[str], Floats]:
        """The fast way, for rows that hold a plain number in every column. Others raise a ValueError."""
        if self._marks == {","} and self._separator != "," and "." not in text:
            text = text.replace(",", ".")
        elif "," in self._marks or text.isspace():
            raise ValueError("mixed decimal marks, or no rows")
        lines = list(filter(None, text.split("\n")))
        separator = None if self._separator == " " else self._separator
        values = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
        if values.shape != (len(lines), self.width) or not np.isfinite(values[:, time]).all():
            raise ValueError("uneven rows, or one with no time")
        return [line.split(separator, time + 1)[time] for line in lines], values[:, wanted]

    def _parse_by_cell(
        self, lines: list[str], time: int, wanted: Sequence[int], ends_file: bool
    ) -> tuple[list[str], Floats]:
        rows = [(number, _split(line, self._separator)) for number, line in enumerate(lines, self._line + 1)]
        rows = [(number, cells) for number, cells in rows if any(cells) and not _is_remark(cells)]
        for cell in (cell for _, cells in rows for cell in cells if _NUMBER.fullmatch(cell)):
            if not _AMBIGUOUS.fullmatch(cell):
                self._marks.update(mark for mark in ".," if mark in cell)
        times, values = [], []
        for number, cells in rows:
            place = f"{self.source}, line {number}"
            if len(cells) < self.width and ends_file and number == self._line + len(lines):
                raise RecordingError(f"{self.source} is truncated: it ends in the middle of line {number}")
            if not _filled_width(cells) <= self.width <= len(cells):
                hint = "; with decimal commas, use ; between cells" if len(cells) > self.width else ""
                raise RecordingError(f"{place} has {len(cells)} cells, and {self.width} are expected{hint}")
            times.append(self._plain_number(cells[time], place))
            if not np.isfinite(float(times[-1])):
                raise RecordingError(f"{place} has no time")
            values.append([float(self._plain_number(cells[column], place)) for column in wanted])
        return times, np.array(values).reshape(len(times), len(wanted))

    def _plain_number(self, cell: str, place: str) -> str:
        if cell.lower() in _MISSING:
            return "nan"
        if _AMBIGUOUS.fullmatch(cell):
            if self._marks != {cell[-4]} and (cell[-4] == "," or "," in self._marks):
                raise RecordingError(f"{place}: {cell!r} is ambiguous; save it without thousands separators")
        elif grouped := _GROUPED.fullmatch(cell):
            cell = cell.replace(grouped[1], "")
        plain = cell.replace(",", ".").replace("−", "-")
        try:
            float(plain)
        except ValueError:
            raise RecordingError(f"{place}: {cell[:40]!r} is not a plain number") from None
        return plain


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\0", "\ufffd").strip(" \n")
    if '"' in line:
        cells = next(csv.reader([line[:MAX_LINE_CHARACTERS]], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip() for cell in cells] or [""]


def _filled_width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _is_data(cells: list[str]) -> bool:
    numbers = sum(map(_is_number, cells))
    # A number that is spelt wrongly is no word, so its row is refused and not passed over as a title.
    words = sum(any(map(str.isalpha, cell)) and cell.lower() not in _MISSING and not _is_number(cell) for cell in cells)
    return len(cells) > 1 and numbers > words and not _COMMENT.match(cells[0])


def _is_remark(cells: list[str]) -> bool:
    """A comment, a note with no number in it, or the header again."""
    return bool(_COMMENT.match(cells[0])) or not any(_NUMBER.match(cell) for cell in cells)
