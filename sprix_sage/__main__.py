"""Read a journal: explain a task, replay decisions, or report on the fleet."""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from .audit.decisions import plan_of
from .audit.journal import Journal, tables_of
from .audit.page import as_page
from .audit.replay import replay, same_figures, same_plan
from .audit.report import report, report_lines
from .audit.store import JournalError
from .audit.timeline import Timeline
from .model.errors import InputError, SageError
from .model.settings import RouterWeights
from .model.text import printable

_OK, _NOT_REPRODUCED, _MISTAKE = 0, 1, 2  # as for diff
_EXIT_CODES = "Exit codes: 0 done, 1 a decision was not reproduced, 2 a mistake or a failure."
_TASKS_SUGGESTED = 5  # enough to show what an id looks like, on one line
_WEIGHTS = [name for name in RouterWeights().to_dict() if name != "monetary"]


class _Answer(NamedTuple):
    data: dict[str, Any]
    lines: Iterable[str]
    code: int = _OK


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # ids come in every script
    try:
        with _opened(options.journal) as journal:
            answer: _Answer = options.command(journal, options)
        print(json.dumps(answer.data, indent=2) if options.json else "\n".join(answer.lines))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SageError, OSError) as error:
        print(printable(f"sprix-sage: {error}"), file=sys.stderr)
        return _MISTAKE
    return answer.code


def _explain(journal: Journal, options: argparse.Namespace) -> _Answer:
    timeline = Timeline(options.task_id, journal.records(options.task_id))
    if not timeline.entries:
        latest = ", ".join(tables_of(journal).records.latest_tasks()[:_TASKS_SUGGESTED])
        hint = latest and f"; its latest are {latest}"
        raise InputError(f"the journal has no record of the task {options.task_id!r}{hint}")
    if page := options.html:
        if page.exists() and os.path.exists(options.journal) and page.samefile(options.journal):
            raise InputError(f"--html {str(page)!r} would overwrite the journal")
        page.write_bytes(as_page(timeline).encode())
    entries = [asdict(e) for e in timeline.entries if not (options.brief and e.is_routine)]
    return _Answer({"task_id": options.task_id, "entries": entries}, timeline.lines(options.brief))


def _replay(journal: Journal, options: argparse.Namespace) -> _Answer:
    changes, replayed, differences, lines = dict(options.weight), 0, [], []
    for entry in tables_of(journal).records.scan(options.task):
        if not (trace := entry.trace()):
            continue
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
    code = _NOT_REPRODUCED if differences and not changes else _OK
    return _Answer({"decisions": replayed, "differences": differences}, lines, code)


def _report(journal: Journal, options: argparse.Namespace) -> _Answer:
    found = report(journal)
    return _Answer(found, report_lines(found))


@contextmanager
def _opened(where: str) -> Iterator[Journal]:
    with ExitStack() as stack:
        store = where
        if where.startswith(("postgresql://", "postgres://")):
            store = stack.enter_context(_connect(where))
        yield stack.enter_context(Journal(store, create=False))


def _connect(url: str) -> Any:
    try:
        psycopg = import_module("psycopg")
    except ImportError:
        raise JournalError('a PostgreSQL URL needs: pip install "psycopg[binary]"') from None
    try:
        return psycopg.connect(url)
    except psycopg.ProgrammingError:  # its message would quote the URL, password and all
        raise InputError("the PostgreSQL URL is malformed") from None
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise JournalError(f"cannot reach the journal: {cause}") from None


def _weight(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    if name not in _WEIGHTS:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(_WEIGHTS)}")
    try:
        return name, getattr(RouterWeights.from_dict({name: float(number)}), name)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{name} needs a number from 0, not {number!r}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sprix-sage", description=__doc__, epilog=_EXIT_CODES)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: object, purpose: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_CODES)
        own.add_argument("journal", metavar="JOURNAL", help="a SQLite file or a postgresql:// URL")
        own.add_argument("--json", action="store_true", help="print JSON")
        own.set_defaults(command=function)
        return own

    explain = command("explain", _explain, "a task's timeline, and the reasons for each decision")
    explain.add_argument("task_id", metavar="TASK_ID")
    explain.add_argument("--html", type=Path, metavar="FILE", help="also write it as a web page")
    explain.add_argument("--brief", action="store_true", help="leave out what changed nothing")
    again = command("replay", _replay, "reproduce every decision, or try other weights on them")
    again.add_argument("--task", metavar="TASK_ID", help="only this task's decisions")
    again.add_argument(
        "--weight",
        type=_weight,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"list the decisions that this would change; NAME is one of {', '.join(_WEIGHTS)}",
    )
    command("report", _report, "claims against trust, quotes against bills, and calibration")
    return parser


if __name__ == "__main__":
    sys.exit(main())
