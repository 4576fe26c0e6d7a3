"""A section of a report, which the terminal and the page both show."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..model.text import printable
from .figures import table


class ReportSection(NamedTuple):
    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    findings: Sequence[str] = ()  # what it shows, which goes above its table
    notes: Sequence[str] = ()  # how to read it, which goes below
    names: int = 1  # how many of its first columns are text


def section_lines(sections: Iterable[ReportSection]) -> Iterator[str]:
    for number, section in enumerate(sections):
        yield "\n" * bool(number) + printable(section.title)
        yield from (f"  {printable(line)}" for line in section.findings)
        if section.rows or not (section.findings or section.notes):
            yield from table(section.header, section.rows, section.names)
        yield from (f"  {printable(line)}" for line in section.notes)
