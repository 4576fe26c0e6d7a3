"""Brings each task's rows together, on disk, so that a file of any length fits in memory."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter

from ..model.errors import SageError
from .results import Row

# A task takes the place of its earliest row, since the router reads a history as oldest first.
_IN_ORDER = "INSERT INTO ordered SELECT task, row FROM rows ORDER BY time, rowid * ?"
_BY_TASK = """
    SELECT MIN(rowid) OVER (PARTITION BY task) AS place, row FROM ordered ORDER BY place, rowid"""
# Rows that name no task are each one, so those that are alike get a number.
_BY_ROW = """
    SELECT ROW_NUMBER() OVER (PARTITION BY task ORDER BY rowid), row FROM ordered ORDER BY rowid"""


@contextmanager
def by_task(rows: Iterable[Row]) -> Iterator[Iterator[list[Row]]]:
    """Every row has been read, and so checked, before the block is entered."""
    times: list[float] = []  # the first and the latest read
    is_named = True

    def listed() -> Iterator[tuple[str, float | None, bytes]]:
        nonlocal is_named
        for row in rows:
            is_named = row.is_named
            if row.timestamp is not None:
                times[1:] = [row.timestamp]
            # A row with no time stays beside the one before it.
            time = times[-1] if times else None
            yield f"{row.skill}\n{row.task_id}", time, marshal.dumps(tuple(row))

    try:
        with closing(sqlite3.connect("")) as scratch:  # a temporary file that deletes itself
            scratch.execute("CREATE TABLE rows (task TEXT, time REAL, row BLOB)")
            scratch.execute("CREATE TABLE ordered (task TEXT, row BLOB)")
            scratch.executemany("INSERT INTO rows VALUES (?, ?, ?)", listed())
            if times:
                scratch.execute("UPDATE rows SET time = ? WHERE time IS NULL", times[:1])
            # In a file that has its newest rows first, so do rows of the same time.
            scratch.execute(_IN_ORDER, [-1 if times and times[0] > times[-1] else 1])
            if is_named:
                tasks = groupby(scratch.execute(_BY_TASK), key=itemgetter(0))
                yield ([_restored(row) for _, row in found] for _, found in tasks)
            else:
                yield ([_numbered(_restored(row), n)] for n, row in scratch.execute(_BY_ROW))
    except sqlite3.OperationalError as error:
        raise SageError(
            f"cannot sort the rows in the folder for temporary files: {error}"
        ) from None


def _restored(row: bytes) -> Row:
    return Row._make(marshal.loads(row))


def _numbered(row: Row, number: int) -> Row:
    return row._replace(task_id=f"row-{row.task_id}-{number}")
