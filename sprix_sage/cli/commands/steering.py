"""`sprix-sage approve`, `reject`, `answer`, `retry` and `cancel`: commands to one task's run."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ...journal.journal import Journal
from ...model.errors import InputError
from ...model.text import printable
from ...reports.progress import Meter
from ..by_option import add_by_option, given_by
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal

_WHAT_NEXT = "The run obeys within two seconds if it is being driven, or else when it is next run."


def _command(
    name: str,
    purpose: str,
    give: Callable[[Journal, Namespace, str | None], None],
    add_own_options: Callable[[ArgumentParser], object] = lambda parser: None,
) -> Subcommand:
    def add_options(parser: ArgumentParser) -> None:
        add_journal_options(parser)
        parser.add_argument("task_id", metavar="TASK_ID")
        add_own_options(parser)
        add_by_option(parser)

    def run(options: Namespace, meter: Meter) -> Printout:
        by = given_by(options)
        with open_journal(options) as journal:
            give(journal, options, by)
        said = f"Sent {name} to {options.task_id}{f', from {by}' if by else ''}."
        given = {"task_id": options.task_id, "command": name, "by": by}
        return Printout(given, [printable(said), _WHAT_NEXT])

    return Subcommand(name, purpose, add_options, run)


def _add_answer_options(parser: ArgumentParser) -> None:
    parser.add_argument("step", metavar="STEP")
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--data", action="store_true", help="send TEXT as JSON data")


def _answer(journal: Journal, options: Namespace, by: str | None) -> None:
    try:
        answer = json.loads(options.text) if options.data else options.text
    except (ValueError, RecursionError) as error:
        raise InputError(f"with --data, TEXT must be JSON: {error}") from None
    journal.answer(options.task_id, options.step, answer, by)


APPROVE = _command(
    "approve",
    "let the decision that a run holds for approval act",
    lambda journal, options, by: journal.approve(options.task_id, by),
)
REJECT = _command(
    "reject",
    "refuse the decision that a run holds for approval",
    lambda journal, options, by: journal.reject(options.task_id, by),
)
ANSWER = _command("answer", "answer an agent's question at a step", _answer, _add_answer_options)
RETRY = _command(
    "retry",
    "give a blocked run its attempts again",
    lambda journal, options, by: journal.retry(options.task_id, by),
)
CANCEL = _command(
    "cancel",
    "give a task up, and cancel what its agents are doing",
    lambda journal, options, by: journal.cancel(options.task_id, by, reason=options.reason),
    lambda parser: parser.add_argument("--reason", default="canceled", help="kept in its log"),
)
