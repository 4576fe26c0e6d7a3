"""Checks on input. Each takes a value and its field's name, and returns an immutable copy."""

import math
import reprlib
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from itertools import islice
from numbers import Integral, Real
from typing import Any, NoReturn, TypeVar

from .errors import InputError
from .frozen import EMPTY, FrozenMap

T = TypeVar("T")
E = TypeVar("E", bound=Enum)
Check = Callable[[Any, str], T]

# Room for any unit of money or time, while products of several amounts stay finite.
MAX_AMOUNT = 1e30
# Below this an amount counts as zero, so that dividing by an amount stays finite.
MIN_AMOUNT = 1 / MAX_AMOUNT

# Deeper than any real document, and well inside the recursion limit of whatever reads it next.
_DEEPEST_JSON = 100
# Python refuses to write out a whole number of over 4,300 digits, which is a little more than this.
_MOST_BITS = 14_000

_NOTHING = ()
_NO_NAMES: frozenset[str] = frozenset()


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        bits = x.bit_length()
        return super().repr_int(x, level) if bits <= _MOST_BITS else f"a number of {bits:,} bits"


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = 80  # a whole id or URL, but never a whole document


def refuse(field: str, wanted: str, value: object) -> NoReturn:
    raise InputError(f"{field} must be {wanted}, got {_BRIEF.repr(value)}")


def number(low: float, high: float, wanted: str) -> Check[float]:
    def check(value: Any, field: str) -> float:
        if type(value) is float and low <= value <= high:
            return value
        if isinstance(value, (int, Real, Decimal)) and not isinstance(value, bool):
            try:
                if low <= float(value) <= high:
                    return float(value)
            except (OverflowError, ValueError):
                pass
        refuse(field, wanted, value)

    return check


fraction = number(0.0, 1.0, "a number from 0 to 1")
amount = number(0.0, MAX_AMOUNT, f"a number from 0 to {MAX_AMOUNT:g}")
positive = number(MIN_AMOUNT, MAX_AMOUNT, f"a number above 0, up to {MAX_AMOUNT:g}")
signed = number(-MAX_AMOUNT, MAX_AMOUNT, f"a number within {MAX_AMOUNT:g} of 0")
finite = number(-sys.float_info.max, sys.float_info.max, "a finite number")
non_negative = number(0.0, sys.float_info.max, "a finite number of at least 0")
divisor = number(MIN_AMOUNT, sys.float_info.max, "a finite number above 0")
_limit = number(0.0, math.inf, "a number of at least 0, or None for no limit")


def limit(value: Any, field: str) -> float:
    return math.inf if value is None else _limit(value, field)


def score(value: Any, field: str) -> float:
    """A judged result, where pass or fail is as good as 1 or 0."""
    return float(value) if isinstance(value, bool) else fraction(value, field)


def integer(low: float = -math.inf) -> Check[int]:
    wanted = "a whole number" if low == -math.inf else f"a whole number of at least {low}"

    def check(value: Any, field: str) -> int:
        if isinstance(value, (int, Integral)) and not isinstance(value, bool):
            whole = int(value)
            if low <= whole and abs(whole) <= MAX_AMOUNT:
                return whole
        refuse(field, wanted, value)

    return check


count = integer(0)


def flag(value: Any, field: str) -> bool:
    return value if isinstance(value, bool) else refuse(field, "True or False", value)


def text(value: Any, field: str) -> str:
    return value if isinstance(value, str) else refuse(field, "a string", value)


def identifier(value: Any, field: str) -> str:
    if isinstance(value, str) and value.strip():
        return value
    refuse(field, "a non-empty string", value)


def json_value(value: Any, field: str, depth: int = 0) -> Any:
    """A deep copy of strict JSON data."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int) and value.bit_length() <= _MOST_BITS:
        return value
    if isinstance(value, float):
        return finite(value, field)
    if depth >= _DEEPEST_JSON:
        raise InputError(f"{field} is nested more than {_DEEPEST_JSON} deep, which is the limit")
    if isinstance(value, (list, tuple)):
        return [json_value(item, field, depth + 1) for item in value]
    if isinstance(value, Mapping):
        keys = f"each key in {field}"
        return {text(key, keys): json_value(item, field, depth + 1) for key, item in value.items()}
    refuse(field, "JSON data", value)


def function(value: Any, field: str) -> Any:
    return value if callable(value) else refuse(field, "a function", value)


def one_of(kind: type[E]) -> Check[E]:
    def check(value: Any, field: str) -> E:
        try:
            return kind(value)
        except ValueError:
            refuse(field, f"one of {[member.value for member in kind]}", value)

    return check


def optional(check: Check[T]) -> Check[T | None]:
    return lambda value, field: None if value is None else check(value, field)


def each(check: Check[T], most: int | None = None) -> Check[tuple[T, ...]]:
    """Any collection, as a tuple. A set is sorted, so that the hash seed never matters."""

    def check_all(values: Any, field: str) -> tuple[T, ...]:
        if values is _NOTHING:  # as most defaults are
            return ()
        if type(values) not in (tuple, list) and (
            isinstance(values, (str, bytes, bytearray, Mapping)) or not isinstance(values, Iterable)
        ):
            refuse(field, "a list, tuple or set", values)
        items = list(values if most is None else islice(values, most + 1))
        if most is not None and len(items) > most:
            raise InputError(f"{field} has more than {most:,} items, which is the limit")
        if isinstance(values, (set, frozenset)):
            items.sort(key=repr)
        return tuple([check(item, field) for item in items])

    return check_all


def mapping(check: Check[T], key: Check[Any] = identifier) -> Check[Mapping[Any, T]]:
    def check_all(values: Any, field: str) -> Mapping[Any, T]:
        if not isinstance(values, (dict, Mapping)):
            refuse(field, "a mapping", values)
        keys = f"each key of {field}"
        checked = {key(k, keys): check(v, f"{field}[{k!r}]") for k, v in values.items()}
        return FrozenMap(checked) if checked else EMPTY

    return check_all


identifiers = each(identifier)


def name_set(values: Any, field: str) -> frozenset[str]:
    return frozenset(identifiers(values, field)) or _NO_NAMES


def distinct(values: Any, field: str) -> tuple[str, ...]:
    """Names in order, none of them twice."""
    names = identifiers(values, field)
    if len(set(names)) < len(names):
        raise InputError(f"{field} names {Counter(names).most_common(1)[0][0]!r} more than once")
    return names


def pair(values: Any, field: str) -> tuple[str, ...]:
    names = distinct(values, field)
    return names if len(names) == 2 else refuse(field, "a pair of agent ids", values)


def known(names: Iterable[str], among: Mapping[str, object], field: str, kind: str) -> None:
    """Refuse the first name, alphabetically, that is not `among` the known ones."""
    unknown = [name for name in names if name not in among]
    if unknown:
        raise InputError(f"{field} names the unknown {kind} {min(unknown)!r}")
