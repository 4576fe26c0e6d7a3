"""`sprix-sage erase` and `prune`: remove some tasks, or all that is old."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ...journal.journal import Journal
from ...journal.rows import now_ms
from ...model.errors import InputError
from ...reports.figures import counted, moment
from ...reports.progress import Meter
from ..by_option import add_by_option, given_by
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal
from ..times import past_time

_WHAT_STAYS = "What was learned and what pools have spent stay."


def _add_erase_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    parser.add_argument("task_id", metavar="TASK_ID", nargs="?")
    parser.add_argument(
        "--label",
        type=_label,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="erase every task with this label; if it is repeated, with all of them",
    )
    add_by_option(parser)


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"must be NAME=VALUE, such as tenant=acme, not {text!r}")
    return name, value


def _erase(options: Namespace, meter: Meter) -> Printout:
    labels, by = dict(options.label), given_by(options)
    if len(labels) < len(set(options.label)):
        raise InputError("a task has one value for each label, so erase one value at a time")
    with open_journal(options) as journal:
        tasks = journal.erase(options.task_id, labels or None)
        _note(journal, "erased", tasks, by)
    return Printout({"tasks": tasks, "by": by}, [f"Erased {counted(tasks, 'task')}. {_WHAT_STAYS}"])


def _add_prune_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    when = "such as 30d for thirty days ago, or 2026-05-01"
    parser.add_argument("--before", type=past_time, required=True, metavar="WHEN", help=when)
    add_by_option(parser)


def _prune(options: Namespace, meter: Meter) -> Printout:
    by = given_by(options)
    with open_journal(options) as journal:
        rows = journal.prune(options.before)
        _note(journal, "pruned", rows, by)
    said = f"Records and saved runs pruned, from before {moment(options.before)} UTC: {rows:,}."
    return Printout({"pruned": rows, "before_ms": options.before, "by": by}, [said, _WHAT_STAYS])


def _note(journal: Journal, kind: str, count: int, by: str | None) -> None:
    """Who removed how much. It must not say what."""
    if count:
        journal.append({"kind": kind, "count": count, "by": by, "asked_ms": now_ms()})


ERASE = Subcommand("erase", "remove a task, or a customer's tasks", _add_erase_options, _erase)
PRUNE = Subcommand("prune", "remove old records and runs", _add_prune_options, _prune)
