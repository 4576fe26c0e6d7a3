"""A journal's status as one HTML page."""

from ...model.value import Json
from ..status import run_counts, status_sections, title_of
from .markup import page
from .parts import STYLE, cards, section_markup


def status_page(status: Json) -> str:
    figures = {state: f"{count:,}" for state, count in run_counts(status).items()}
    figures["disabled agents"] = f"{sum(agent['disabled'] for agent in status['agents']):,}"
    sections = (part for section in status_sections(status) for part in section_markup(section))
    return page(title_of(status), STYLE, [cards(figures), *sections])
