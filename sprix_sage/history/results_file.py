"""Reads a team's own results from a CSV or JSON file, a row at a time."""

import csv
import gzip
import hashlib
import json
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ..model.errors import InputError
from ..model.fields import MAX_TAGS
from ..model.words import hashed_words
from . import sizes
from .csv_table import CsvTable
from .dates import ADVICE, orders_for, read_time
from .header import Header, letters
from .json_table import JsonTable, is_json
from .numbers import (
    CURRENCY,
    GRADES,
    MISSING,
    CellError,
    marks_for,
    number,
    read_amount,
    read_score,
    read_seconds,
    tidy,
)
from .results import Row
from .shape import NUMBERS, Shape

# Of a cell that is used: far more than any name, number or list of tags.
_LONGEST_USED = 2_000
# Enough of a cell to find it by.
_QUOTED_LENGTH = 60
# "NA" may well be a name, such as a region's.
_NO_NAME = MISSING - {"na"}
# Of a cell that may be a number or a time; and of a number that a float holds exactly.
_LONGEST_TIME, _LONGEST_NUMBER = 40, 15
# How a number or a time begins. A code such as 007 is neither.
_FIGURE = re.compile(r"(?!0\d+$)\.?\d")
# Most columns repeat a few values, and each is read once.
_REMEMBERED = 4_096
# What a list of tags is written with, as JSON or as PostgreSQL's array too.
_BETWEEN_TAGS = re.compile(r"""[,;|"\[\]{}]""")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Where each column goes in a `Row`.
_FIELDS = {name: index for index, name in enumerate(Row._fields)}
_FIELDS |= {"latency_s": _FIELDS["latency_ms"], "text": _FIELDS["words"]}
# The skill of a file that names none.
_ANY_SKILL = "work"


class Layout(NamedTuple):
    """What the user says about a file, with options such as `--column`."""

    columns: Mapping[str, str] = {}  # each one's heading, or "" to do without it
    skill: str | None = None
    out_of: float = 1.0
    encoding: str = "utf-8"
    mark: str | None = None


class Naming(NamedTuple):
    """How rows get their ids. A journal keeps it, to refuse the same rows under other ids."""

    source: str  # a hash of the headings
    rule: str  # a hash of which of them make up a row's id


class ResultsFile:
    """Iterating it yields the rows, or raises `InputError` that says where a bad one is."""

    def __init__(self, path: Path, layout: Layout | None = None, needs_skill: bool = False) -> None:
        self._path, self._layout = path, layout or Layout()
        self._needs_skill = needs_skill and not self._layout.skill
        self._spellings: dict[tuple[str, str], tuple[int, str]] = {}
        self._currency: str | None = None
        self._letters: set[str] = set()  # the scores of one letter that it has
        self._unit, self._number = "", 0  # of the row being read, such as line 7
        # Once its first row has been read:
        self.columns: Collection[str] = ()
        self.ignored: list[str] = []  # the headings of the others
        self.naming = Naming("", "")

    def __iter__(self) -> Iterator[Row]:
        encoding, usual_limit = self._layout.encoding, csv.field_size_limit(sizes.LONGEST_ROW)
        try:
            if self._path.exists() and not (self._path.is_file() or self._path.is_dir()):
                raise InputError("it is read twice, so it must be a file and not a pipe")
            opened: Callable[..., TextIO] = (
                gzip.open if self._path.suffix.lower() == ".gz" else open
            )
            with opened(self._path, "rt", encoding=encoding) as file:
                yield from self._rows(file)
        except UnicodeError:
            raise InputError(
                f"{self._path}: it is not {encoding} text; if it is CSV or JSON, name its "
                "encoding, as with --encoding cp1252 or --encoding utf-16"
            ) from None
        except (InputError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self._path}: {error}") from None
        finally:
            csv.field_size_limit(usual_limit)

    def _rows(self, file: TextIO) -> Iterator[Row]:
        layout = self._layout
        chosen = {**layout.columns, "skill": ""} if layout.skill else layout.columns
        table = (JsonTable if is_json(self._path, file) else CsvTable)(
            file, chosen, self._needs_skill
        )
        header, self._unit = table.header, table.unit
        self.columns, self.ignored = header.places.keys(), header.ignored
        self.naming, left_out = _naming(header, layout.skill), _figures_to_come(header)
        readers = self._readers(table)
        used = [
            (column, _FIELDS[column], place, readers[column])
            for column, (place,) in header.places.items()
        ]
        is_named, skill = "task_id" in header.places, layout.skill or _ANY_SKILL
        values: list[Any] = [*Row("", skill, "", None, None, is_named=is_named)]
        shape = Shape(header) if isinstance(table, CsvTable) else None
        for self._number, fields in table.rows():
            if shape:
                shape.check(self._number, fields)
            for column, index, place, read in used:
                try:
                    values[index] = read(fields[place])
                except CellError as error:
                    where = f"{self._unit} {self._number}"
                    raise _refusal(where, column, fields[place], error) from None
            if not is_named:
                values[0] = _digest(fields, header, left_out, counts_blanks=bool(shape))
            yield Row._make(values)
        if not self._number:
            raise InputError("it has a header, but no rows")

    def _readers(self, table: CsvTable | JsonTable) -> dict[str, Callable[[str], object]]:
        mark = self._decimal_mark(table)
        order = _settled(table, ["timestamp"], orders_for, ADVICE)
        readers: dict[str, Callable[[str], object]] = {
            "task_id": _name,
            "skill": partial(self._spelled_one_way, "skill"),
            "agent_id": partial(self._spelled_one_way, "agent_id"),
            "score": partial(self._score, mark=mark),
            "cost": partial(self._cost, mark=mark),
            "latency_ms": partial(read_amount, mark=mark),
            "latency_s": partial(read_seconds, mark=mark),
            "size": partial(read_amount, mark=mark),
            "tags": _tags,
            "timestamp": partial(read_time, mark=mark, order=order),
        }
        cached = {name: lru_cache(_REMEMBERED)(partial(_read, r)) for name, r in readers.items()}
        # A text may be very long, so only the last is kept: a task's rows often follow one another.
        return {**cached, "text": lru_cache(1)(_words)}

    def _decimal_mark(self, table: CsvTable | JsonTable) -> str:
        if isinstance(table, JsonTable):
            if self._layout.mark == ",":
                raise InputError("JSON's decimal mark is always a point; leave out --decimal")
            return "."
        marks = partial(marks_for, delimiter=table.header.delimiter)
        advice = "pass --decimal . or --decimal ,"
        return self._layout.mark or _settled(table, NUMBERS, marks, advice) or "."

    def _score(self, text: str, mark: str) -> float | None:
        if len(text) == 1:
            self._letters.add(text.casefold())
            # Beside an F, a P is likely a pass and a C a middling grade.
            if "f" in self._letters and self._letters & GRADES.keys():
                raise CellError("but F beside C, P or I can be read two ways; write pass and fail")
        return read_score(text, mark, self._layout.out_of)

    def _spelled_one_way(self, column: str, text: str) -> str:
        """Refuse what would otherwise pass for another agent or skill."""
        plain = unicodedata.normalize("NFKC", _name(text)).casefold().rstrip(".")
        visible = "".join(filter(str.isprintable, plain))
        number, first = self._spellings.setdefault((column, visible), (self._number, text))
        if first != text:
            raise CellError(f"but {first!r} on {self._unit} {number}; spell it one way")
        return text

    def _cost(self, text: str, mark: str) -> float | None:
        if currency := CURRENCY.search(text):
            self._currency = self._currency or currency[0]
            if currency[0] != self._currency:
                raise CellError(f"but earlier costs are in {self._currency}; use one currency")
        return read_amount(text, mark)


def _settled(
    table: CsvTable | JsonTable,
    columns: Sequence[str],
    ways_for: Callable[[str], Sequence[str]],
    advice: str,
) -> str | None:
    """The decimal mark or date order that the first unambiguous cell shows. It never guesses."""
    header = table.header
    places = {column: header.places[column][0] for column in columns if column in header.places}
    doubt, ways_for = None, lru_cache(_REMEMBERED)(ways_for)
    for row, fields in table.rows() if places else ():
        for column, place in places.items():
            text = fields[place] if place < len(fields) else ""
            ways = ways_for(tidy(text[:_LONGEST_USED]))
            if len(ways) == 1:
                return ways[0]
            if ways and not doubt:
                reason = f"which can be read two ways; {advice}"
                doubt = _refusal(f"{table.unit} {row}", column, text, reason)
    if doubt:
        raise doubt
    return None


def _read(reader: Callable[[str], object], field: str) -> object:
    if len(field) > _LONGEST_USED:
        raise CellError(
            f"but only text and ignored columns may hold over {_LONGEST_USED:,} characters"
        )
    return reader(tidy(field))


def _refusal(where: str, column: str, field: str, reason: object) -> InputError:
    text = tidy(field[:_LONGEST_USED])
    shown = text[:_QUOTED_LENGTH] + "..." * (len(text) > _QUOTED_LENGTH)
    return InputError(f"{where}: {column} is {shown!r}, {reason}")


def _figures_to_come(header: Header) -> Collection[int]:
    """The places left out of a row's id, if it has a timestamp, since they may be filled in."""
    # Not `latency_s`: journals hold rows that were named when that column was not read.
    figures = [header.places.get(column, ()) for column in NUMBERS if column != "latency_s"]
    return {place for each in figures for place in each} if "timestamp" in header.places else ()


def _naming(header: Header, skill: str | None) -> Naming:
    def headings(places: Iterable[int]) -> list[str]:
        return sorted(letters(header.headings[place]) for place in places)

    task, agent, skills = [header.places.get(c, ()) for c in ("task_id", "agent_id", "skill")]
    source = (
        sorted(map(letters, filter(None, header.headings))),
        headings(agent),
        headings(skills),
        skill,
    )
    rule = headings(task), [] if task else headings(_figures_to_come(header))
    return Naming(_hashed(source), _hashed(rule))


def _digest(
    fields: Sequence[str], header: Header, left_out: Collection[int], counts_blanks: bool
) -> str:
    """A row's id, from its cells. Blanks do not count in JSON, where later records add keys."""
    cells = sorted(
        (letters(heading), str(_plain(field)))
        for place, (heading, field) in enumerate(zip(header.headings, fields))
        if heading and place not in left_out and (field or counts_blanks)
    )
    return _hashed(cells)


def _plain(field: str) -> str | float | None:
    """The same for a cell however a spreadsheet or a data frame has saved it again."""
    text = tidy(field)
    if len(text) > _LONGEST_TIME:
        return text
    if _FIGURE.match(text):
        if (amount := number(text, ".")) is not None:
            return amount if len(text) <= _LONGEST_NUMBER else text
        with suppress(CellError):
            return read_time(text, ".", None)
    word = text.casefold()
    return None if word in MISSING else word if word in ("true", "false") else text


def _hashed(value: object) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=10).hexdigest()


def _name(text: str) -> str:
    if text.casefold() in _NO_NAME:
        raise CellError("but every result needs one; fill it in, or cut the line")
    if _CONTROL.search(text):
        raise CellError("which holds a control character; remove it")
    return text


def _words(field: str) -> str | None:
    return None if field.strip().casefold() in MISSING else hashed_words(field)


def _tags(text: str) -> tuple[str, ...]:
    if text.casefold() in MISSING:
        return ()
    tags = {tag.strip("' ") for tag in _BETWEEN_TAGS.split(_name(text))} - {""}
    if len(tags) > MAX_TAGS:
        raise CellError(f"but a task may have at most {MAX_TAGS} tags")
    return tuple(sorted(tags))
