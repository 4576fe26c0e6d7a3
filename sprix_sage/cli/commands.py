"""What each command of `sprix-sage` does."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..history.backtest import backtest
from ..history.grouping import by_task
from ..history.importing import Teaching
from ..history.overlap import overlap_of
from ..history.results import Row
from ..history.spreadsheet import Layout, Spreadsheet
from ..journal.database import is_for_another_driver, is_for_postgres
from ..journal.evidence import KeyTakenError
from ..journal.journal import Journal, tables_of
from ..journal.repair import repair
from ..journal.replay import replay, same_figures, same_plan
from ..journal.store import JournalError
from ..model.errors import InputError
from ..model.text import printable, some
from ..reports.decisions import plan_of
from ..reports.findings import backtest_lines, chart_of, is_priced
from ..reports.pages.fleet import fleet_page
from ..reports.pages.task import task_page
from ..reports.progress import Meter
from ..reports.report import report
from ..reports.summary import report_lines
from ..reports.timeline import Timeline

OK, NOT_REPRODUCED, MISTAKE = 0, 1, 2  # as for diff
USUAL_TRIES = 2  # a first agent and a fallback, as most teams run
_IMPORTS_AT_ONCE = 5  # of overlapping files; each time that one must begin again, another is done
_TASKS_SUGGESTED = 5  # enough to show what an id looks like, on one line


class Answer(NamedTuple):
    data: dict[str, Any]
    lines: Iterable[str]
    code: int = OK


def run_backtest(options: Namespace, meter: Meter) -> Answer:
    _check_output(options.chart, options.results, "the results")
    lists, sheet, has_costs = dict(options.rule), _sheet(options), False
    longest = max(map(len, lists.values()), default=0)
    tries = options.tries or max(longest, USUAL_TRIES)
    if longest > tries:
        raise InputError(f"a --rule names {longest} agents, so it needs --tries {longest}")

    def rows() -> Iterator[Row]:
        nonlocal has_costs
        for row in meter.watch("Rows read", sheet):
            has_costs = has_costs or row.cost is not None
            yield row

    with by_task(rows()) as tasks:
        overlap = overlap_of(meter.watch("Tasks sorted", tasks), has_costs)
    found = backtest(overlap, options.value, tries, lists, meter.watch)
    lines = [*backtest_lines(found), *_unused(sheet, ("task_id", "score", "cost"))]
    can_draw = found["replayed"] and is_priced(found)
    if can_draw and options.chart:
        options.chart.write_bytes(chart_of(found).draw().encode())
    elif can_draw:
        lines.append("--chart FILE.svg draws solved against spend.")
    elif options.chart:
        lines.append("No chart was drawn.")
    return Answer(found | {"ignored_columns": sheet.ignored}, lines)


def run_import(options: Namespace, meter: Meter) -> Answer:
    if str(options.journal).lower().endswith((".csv", ".csv.gz", ".tsv")):
        raise InputError("the journal comes first, and then the results: import sage.db runs.csv")
    for _ in range(_IMPORTS_AT_ONCE - 1):
        with suppress(KeyTakenError):  # so read again, to see what is still new
            return _import(options, meter)
    return _import(options, meter)


def _import(options: Namespace, meter: Meter) -> Answer:
    sheet, rows, empty = _sheet(options, needs_skill=True), 0, 0
    times: set[float | None] = set()  # up to two

    def counted() -> Iterator[Row]:
        nonlocal rows, empty
        for row in meter.watch("Rows read", sheet):
            rows, empty = rows + 1, empty + (not row.has_figures)
            if len(times) < 2:
                times.add(row.timestamp)
            yield row

    # In this order, a bad file does not even create the journal.
    with by_task(counted()) as tasks, _opened(options, create=True) as journal:
        tables = tables_of(journal)
        teaching = Teaching(tables, sheet.naming)
        bundles = teaching.bundles(meter.watch("Tasks learned", tasks))
        tables.evidence.add_all(bundles, lambda done: meter.show("Rows stored", done))
    new = teaching.new
    known, already_run = rows - empty - new, teaching.already_run
    by = "task, skill and agent" if "task_id" in sheet.columns else "cells, as they have no task_id"
    rest = {
        f"Imported before, by their {by}": known - already_run,
        "Already learned from the journal's own tasks": already_run,
        "With no score, cost or time": empty,
    }
    lines = [f"Imported {new:,} of {rows:,} rows."]
    lines += (f"{why}: {count:,}" for why, count in rest.items() if count)
    if "timestamp" in sheet.columns and len(times) == 1 < rows:
        lines.append("All rows have one timestamp, so the first in the file counts as the oldest.")
    lines += _unused(sheet, ("task_id", "score", "cost", "timestamp"), is_stored=True)
    found = {"rows": rows, "imported": new, "known": known, "empty": empty}
    return Answer(found | {"ignored_columns": sheet.ignored}, lines)


def run_report(options: Namespace, meter: Meter) -> Answer:
    _check_output(options.html, options.journal, "the journal")
    with _opened(options) as journal:
        found = report(
            journal, options.since, options.by, options.baseline, meter, bool(options.html)
        )
    if options.html:
        options.html.write_bytes(fleet_page(found).encode())
    return Answer(found, report_lines(found))


def run_explain(options: Namespace, meter: Meter) -> Answer:
    _check_output(options.html, options.journal, "the journal")
    with _opened(options) as journal:
        records = tables_of(journal).records
        timeline = Timeline(options.task_id, list(records.scan(options.task_id)))
        if not timeline.events:
            latest = ", ".join(records.latest_tasks()[:_TASKS_SUGGESTED])
            hint = latest and f"; its latest are {latest}"
            raise InputError(f"the journal has no record of the task {options.task_id!r}{hint}")
    if options.html:
        options.html.write_bytes(task_page(timeline).encode())
    events = [asdict(e) for e in timeline.events if not (options.brief and e.is_routine)]
    return Answer({"task_id": options.task_id, "entries": events}, timeline.lines(options.brief))


def run_replay(options: Namespace, meter: Meter) -> Answer:
    changes, replayed, differences, lines = dict(options.weight), 0, [], []
    with _opened(options) as journal:
        traces = (entry.trace() for entry in tables_of(journal).records.scan(options.task))
        for trace in meter.watch("Decisions replayed", filter(None, traces)):
            replayed += 1
            was, now = trace.selected, replay(trace, replace(trace.settings.weights, **changes))
            if not (same_plan(was, now) and (changes or same_figures(was, now))):
                differences.append({"recorded": was.to_dict(), "replayed": now.to_dict()})
                change = "other figures" if same_plan(was, now) else plan_of(now)
                when = f"{was.task_id} at {trace.state.elapsed_ms:,.0f} ms"
                lines.append(printable(f"{when}: {plan_of(was)} -> {change}"))
    if not replayed:
        about = "" if options.task is None else f" for the task {options.task!r}"
        raise InputError(f"the journal holds no trace{about}; a JournaledRouter records them")
    if changes:
        lines.append(f"{len(differences):,} of {replayed:,} decisions would differ.")
    else:
        lines.append(f"{replayed - len(differences):,} of {replayed:,} decisions were reproduced.")
    code = NOT_REPRODUCED if differences and not changes else OK
    return Answer({"decisions": replayed, "differences": differences}, lines, code)


def run_repair(options: Namespace, meter: Meter) -> Answer:
    with _opened(options) as journal:
        done = repair(journal)
    return Answer(done._asdict(), done.lines())


def _sheet(options: Namespace, needs_skill: bool = False) -> Spreadsheet:
    columns = dict(options.column)
    if len(columns) < len(set(options.column)):
        raise InputError("--column gives two headings for one column")
    if options.skill and columns.get("skill"):
        raise InputError("give --skill or --column skill=HEADING, and not both")
    layout = Layout(columns, options.skill, options.out_of, options.encoding, options.decimal)
    return Spreadsheet(options.results, layout, needs_skill)


def _unused(sheet: Spreadsheet, wanted: Iterable[str], is_stored: bool = False) -> Iterator[str]:
    """A column that was meant to be read may be among those that were not."""
    if sheet.ignored:
        yield printable(f"Columns ignored: {some(sheet.ignored)}.")
        if lacking := [column for column in wanted if column not in sheet.columns]:
            example = f"--column {lacking[0]}=HEADING"
            yield f"No column was read as {' or '.join(lacking)}. If one is, say so: {example}"
            is_named_by_figures = "task_id" in lacking and "timestamp" not in lacking
            late = [c for c in lacking if is_named_by_figures or c in ("task_id", "timestamp")]
            if is_stored and late:
                yield f"For {' or '.join(late)}, use a new journal: this one has learned without."


def _check_output(output: Path | None, source: str | Path, what: str) -> None:
    if output and output.exists() and os.path.exists(source) and output.samefile(source):
        raise InputError(f"writing {str(output)!r} would overwrite {what}")


@contextmanager
def _opened(options: Namespace, create: bool = False) -> Iterator[Journal]:
    with ExitStack() as stack:
        store = where = options.journal
        if is_for_postgres(where):
            store = stack.enter_context(_connect(where))
        elif is_for_another_driver(where):
            raise InputError("JOURNAL must be a SQLite file, or a URL that begins postgresql://")
        yield stack.enter_context(Journal(store, create=create, schema=options.schema))


def _connect(url: str) -> Any:
    try:
        psycopg = import_module("psycopg")
    except ImportError:
        raise JournalError('PostgreSQL needs: pip install "psycopg[binary]"') from None
    try:
        return psycopg.connect(url)
    except psycopg.ProgrammingError:  # its message would quote the URL, password and all
        form = "URL" if url.startswith("postgres") else "connection string"
        raise InputError(f"the PostgreSQL {form} is malformed") from None
    except psycopg.Error as error:
        # Badly quoted, a password becomes a part of the host's name, which the message gives.
        cause = re.sub(r"(?i)password\s*=.*|[^\s'\"]*@", "...", str(error).partition("\n")[0])
        raise JournalError(f"cannot reach the journal: {cause}") from None
