"""`sprix-sage explain`: a task's outcome, and each decision's reasons."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ...journal.attempt_rows import attempts_of
from ...journal.journal import tables_of
from ...model.errors import InputError
from ...model.text import columns, printable
from ...reports.overview import overview_of
from ...reports.pages.task import task_page
from ...reports.progress import Meter
from ...reports.timeline import Timeline
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal
from ..page_options import add_html_option, check_output

_TASKS_SUGGESTED = 5  # enough to show what an id looks like, on one line


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    add_html_option(parser)
    parser.add_argument("task_id", metavar="TASK_ID")
    parser.add_argument("--brief", action="store_true", help="leave out what changed nothing")


def _run(options: Namespace, meter: Meter) -> Printout:
    check_output(options.html, options.journal, "the journal")
    with open_journal(options) as journal:
        records = tables_of(journal).records
        entries = list(records.scan(options.task_id))
        timeline = Timeline(options.task_id, entries)
        timeline.add_commands(tables_of(journal).inbox.of_task(options.task_id))
        if not timeline.events:
            latest = ", ".join(records.latest_tasks()[:_TASKS_SUGGESTED])
            hint = latest and f"; its latest are {latest}"
            raise InputError(f"the journal has no record of the task {options.task_id!r}{hint}")
        rows = attempts_of(tables_of(journal).database, options.task_id)
    overview = overview_of(timeline, entries, rows)
    if options.html:
        options.html.write_bytes(task_page(timeline, overview).encode())
    events = [asdict(e) for e in timeline.events if not (options.brief and e.is_routine)]
    found = {"task_id": options.task_id, **overview._asdict(), "entries": events}
    opening = (f"  {line}" for line in columns(list(overview.sentences().items())))
    return Printout(
        found, [printable(timeline.title), *opening, "", *timeline.lines(options.brief)]
    )


COMMAND = Subcommand("explain", "a task's outcome, and each decision's reasons", _add_options, _run)
