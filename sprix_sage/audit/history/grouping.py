"""Brings each task's rows together, on disk, so that a file of any length fits in memory."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby

from ...model.errors import SageError
from .results import Row

# A task takes the place of its first row, since the router reads a history as oldest first.
_BY_TASK = """
    SELECT MIN(rowid) OVER (PARTITION BY task) AS place, row FROM rows ORDER BY place, rowid"""


@contextmanager
def by_task(rows: Iterable[Row]) -> Iterator[Iterator[list[Row]]]:
    """Every row has been read, and so checked, before the block is entered."""
    try:
        with closing(sqlite3.connect("")) as scratch:  # a temporary file that deletes itself
            scratch.execute("CREATE TABLE rows (task TEXT, row TEXT)")
            listed = ((f"{row.skill}\n{row.task_id}", json.dumps(row)) for row in rows)
            scratch.executemany("INSERT INTO rows VALUES (?, ?)", listed)
            tasks = groupby(scratch.execute(_BY_TASK), key=lambda found: found[0])
            yield ([_restored(text) for _, text in found] for _, found in tasks)
    except sqlite3.OperationalError as error:
        raise SageError(
            f"cannot sort the rows in the folder for temporary files: {error}"
        ) from None


def _restored(text: str) -> Row:
    row = Row(*json.loads(text))
    return row._replace(tags=tuple(row.tags))
