"""The headline figures, sections and tables that pages share."""

from collections.abc import Iterator, Mapping, Sequence

from ..sections import ReportSection
from .markup import Markup, element, lines

STYLE = """
.lead { font-size: 1.1rem; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .75rem;
  margin-top: 1.2rem; }
.cards div { border: 1px solid var(--line); border-radius: 8px; padding: .6rem .9rem; }
.cards b { display: block; font-size: 1.6rem; }
.scroll { overflow-x: auto; margin: .6rem 0; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;
  overflow-wrap: normal; }
th, td { padding: .35rem .5rem; border-bottom: 1px solid var(--line); text-align: right; }
td { white-space: nowrap; } th:first-child { padding-left: 0; }
tbody th { font-weight: normal; overflow-wrap: anywhere; min-width: 6.5em; }
.name { text-align: left; }
@media (max-width: 40rem) { table { font-size: 13px; } th, td { padding: .35rem .3rem; }
  .cards { grid-template-columns: repeat(auto-fit, minmax(6.2rem, 1fr)); gap: .5rem; }
  .cards div { padding: .4rem .6rem; } .cards b { font-size: 1.25rem; } }
"""


def cards(figures: Mapping[str, str]) -> Markup:
    boxes = (element("div", element("b", figure), name) for name, figure in figures.items())
    return element("div", boxes, class_="cards")


def section_markup(section: ReportSection) -> Iterator[Markup]:
    yield element("h2", section.title)
    yield from (element("p", finding, class_="lead") for finding in section.findings)
    if section.rows:
        yield table_markup(section.header, section.rows, section.names)
    elif not (section.findings or section.notes):
        yield element("p", "None recorded.")
    yield from map(note, section.notes)


def note(words: str) -> Markup:
    return element("p", words, class_="quiet")


def table_markup(header: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1) -> Markup:
    """The first `names` columns are text, which may wrap, and the rest are figures."""

    def row(cells: Sequence[str], tag: str) -> Markup:
        named = (element("th", name, class_="name") for name in cells[:names])
        return element("tr", named, (element(tag, cell) for cell in cells[names:]))

    head, body = element("thead", row(header, "th")), lines(row(cells, "td") for cells in rows)
    return element("div", element("table", head, element("tbody", body)), class_="scroll")
