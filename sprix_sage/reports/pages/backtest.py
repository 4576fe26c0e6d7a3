"""A backtest as one page: the answer, the chart, and then the tables."""

from ...model.value import Json
from ..findings import backtest_sections, chart_of
from .markup import Markup, page
from .parts import STYLE, section_markup

# On a phone the whole chart shrinks, since a part of it would mislead. The table has its figures.
_CHART_STYLE = "svg { width: 100%; max-width: 50rem; height: auto; }"


def backtest_page(found: Json) -> str:
    answer, *rest = map(section_markup, backtest_sections(found))
    chart = chart_of(found)
    drawn = Markup(chart.draw()) if chart else ""
    return page("Backtest", STYLE + _CHART_STYLE, [answer, drawn, *rest])
