"""`sprix-sage import`: learn past results into a journal, each row once."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress

from ...history.grouping import by_task
from ...history.importing import Importer
from ...history.results import Row
from ...journal.evidence import KeyTakenError
from ...journal.journal import tables_of
from ...model.errors import InputError
from ...reports.progress import Meter
from ..command import Printout, Subcommand
from ..file_options import add_file_options, results_file, unused_columns
from ..journal_options import add_journal_options, open_journal

_RESULTS_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_IMPORTS_AT_ONCE = 5  # of overlapping files; each time that one must begin again, another is done


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    add_file_options(parser)


def _run(options: Namespace, meter: Meter) -> Printout:
    if str(options.journal).lower().removesuffix(".gz").endswith(_RESULTS_SUFFIXES):
        raise InputError("the journal comes first, and then the results: import sage.db runs.csv")
    for _ in range(_IMPORTS_AT_ONCE - 1):
        with suppress(KeyTakenError):  # so read again, to see what is still new
            return _import(options, meter)
    return _import(options, meter)


def _import(options: Namespace, meter: Meter) -> Printout:
    file, rows, empty = results_file(options, needs_skill=True), 0, 0
    times: set[float | None] = set()  # up to two

    def counted() -> Iterator[Row]:
        nonlocal rows, empty
        for row in meter.watch("Rows read", file):
            rows, empty = rows + 1, empty + (not row.has_figures)
            if len(times) < 2:
                times.add(row.timestamp)
            yield row

    # In this order, a bad file does not even create the journal.
    with by_task(counted()) as tasks, open_journal(options, create=True) as journal:
        tables = tables_of(journal)
        importer = Importer(tables, file.naming)
        bundles = importer.bundles(meter.watch("Tasks learned", tasks))
        tables.evidence.add_all(bundles, lambda done: meter.show("Rows stored", done))
    new = importer.new
    known, already_run = rows - empty - new, importer.already_run
    by = "task, skill and agent" if "task_id" in file.columns else "cells, as they have no task_id"
    rest = {
        f"Imported before, by their {by}": known - already_run,
        "Already learned from the journal's own tasks": already_run,
        "With no score, cost or time": empty,
    }
    lines = [f"Imported {new:,} of {rows:,} rows."]
    lines += (f"{why}: {count:,}" for why, count in rest.items() if count)
    if "timestamp" in file.columns and len(times) == 1 < rows:
        lines.append("All rows have one timestamp, so the first in the file counts as the oldest.")
    lines += unused_columns(file, ("task_id", "score", "cost", "timestamp"), is_stored=True)
    found = {"rows": rows, "imported": new, "known": known, "empty": empty}
    return Printout(found | {"ignored_columns": file.ignored}, lines)


COMMAND = Subcommand(
    "import", "learn past results into a journal, each row once", _add_options, _run
)
