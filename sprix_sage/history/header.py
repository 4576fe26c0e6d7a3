"""Finds a file's header, and which of its columns holds what."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from ..model.errors import InputError
from .numbers import tidy

COLUMNS = (
    "task_id",
    "skill",
    "agent_id",
    "score",
    "cost",
    "latency_ms",
    "size",
    "tags",
    "timestamp",
)
# By the letters of a heading, so that `Task ID`, `task-id` and `taskId` all name `task_id`.
_NAMED = {column.replace("_", ""): column for column in COLUMNS} | {
    "timems": "latency_ms",
    "durationms": "latency_ms",
}
# What spreadsheets and databases put between fields.
_DELIMITERS = ",;\t|"
# A refusal lists a whole export's headings, but not a whole line of some other kind of file.
_LONGEST_LIST = 1_000
# More headings than an export has.
_REMEMBERED = 1_024
# How a file of JSON, or of JSON lines, begins.
_JSON = re.compile(r'(\[\s*)?(\{\s*"|[\[{]$)')
_NAME = re.compile(r"[^\W\d]\S*(?: \S+){0,2}")


class Header(NamedTuple):
    skipped: int  # lines above its last
    delimiter: str
    headings: Sequence[str]
    places: Mapping[str, Sequence[int]]  # by column, the headings that could be it

    @property
    def ignored(self) -> list[str]:
        used = {place for places in self.places.values() for place in places}
        return [name for place, name in enumerate(self.headings) if name and place not in used]


def find_header(lines: Sequence[str], chosen: Mapping[str, str], needs_skill: bool) -> Header:
    """The first line that has the columns needed. `chosen` is as `Layout.columns`."""
    if lines and "\0" in lines[0]:
        raise InputError("it has NUL characters; if it is CSV, name its encoding with --encoding")
    if lines and _JSON.match(lines[0]):
        raise InputError("it looks like JSON; save it as CSV, with a row for each try")
    candidates = []
    for header in _candidates(lines, chosen):
        if not _lack(header, chosen, needs_skill):
            for column, places in header.places.items():
                if len(places) > 1:
                    names = " and ".join(repr(header.headings[place]) for place in places)
                    raise InputError(
                        f"line {header.skipped + 1}: {names} could each be {column}; "
                        f"rename one, or choose with --column {column}=HEADING"
                    )
            return header
        candidates.append(header)
    if not candidates:
        raise InputError("the file is empty")
    likeliest = max(candidates, key=_likeness)
    listed = ", ".join(filter(None, likeliest.headings))
    listed = listed[:_LONGEST_LIST] + "..." * (len(listed) > _LONGEST_LIST)
    raise InputError(f"{_lack(likeliest, chosen, needs_skill)}. Its columns are: {listed}")


def _likeness(header: Header) -> tuple[int, int]:
    """A header has more short names than a title or a row does."""
    names = (name for name in header.headings if _NAME.fullmatch(name))
    return len(header.places), len(set(names))


def _candidates(lines: Sequence[str], chosen: Mapping[str, str]) -> Iterator[Header]:
    for first, delimiter in product(range(len(lines)), _DELIMITERS):
        # A quoted heading may hold a line break. Failing that, a stray quotation mark is text.
        for source, is_strict in ((lines[first:], True), (lines[first : first + 1], False)):
            reader = csv.reader(
                source, delimiter=delimiter, skipinitialspace=True, strict=is_strict
            )
            with suppress(csv.Error):
                if any(headings := [tidy(field) for field in next(reader, [])]):
                    skipped = first + reader.line_num - 1
                    yield Header(skipped, delimiter, headings, _places(headings, chosen))
                break


def _places(headings: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    spelled = [letters(heading) for heading in headings]
    places = {
        column: [place for place, heading in enumerate(headings) if heading == tidy(name)]
        or [place for place, own in enumerate(spelled) if own and own == letters(name)]
        for column, name in chosen.items()
        if name
    }
    taken = {place for each in places.values() for place in each}
    for place, own in enumerate(spelled):
        if (column := _NAMED.get(own)) and column not in chosen and place not in taken:
            places.setdefault(column, []).append(place)
    return {column: each for column, each in places.items() if each}


@lru_cache(_REMEMBERED)
def letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _lack(header: Header, chosen: Mapping[str, str], needs_skill: bool) -> str | None:
    for column, name in chosen.items():
        if name and column not in header.places:
            return f"no column is named {name!r}, which --column gives for {column}"
    remedies = {
        ("agent_id",): "--column agent_id=HEADING",
        ("score", "cost"): "--column score=HEADING or --column cost=HEADING",
        ("skill",) * needs_skill: "--column skill=HEADING, or --skill NAME for every row",
    }
    lacks = [
        f"no column is named {' or '.join(names)} (pass {remedy})"
        for names, remedy in remedies.items()
        if names and not header.places.keys() & names
    ]
    return "; ".join(lacks) or None
