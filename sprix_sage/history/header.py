"""Which of a file's headings holds which column."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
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
    "latency_s",
    "size",
    "tags",
    "timestamp",
    "text",
)
# By the letters of a heading, so that `Task ID`, `task-id` and `taskId` all name `task_id`.
_NAMED = {column.replace("_", ""): column for column in COLUMNS} | {
    "timems": "latency_ms",
    "durationms": "latency_ms",
    "latencyseconds": "latency_s",
    "durationseconds": "latency_s",
}
# A refusal lists a whole export's headings, but not a whole line of some other kind of file.
_LONGEST_LIST = 1_000
# More headings than an export has.
_REMEMBERED = 1_024
_NAME = re.compile(r"[^\W\d]\S*(?: \S+){0,2}")


class Header(NamedTuple):
    headings: Sequence[str]
    places: Mapping[str, Sequence[int]]  # by column, the headings that could be it
    skipped: int = 0  # in CSV, the lines above its last
    delimiter: str = ","

    @property
    def ignored(self) -> list[str]:
        used = {place for places in self.places.values() for place in places}
        return [name for place, name in enumerate(self.headings) if name and place not in used]


def choose_header(
    possible: Iterable[Header], chosen: Mapping[str, str], needs_skill: bool
) -> Header:
    """The first that has the columns needed. `chosen` is `Layout.columns`."""
    candidates = []
    for header in possible:
        if not _lack(header, chosen, needs_skill):
            for column, places in header.places.items():
                if len(places) > 1:
                    names = " and ".join(repr(header.headings[place]) for place in places)
                    raise InputError(
                        f"{names} could each be {column}; "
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


def places_of(headings: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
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
    if places.get("latency_ms") and places.get("latency_s"):  # one time is enough
        del places["latency_ms" if chosen.get("latency_s") else "latency_s"]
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
