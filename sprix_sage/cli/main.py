"""Try routing on past results, teach a journal from them, and see what routing did and saved."""

import argparse
import csv
import io
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import NoReturn

from .. import __version__
from ..history.header import COLUMNS
from ..history.numbers import DECIMAL_MARKS, LARGEST_AMOUNT, tidy
from ..journal.database import PASSWORD
from ..journal.store import JournalWarning
from ..model.errors import SageError
from ..model.settings import RouterWeights
from ..model.text import printable
from ..reports.progress import Meter
from . import commands

_EXIT_CODES = "Exit codes: 0 done, 1 a decision was not reproduced, 2 a mistake or a failure."
_INTERRUPTED = 130  # as a shell reports Ctrl-C
_WEIGHTS = [name for name in RouterWeights().to_dict() if name != "monetary"]
_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}


def main(arguments: Sequence[str] | None = None) -> int:
    has_password = any(map(PASSWORD.search, sys.argv[1:] if arguments is None else arguments))
    options, meter = _parser().parse_args(arguments), Meter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # ids come in every script

    def complain(message: object, *where: object, **more: object) -> None:
        meter.clear()
        shown = _up_to_a_password(str(message)) if has_password else message
        print(printable(f"sprix-sage: {shown}"), file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", JournalWarning)
            warnings.showwarning = complain
            answer: commands.Answer = options.command(options, meter)
        meter.clear()
        print(json.dumps(answer.data, indent=2) if options.json else "\n".join(answer.lines))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SageError, OSError) as error:
        complain(error)
        return commands.MISTAKE
    except KeyboardInterrupt:
        complain("interrupted")
        return _INTERRUPTED
    return answer.code


def _up_to_a_password(message: str) -> str:
    """A connection string may be given in the wrong place, or unquoted. Its end is unknown."""
    found = PASSWORD.search(message)
    return f"{message[: found.start()]}[withheld]" if found else message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(_up_to_a_password(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("sprix-sage", description=__doc__, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: object, purpose: str) -> argparse.ArgumentParser:
        own = choices.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_CODES)
        if name != "backtest":
            where = "a SQLite file, or a PostgreSQL URL or connection string"
            own.add_argument("journal", metavar="JOURNAL", help=where)
            own.add_argument("--schema", metavar="NAME", help="the journal's, in PostgreSQL")
        if name in ("backtest", "import"):
            _add_reading(own)
        if name in ("report", "explain"):
            own.add_argument("--html", type=Path, metavar="FILE", help="also write a web page")
        own.add_argument("--json", action="store_true", help="print JSON")
        own.set_defaults(command=function)
        return own

    own = command("backtest", commands.run_backtest, "what routing would have earned on results")
    worth = "what a solved task is worth (default: about ten tries by the most successful agent)"
    own.add_argument("--value", type=_value, metavar="V", help=worth)
    most = f"the most at one task (default: {commands.USUAL_TRIES}, or the longest rule)"
    own.add_argument("--tries", type=_tries, metavar="N", help=most)
    rule = "a list of your own to compare with, tried in order; may be repeated"
    own.add_argument("--rule", type=_rule, action="append", default=[], metavar="A,B", help=rule)
    own.add_argument("--chart", type=Path, metavar="FILE", help="draw solved against spend, as SVG")

    command("import", commands.run_import, "teach a journal from past results, each row once")

    own = command("report", commands.run_report, "success, spend, savings, trust and calibration")
    own.add_argument("--since", type=_since, metavar="WHEN", help="such as 12h, 7d or 2026-05-01")
    own.add_argument("--by", metavar="LABEL", help="group by one of the tasks' labels, or by agent")
    own.add_argument("--baseline", metavar="AGENT", help="compare with using only this agent")

    own = command("explain", commands.run_explain, "a task's timeline, and each decision's reasons")
    own.add_argument("task_id", metavar="TASK_ID")
    own.add_argument("--brief", action="store_true", help="leave out what changed nothing")

    own = command("replay", commands.run_replay, "reproduce every decision, or try other weights")
    own.add_argument("--task", metavar="TASK_ID", help="only this task's decisions")
    own.add_argument(
        "--weight",
        type=_weight,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"list the decisions that this would change; NAME is one of {', '.join(_WEIGHTS)}",
    )

    command("repair", commands.run_repair, "set damaged rows aside, so that workers can go on")
    return parser


def _add_reading(command: argparse.ArgumentParser) -> None:
    what = "a CSV file, with a row for each try by an agent at a task"
    command.add_argument("results", type=Path, metavar="RESULTS", help=what)
    add = command.add_argument_group("how to read the file").add_argument
    add(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="NAME=HEADING",
        help=f"read this heading as NAME, one of {', '.join(COLUMNS)}; may be repeated",
    )
    add("--skill", type=_skill, metavar="NAME", help="the skill of every row")
    add("--out-of", type=_value, default=1.0, metavar="N", help="the top score (default: 1)")
    encoding = "such as cp1252 or utf-16 (default: utf-8)"
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help=encoding)
    mark = "the decimal mark, . or , if the file does not show it"
    add("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help=mark)


def _column(text: str) -> tuple[str, str]:
    name, equals, heading = map(str.strip, text.partition("="))
    if not equals or name not in COLUMNS:
        wanted = f"NAME=HEADING, such as agent_id=model, where NAME is one of {', '.join(COLUMNS)}"
        raise argparse.ArgumentTypeError(f"must be {wanted}; not {text!r}")
    return name, heading


def _skill(text: str) -> str:
    if not tidy(text):
        raise argparse.ArgumentTypeError("must be a name")
    return tidy(text)


def _encoding(text: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), text).encoding
    except (LookupError, ValueError):
        wanted = "a text encoding, such as cp1252 or utf-16"
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}") from None


def _tries(text: str) -> int:
    with suppress(ValueError):
        if int(text) >= 1:
            return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number from 1, not {text!r}")


def _rule(text: str) -> tuple[str, list[str]]:
    """As a row of CSV, so that an id with a comma can be quoted."""
    with suppress(csv.Error):
        agents = [tidy(name) for name in next(csv.reader([text], skipinitialspace=True))]
        if agents and all(agents) and len(set(agents)) == len(agents):
            return text, agents
    wanted = "agents in order, each once, such as cheap,premium"
    raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")


def _value(text: str) -> float:
    with suppress(ValueError):
        if 1 / LARGEST_AMOUNT <= float(text) <= LARGEST_AMOUNT:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be an amount above 0, such as 2.5, not {text!r}")


def _since(text: str) -> float:
    """In epoch milliseconds. `m` is no unit, since it could be minutes or months."""
    if ago := re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(_SECONDS)})", text):
        return 1000 * max(time.time() - float(ago[1]) * _SECONDS[ago[2]], 0)
    with suppress(ValueError):
        then = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return 1000 * max(then.replace(tzinfo=then.tzinfo or timezone.utc).timestamp(), 0)
    wanted = "a time ago, such as 30min, 12h, 7d or 2w, or a date such as 2026-05-01"
    raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")


def _weight(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    if name not in _WEIGHTS:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(_WEIGHTS)}")
    try:
        return name, getattr(RouterWeights.from_dict({name: float(number)}), name)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{name} needs a number from 0, not {number!r}") from None
