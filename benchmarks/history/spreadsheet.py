"""Reads a team's own results from a CSV file: task_id, skill, agent_id, score, cost."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from .numbers import Cell, check_one_currency, decimal_mark, read_cost, read_score
from .records import Entry, History, HistoryError, Run, gather

_NAMES = ("task_id", "skill", "agent_id")
_NUMBERS = ("score", "cost")
COLUMNS = (*_NAMES, *_NUMBERS)

# What spreadsheets and databases put between fields.
_DELIMITERS = ",;\t|"

Row = dict[str, Cell]  # by column


def read_csv(path: Path, mark: str | None = None) -> History:
    """`mark` is the decimal mark, for a file that does not show which it uses."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise HistoryError("the file is not UTF-8 text; save it as CSV UTF-8") from error
    lines = io.StringIO(text).readlines()
    start, delimiter = _find_header(lines)
    rows = list(_rows(lines, start, delimiter))
    _check_names(rows)
    check_one_currency([row["cost"] for row in rows])
    mark = mark or decimal_mark([row[column] for row in rows for column in _NUMBERS], delimiter)
    return gather(_entry(row, mark) for row in rows)


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """The header's index, past any title, and the delimiter that splits it into our columns."""
    fewest_missing = list(COLUMNS)
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            headings = _headings(line.split(delimiter))
            missing = [column for column in COLUMNS if column not in headings]
            if not missing:
                return index, delimiter
            fewest_missing = min(fewest_missing, missing, key=len)
    found = f"no column is named {' or '.join(fewest_missing)}" if lines else "the file is empty"
    raise HistoryError(f"{found}; the header needs {', '.join(COLUMNS)}")


def _headings(fields: Sequence[str]) -> list[str]:
    """`Task ID`, `task-id` and `taskId` all name `task_id`."""
    columns = {column.replace("_", ""): column for column in COLUMNS}
    return [columns.get(re.sub(r"[\W_]", "", field).casefold(), "") for field in fields]


def _rows(lines: Sequence[str], start: int, delimiter: str) -> Iterator[Row]:
    split = _split(lines, start, delimiter)
    _, header = next(split)
    headings = _headings(header)
    for column in COLUMNS:
        if headings.count(column) != 1:
            raise HistoryError(f"line {start + 1}: exactly one column must be named {column}")
    places = {column: headings.index(column) for column in COLUMNS}
    width = max(place for place, name in enumerate(header, start=1) if name)
    for line, fields in split:
        # Files that were joined end to end repeat their header.
        if not any(fields) or fields == header:
            continue
        if len(fields) <= max(places.values()) or any(fields[width:]):
            raise HistoryError(
                f"line {line}: expected {width} fields, not {len(fields)}; "
                f"remove the line if it is a note, or quote any value that holds {delimiter!r}"
            )
        yield {column: Cell(line, column, fields[place]) for column, place in places.items()}


def _split(lines: Sequence[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    try:
        for fields in reader:
            yield start + reader.line_num, [_tidy(field) for field in fields]
    except csv.Error as error:
        raise HistoryError(f"line {start + reader.line_num}: {error}") from error


def _tidy(field: str) -> str:
    """Text that looks the same reads the same, whatever its spaces or its encoding of accents."""
    return " ".join(unicodedata.normalize("NFC", field).split())


def _check_names(rows: Sequence[Row]) -> None:
    """Refuse what would otherwise pass for another agent or skill, or overwrite a result."""
    spellings: dict[tuple[str, str], Cell] = {}
    lines: dict[tuple[str, ...], int] = {}
    for row in rows:
        for column in _NAMES:
            if not row[column].text:
                raise row[column].refusal("but every result needs one; fill it in, or cut the line")
            if any(unicodedata.category(letter) == "Cc" for letter in row[column].text):
                raise row[column].refusal("which holds a control character; remove it")
        for cell in (row["skill"], row["agent_id"]):
            first = spellings.setdefault((cell.column, cell.text.casefold()), cell)
            if first.text != cell.text:
                raise cell.refusal(f"but {first.text!r} on line {first.line}; spell it one way")
        agent = row["agent_id"]
        earlier = lines.setdefault(tuple(row[column].text for column in _NAMES), agent.line)
        if earlier != agent.line:
            raise agent.refusal(f"which ran the same task on line {earlier}; keep one result")


def _entry(row: Row, mark: str) -> Entry:
    score, cost = read_score(row["score"], mark), read_cost(row["cost"], mark)
    run = None if score is None or cost is None else Run(score, cost)
    return Entry(row["task_id"].text, row["skill"].text, row["agent_id"].text, run)
