"""Reads a team's own results from a CSV file, a row at a time."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

from ...model.errors import InputError
from ...model.fields import MAX_TAGS
from .numbers import MISSING, Cell, currency_of, decimal_mark, read_amount, read_score
from .results import Row

REQUIRED = ("task_id", "skill", "agent_id", "score", "cost")
OPTIONAL = ("latency_ms", "size", "tags")
_NUMBERS = ("score", "cost", "latency_ms", "size")
# By the letters of a heading, so that `Task ID`, `task-id` and `taskId` all name `task_id`.
_COLUMNS = {column.replace("_", ""): column for column in (*REQUIRED, *OPTIONAL)} | {
    "timems": "latency_ms",
    "durationms": "latency_ms",
}
# What spreadsheets and databases put between fields.
_DELIMITERS = ",;\t|"
# Far more lines than any title takes, so that a file of another kind is refused at once.
_MOST_TITLE_LINES = 100
# What a list of tags is written with, as JSON or as PostgreSQL's array too.
_BETWEEN_TAGS = re.compile(r"""[,;|"\[\]{}]""")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

Cells = dict[str, Cell]  # by column


class Spreadsheet:
    """Iterating it yields the rows, or raises `InputError` with the line of the first bad one.

    `mark` is the decimal mark, for a file that does not show which it uses.
    """

    def __init__(self, path: Path, mark: str | None = None) -> None:
        self._path, self._mark = path, mark
        self._spellings: dict[tuple[str, str], Cell] = {}
        self._currency: str | None = None
        self.ignored: list[str] = []  # the headings of other columns, once it has been read

    def __iter__(self) -> Iterator[Row]:
        try:
            with self._path.open(encoding="utf-8-sig") as file:
                if not file.seekable():
                    raise InputError("it is read twice, so it must be a file and not a pipe")
                yield from self._rows(file)
        except UnicodeDecodeError:
            raise InputError(f"{self._path}: it is not UTF-8 text; save it as CSV UTF-8") from None
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None

    def _rows(self, file: TextIO) -> Iterator[Row]:
        start, delimiter = _find_header(list(islice(file, _MOST_TITLE_LINES)))
        numbers = (row[name] for row in self._cells(file, start, delimiter) for name in _NUMBERS)
        mark = self._mark or decimal_mark(numbers, delimiter)
        row = None
        for row in self._cells(file, start, delimiter):
            self._check_currency(row["cost"])
            yield Row(
                _name(row["task_id"]),
                self._spelled_one_way(row["skill"]),
                self._spelled_one_way(row["agent_id"]),
                read_score(row["score"], mark),
                read_amount(row["cost"], mark),
                read_amount(row["latency_ms"], mark),
                read_amount(row["size"], mark),
                _tags(row["tags"]),
            )
        if row is None:
            raise InputError("it has a header, but no rows")

    def _cells(self, file: TextIO, start: int, delimiter: str) -> Iterator[Cells]:
        lines = _split(file, start, delimiter)
        _, header = next(lines)
        columns = [_column(heading) for heading in header]
        for column in (*REQUIRED, *OPTIONAL):
            if columns.count(column) > 1 or (column in REQUIRED and column not in columns):
                raise InputError(f"line {start + 1}: exactly one column must be named {column}")
        self.ignored = [heading for heading, known in zip(header, columns) if heading and not known]
        places = {column: place for place, column in enumerate(columns) if column}
        absent = {column: Cell(0, column, "") for column in OPTIONAL}
        width = max(place for place, heading in enumerate(header, start=1) if heading)
        least = 1 + max(places[column] for column in REQUIRED)
        for line, fields in lines:
            # Files that were joined end to end repeat their header.
            if not any(fields) or fields == header:
                continue
            if len(fields) < least or any(fields[width:]):
                raise InputError(
                    f"line {line}: expected {width} fields, not {len(fields)}; "
                    f"remove the line if it is a note, or quote any value that holds {delimiter!r}"
                )
            fields += [""] * (width - len(fields))
            yield absent | {name: Cell(line, name, fields[at]) for name, at in places.items()}

    def _spelled_one_way(self, cell: Cell) -> str:
        """Refuse what would otherwise pass for another agent or skill."""
        visible = "".join(filter(str.isprintable, _name(cell).casefold()))
        first = self._spellings.setdefault((cell.column, visible), cell)
        if first.text != cell.text:
            raise cell.refusal(f"but {first.text!r} on line {first.line}; spell it one way")
        return cell.text

    def _check_currency(self, cost: Cell) -> None:
        if currency := currency_of(cost):
            self._currency = self._currency or currency
            if currency != self._currency:
                raise cost.refusal(f"but earlier costs are in {self._currency}; use one currency")


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """The header's index, past any title, and the delimiter that splits it into our columns."""
    fewest_missing = list(REQUIRED)
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            columns = set(map(_column, line.split(delimiter)))
            missing = [column for column in REQUIRED if column not in columns]
            if not missing:
                return index, delimiter
            fewest_missing = min(fewest_missing, missing, key=len)
    found = f"no column is named {' or '.join(fewest_missing)}" if lines else "the file is empty"
    raise InputError(f"{found}; the header needs {', '.join(REQUIRED)}")


def _column(heading: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", heading).casefold())


def _split(file: TextIO, start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row from the header on, with the line where it begins."""
    file.seek(0)
    # Strict, or else one stray quote would swallow every row after it.
    lines = islice(file, start, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for fields in reader:
            yield line, [_tidy(field) for field in fields]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; check its quotation marks") from None


def _tidy(field: str) -> str:
    """Text that looks the same reads the same, whatever its spaces or its encoding of accents."""
    return " ".join(unicodedata.normalize("NFC", field).replace("\ufeff", "").split())


def _name(cell: Cell) -> str:
    if not cell.text:
        raise cell.refusal("but every result needs one; fill it in, or cut the line")
    if _CONTROL.search(cell.text):
        raise cell.refusal("which holds a control character; remove it")
    return cell.text


def _tags(cell: Cell) -> tuple[str, ...]:
    if cell.text.casefold() in MISSING:
        return ()
    tags = {tag.strip("' ") for tag in _BETWEEN_TAGS.split(_name(cell))} - {""}
    if len(tags) > MAX_TAGS:
        raise cell.refusal(f"but a task may have at most {MAX_TAGS} tags")
    return tuple(sorted(tags))
