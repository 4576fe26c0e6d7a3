"""Reads a team's own results from a CSV file, a row at a time."""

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
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ..model.errors import InputError
from ..model.fields import MAX_TAGS
from .dates import ADVICE, orders_for, read_time
from .header import COLUMNS, Header, find_header, letters
from .numbers import CURRENCY, MISSING, CellError, marks_for, number, read_amount, read_score, tidy
from .results import Row
from .shape import NUMBERS, Shape

# Room for any model's transcript, yet one stray quotation mark cannot fill memory.
LONGEST_CELL = 20_000_000
# Of a cell that is used: far more than any name, number or list of tags.
_LONGEST_USED = 2_000
# Far more lines than any title takes, so that a file of another kind is refused at once.
_MOST_TITLE_LINES = 100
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
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# The skill of a file that names none.
_ANY_SKILL = "work"


class Layout(NamedTuple):
    """What the user says of a file, where the file does not show it."""

    columns: Mapping[str, str] = {}  # each one's heading, or "" to do without it
    skill: str | None = None
    out_of: float = 1.0
    encoding: str = "utf-8"
    mark: str | None = None


class Naming(NamedTuple):
    """Files with the same headings may hold the same rows, which another rule would name anew."""

    source: str
    rule: str


class Spreadsheet:
    """Iterating it yields the rows, or raises `InputError` with the line of a bad one."""

    def __init__(self, path: Path, layout: Layout | None = None, needs_skill: bool = False) -> None:
        self._path, self._layout = path, layout or Layout()
        self._needs_skill = needs_skill and not self._layout.skill
        self._spellings: dict[tuple[str, str], tuple[int, str]] = {}
        self._currency: str | None = None
        self._line = 0
        # Once its first row has been read:
        self.columns: Collection[str] = ()
        self.ignored: list[str] = []  # the headings of the others
        self.naming = Naming("", "")

    def __iter__(self) -> Iterator[Row]:
        encoding, usual_limit = self._layout.encoding, csv.field_size_limit(LONGEST_CELL)
        try:
            if self._path.exists() and not (self._path.is_file() or self._path.is_dir()):
                raise InputError("it is read twice, so it must be a file and not a pipe")
            opened: Callable[..., TextIO] = gzip.open if self._path.suffix == ".gz" else open
            with opened(self._path, "rt", encoding=encoding) as file:
                yield from self._rows(file)
        except UnicodeError:
            raise InputError(
                f"{self._path}: it is not {encoding} text; if it is CSV, name its encoding, "
                "as with --encoding cp1252 or --encoding utf-16"
            ) from None
        except (InputError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self._path}: {error}") from None
        finally:
            csv.field_size_limit(usual_limit)

    def _rows(self, file: TextIO) -> Iterator[Row]:
        layout = self._layout
        chosen = {**layout.columns, "skill": ""} if layout.skill else layout.columns
        top = [line.lstrip("\ufeff") for line in islice(file, _MOST_TITLE_LINES)]
        header = find_header(top, chosen, self._needs_skill)
        self.columns, self.ignored = header.places.keys(), header.ignored
        self.naming, left_out = _naming(header, layout.skill), _figures_to_come(header)
        readers = self._readers(file, header)
        used = [
            (COLUMNS.index(column), place, lru_cache(_REMEMBERED)(partial(_read, readers[column])))
            for column, (place,) in header.places.items()
        ]
        values: list[Any] = [None, layout.skill or _ANY_SKILL, *[None] * 5, (), None]
        shape, is_named = Shape(header), "task_id" in header.places
        for self._line, fields in _split(file, header):
            shape.check(self._line, fields)
            for index, place, read in used:
                try:
                    values[index] = read(fields[place])
                except CellError as error:
                    raise _refusal(self._line, COLUMNS[index], fields[place], error) from None
            if not is_named:
                values[0] = _digest(fields, header, left_out)
            yield Row._make([*values, is_named])
        if not self._line:
            raise InputError("it has a header, but no rows")

    def _readers(self, file: TextIO, header: Header) -> dict[str, Callable[[str], object]]:
        marks = partial(marks_for, delimiter=header.delimiter)
        advice = "pass --decimal . or --decimal ,"
        mark = self._layout.mark or _settled(file, header, NUMBERS, marks, advice) or "."
        order = _settled(file, header, ["timestamp"], orders_for, ADVICE)
        return {
            "task_id": _name,
            "skill": partial(self._spelled_one_way, "skill"),
            "agent_id": partial(self._spelled_one_way, "agent_id"),
            "score": partial(read_score, mark=mark, out_of=self._layout.out_of),
            "cost": partial(self._cost, mark=mark),
            "latency_ms": partial(read_amount, mark=mark),
            "size": partial(read_amount, mark=mark),
            "tags": _tags,
            "timestamp": partial(read_time, mark=mark, order=order),
        }

    def _spelled_one_way(self, column: str, text: str) -> str:
        """Refuse what would otherwise pass for another agent or skill."""
        plain = unicodedata.normalize("NFKC", _name(text)).casefold().rstrip(".")
        visible = "".join(filter(str.isprintable, plain))
        line, first = self._spellings.setdefault((column, visible), (self._line, text))
        if first != text:
            raise CellError(f"but {first!r} on line {line}; spell it one way")
        return text

    def _cost(self, text: str, mark: str) -> float | None:
        if currency := CURRENCY.search(text):
            self._currency = self._currency or currency[0]
            if currency[0] != self._currency:
                raise CellError(f"but earlier costs are in {self._currency}; use one currency")
        return read_amount(text, mark)


def _split(file: TextIO, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the line where it begins."""
    file.seek(0)
    start, first_heading = header.skipped + 1, header.headings[0]
    lines = (line.removeprefix("\ufeff") for line in islice(file, start, None))
    # Strict, or else one stray quote would swallow every row after it.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for fields in reader:
            last = start + reader.line_num
            if last > line and _may_be_rows(fields, header):
                raise InputError(
                    f"lines {line} to {last} may be rows of their own, or one with a quoted cell; "
                    "remove their quotation marks, or save the file with commas"
                )
            # Files that were joined end to end repeat their header.
            if any(map(str.strip, fields)) and not (
                tidy(fields[0]) == first_heading and list(map(tidy, fields)) == header.headings
            ):
                yield line, fields
            line = last + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell has over {LONGEST_CELL:,} characters; shorten it, or close its quotes"
            raise InputError(f"line {line}: {cause}") from None
        raise InputError(f"line {line}: {error}; check its quotation marks") from None


def _may_be_rows(fields: Sequence[str], header: Header) -> bool:
    """Many writers of tabs quote nothing, so two marks in their text can enclose whole rows."""
    lines, tabs = "\t".join(fields).split("\n"), len(header.headings) - 1
    return header.delimiter == "\t" and all(line.count("\t") == tabs for line in lines)


def _settled(
    file: TextIO,
    header: Header,
    columns: Sequence[str],
    ways_for: Callable[[str], Sequence[str]],
    advice: str,
) -> str | None:
    """The way of writing that the first telling cell shows. If it matters, never a guess."""
    places = {column: header.places[column][0] for column in columns if column in header.places}
    doubt, ways_for = None, lru_cache(_REMEMBERED)(ways_for)
    for line, fields in _split(file, header) if places else ():
        for column, place in places.items():
            text = fields[place] if place < len(fields) else ""
            ways = ways_for(tidy(text[:_LONGEST_USED]))
            if len(ways) == 1:
                return ways[0]
            if ways and not doubt:
                doubt = _refusal(line, column, text, f"which can be read two ways; {advice}")
    if doubt:
        raise doubt
    return None


def _read(reader: Callable[[str], object], field: str) -> object:
    if len(field) > _LONGEST_USED:
        raise CellError(f"but only an ignored column may hold over {_LONGEST_USED:,} characters")
    return reader(tidy(field))


def _refusal(line: int, column: str, field: str, reason: object) -> InputError:
    text = tidy(field)
    shown = text[:_QUOTED_LENGTH] + "..." * (len(text) > _QUOTED_LENGTH)
    return InputError(f"line {line}: {column} is {shown!r}, {reason}")


def _figures_to_come(header: Header) -> Collection[int]:
    """A row that has no task id is named by its cells. Given its time, these are not among them."""
    figures = [header.places.get(column, ()) for column in NUMBERS]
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


def _digest(fields: Sequence[str], header: Header, left_out: Collection[int]) -> str:
    cells = sorted(
        (letters(heading), str(_plain(field)))
        for place, (heading, field) in enumerate(zip(header.headings, fields))
        if heading and place not in left_out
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


def _tags(text: str) -> tuple[str, ...]:
    if text.casefold() in MISSING:
        return ()
    tags = {tag.strip("' ") for tag in _BETWEEN_TAGS.split(_name(text))} - {""}
    if len(tags) > MAX_TAGS:
        raise CellError(f"but a task may have at most {MAX_TAGS} tags")
    return tuple(sorted(tags))
