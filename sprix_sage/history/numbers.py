"""Scores and amounts as people and spreadsheets write them."""

import math
import re
import unicodedata

DECIMAL_MARKS = (".", ",")

# How spreadsheets, databases and data frames write that a value is missing.
MISSING = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
_PASSES = "true t yes y pass passed success succeeded successful resolved solved correct ok"
_FAILURES = "false f no n fail failed failure error errored unresolved unsolved incorrect timeout"
# Correct, partly correct and incorrect, as the Inspect framework writes them.
GRADES = {"c": 1.0, "p": 0.5, "i": 0.0}
_VERDICTS = dict.fromkeys(_PASSES.split(), 1.0) | dict.fromkeys(_FAILURES.split(), 0.0) | GRADES
# Far past any real cost, time or size, and within what the router accepts.
LARGEST_AMOUNT = 1e12
CURRENCY = re.compile(r"[$€£¥]|\b(?:USD|EUR|GBP)\b")
# By decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: re.compile(
        rf"\+?(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+)"
        rf"(?:[{mark}](?P<decimals>\d*))?(?P<exponent>[eE][+-]?\d{{1,2}})?"
    )
    for mark, other in (".,", ",.")
}


class CellError(Exception):
    """Why a cell cannot be read, in words that follow `line 2: cost is 'x', `."""


def tidy(field: str) -> str:
    """Text that looks the same reads the same, whatever its spaces or its encoding of accents."""
    if not field.isascii():
        field = unicodedata.normalize("NFC", field).replace("\ufeff", "")
    return " ".join(field.split())


def read_score(text: str, mark: str, out_of: float) -> float | None:
    word = text.casefold()
    if word in MISSING or word in _VERDICTS:
        return _VERDICTS.get(word)
    score, is_share = number(text, mark), text.endswith("%")
    if score is None or CURRENCY.search(text) or (is_share and score > 100):
        raise CellError(f"but must be a score, such as 0{mark}75, 75%, pass or fail")
    if not is_share and score > out_of and not math.isclose(score, out_of):
        raise CellError(f"but must be from 0 to {out_of:g}; give the top score with --out-of")
    return min(score / (100 if is_share else out_of), 1.0)


def read_amount(text: str, mark: str) -> float | None:
    if text.casefold() in MISSING:
        return None
    amount = number(text, mark)
    if amount is None or amount > LARGEST_AMOUNT or text.endswith("%"):
        raise CellError(f"but must be an amount from 0 to {LARGEST_AMOUNT:g}, such as 1{mark}25")
    return amount


def read_seconds(text: str, mark: str) -> float | None:
    """In milliseconds."""
    seconds = read_amount(text, mark)
    if seconds is not None and 1_000 * seconds > LARGEST_AMOUNT:
        raise CellError(f"but must be at most {LARGEST_AMOUNT / 1_000:g} seconds")
    return seconds and 1_000 * seconds


def marks_for(text: str, delimiter: str) -> tuple[str, ...]:
    """The decimal mark that this number shows, or both if it hangs on which, or else neither."""
    with_point, with_comma = number(text, "."), number(text, ",")
    if with_point == with_comma:
        return ()
    if with_point is None or with_comma is None:
        return (",",) if with_point is None else (".",)
    # Where commas part the fields, 1.234 is not a thousand and more.
    return DECIMAL_MARKS if delimiter != "," or "," in text else ()


def number(text: str, mark: str) -> float | None:
    match = _NUMBER[mark].fullmatch(CURRENCY.sub("", text).removesuffix("%").strip())
    if not match or not (match["whole"] or match["decimals"]):
        return None
    whole = "".join(filter(str.isdigit, match["whole"]))
    return float(f"{whole}.{match['decimals'] or ''}{match['exponent'] or ''}")
