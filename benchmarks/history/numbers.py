"""Scores and costs as people and spreadsheets write them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .records import HistoryError

DECIMAL_MARKS = (".", ",")

# How spreadsheets, databases and data frames write that a value is missing.
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "pass", "passed"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "failed"), 0.0),
}
# Far past any real cost, and within what the router accepts.
_LARGEST_COST = 1e12
_CURRENCY = re.compile(r"[$€£¥]|\b(?:USD|EUR|GBP)\b")
# By decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: re.compile(
        rf"\+?(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+)"
        rf"(?:[{mark}](?P<decimals>\d*))?(?P<exponent>[eE][+-]?\d{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Cell:
    line: int
    column: str
    text: str

    def refusal(self, reason: str) -> HistoryError:
        return HistoryError(f"line {self.line}: {self.column} is {self.text!r}, {reason}")


def read_score(cell: Cell, mark: str) -> float | None:
    word = cell.text.casefold()
    if word in _MISSING or word in _VERDICTS:
        return _VERDICTS.get(word)
    score = _number(cell.text, mark)
    if score is not None and cell.text.endswith("%"):
        score /= 100
    if score is None or score > 1 or _CURRENCY.search(cell.text):
        raise cell.refusal(f"but must be from 0 to 1, such as 0{mark}75, 75% or true")
    return score


def read_cost(cell: Cell, mark: str) -> float | None:
    if cell.text.casefold() in _MISSING:
        return None
    cost = _number(cell.text, mark)
    if cost is None or cost > _LARGEST_COST or cell.text.endswith("%"):
        raise cell.refusal(f"but must be an amount from 0 to {_LARGEST_COST:g}, such as 1{mark}25")
    return cost


def check_one_currency(costs: Collection[Cell]) -> None:
    named = [(match[0], cell) for cell in costs if (match := _CURRENCY.search(cell.text))]
    for currency, cell in named:
        if currency != named[0][0]:
            raise cell.refusal(f"but earlier costs are in {named[0][0]}; use one currency")


def decimal_mark(cells: Collection[Cell], delimiter: str) -> str:
    """The mark that the first telling cell uses. If none tells and it matters, refuse to guess."""
    doubtful = []
    for cell in cells:
        with_point, with_comma = (_number(cell.text, mark) for mark in DECIMAL_MARKS)
        if with_point == with_comma:
            continue
        if with_point is None or with_comma is None:
            return "," if with_point is None else "."
        # Where commas part the fields, 1.234 is not a thousand and more.
        if delimiter != "," or "," in cell.text:
            doubtful.append(cell)
    if doubtful:
        raise doubtful[0].refusal("which can be read two ways; pass --decimal . or --decimal ,")
    return "."


def _number(text: str, mark: str) -> float | None:
    match = _NUMBER[mark].fullmatch(_CURRENCY.sub("", text).removesuffix("%").strip())
    if not match or not (match["whole"] or match["decimals"]):
        return None
    whole = re.sub(r"\D", "", match["whole"])
    return float(f"{whole}.{match['decimals'] or ''}{match['exponent'] or ''}")
