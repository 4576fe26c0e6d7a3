"""Scores and amounts as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ...model.errors import InputError

DECIMAL_MARKS = (".", ",")

# How spreadsheets, databases and data frames write that a value is missing.
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_VERDICTS = {
    **dict.fromkeys(("true", "yes", "pass", "passed"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "failed"), 0.0),
}
# Far past any real cost, time or size, and within what the router accepts.
_LARGEST_AMOUNT = 1e12
# Enough of a cell to find it by.
_QUOTED_LENGTH = 60
_CURRENCY = re.compile(r"[$€£¥]|\b(?:USD|EUR|GBP)\b")
# By decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: re.compile(
        rf"\+?(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+)"
        rf"(?:[{mark}](?P<decimals>\d*))?(?P<exponent>[eE][+-]?\d{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


class Cell(NamedTuple):
    line: int
    column: str
    text: str

    def refusal(self, reason: str) -> InputError:
        shown = self.text[:_QUOTED_LENGTH] + "..." * (len(self.text) > _QUOTED_LENGTH)
        return InputError(f"line {self.line}: {self.column} is {shown!r}, {reason}")


def read_score(cell: Cell, mark: str) -> float | None:
    word = cell.text.casefold()
    if word in MISSING or word in _VERDICTS:
        return _VERDICTS.get(word)
    score = _number(cell.text, mark)
    if score is not None and cell.text.endswith("%"):
        score /= 100
    if score is None or score > 1 or currency_of(cell):
        raise cell.refusal(f"but must be from 0 to 1, such as 0{mark}75, 75% or pass")
    return score


def read_amount(cell: Cell, mark: str) -> float | None:
    if cell.text.casefold() in MISSING:
        return None
    amount = _number(cell.text, mark)
    if amount is None or amount > _LARGEST_AMOUNT or cell.text.endswith("%"):
        wanted = f"an amount from 0 to {_LARGEST_AMOUNT:g}, such as 1{mark}25"
        raise cell.refusal(f"but must be {wanted}")
    return amount


def currency_of(cell: Cell) -> str | None:
    match = _CURRENCY.search(cell.text)
    return match[0] if match else None


def decimal_mark(cells: Iterable[Cell], delimiter: str) -> str:
    """The mark that the first telling cell uses. If none tells and it matters, refuse to guess."""
    doubtful = None
    for cell in cells:
        with_point, with_comma = _number(cell.text, "."), _number(cell.text, ",")
        if with_point == with_comma:
            continue
        if with_point is None or with_comma is None:
            return "," if with_point is None else "."
        # Where commas part the fields, 1.234 is not a thousand and more.
        if delimiter != "," or "," in cell.text:
            doubtful = doubtful or cell
    if doubtful:
        raise doubtful.refusal("which can be read two ways; pass --decimal . or --decimal ,")
    return "."


@lru_cache
def _number(text: str, mark: str) -> float | None:
    match = _NUMBER[mark].fullmatch(_CURRENCY.sub("", text).removesuffix("%").strip())
    if not match or not (match["whole"] or match["decimals"]):
        return None
    whole = re.sub(r"\D", "", match["whole"])
    return float(f"{whole}.{match['decimals'] or ''}{match['exponent'] or ''}")
