"""How a record, its task's id and its key are written in a row, and what a damaged row does."""

import hashlib
import json
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from ..model.errors import InputError
from ..model.text import printable
from .records import Record
from .store import JournalError, JournalWarning, Statement

T = TypeVar("T")

# Rows read or pruned at a time: few round trips, little memory, and no lock held for long.
PAGE = 1_000
# Tasks read or removed at a time: about a page of records.
TASKS_AT_ONCE = PAGE // 10
# As much of a task's id as is indexed. PostgreSQL cannot index much more.
INDEXED_LENGTH = 500
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "abcdefghij")  # a statement's names have no digits


# ASCII, since an id may hold what a database's text cannot, such as a NUL.
dump = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class DamageError(JournalError):
    def __init__(self, what: str, cause: object) -> None:
        super().__init__(what, cause)
        self.finding = printable(f"{what} of the journal is damaged ({cause})")

    def __str__(self) -> str:
        return f"{self.finding}; `sprix-sage repair` sets the damage aside"


def load(body: Any, what: str) -> Record:
    try:
        record = json.loads(body)
    except (TypeError, ValueError, RecursionError) as error:
        raise DamageError(what, error) from None
    if not (isinstance(record, dict) and body.isascii()):
        raise DamageError(what, "it is no JSON object in ASCII")
    return record


def checked(read: Callable[[Record], T], record: Record, what: str) -> T:
    try:
        return read(record)
    except InputError as error:
        raise DamageError(what, error) from None


def unless_damaged(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except DamageError as damage:
        warn(f"{damage.finding}, and is skipped; `sprix-sage repair` sets it aside")
        return None


def warn(message: str) -> None:
    warnings.warn(message, JournalWarning, stacklevel=2)


def in_parts(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def among(column: str, items: Sequence[object]) -> Statement:
    """The condition that a column holds one of these."""
    names = [f"{column}_{n}".translate(_DIGITS_AS_LETTERS) for n in range(len(items))]
    listed = ", ".join(f":{name}" for name in names)
    return f"{column} IN ({listed})" if items else "1 = 0", dict(zip(names, items))


def now_ms() -> int:
    return round(time.time() * 1000)


def task_column(task_id: str | None) -> str | None:
    return task_id and name_column(task_id)[:INDEXED_LENGTH]


def name_column(name: str) -> str:
    return dump(name)[1:-1]


def name_in(column: str) -> str:
    try:
        return str(json.loads(f'"{column}"'))
    except ValueError:  # damaged, so it names nobody
        return column


def key_column(key: object) -> str:
    return hashlib.sha256(dump(key).encode()).hexdigest()
