"""Try routing on past results, teach a journal from them, and see what routing did and saved."""

import argparse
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

from . import __version__
from .audit import commands
from .audit.history.numbers import DECIMAL_MARKS
from .audit.history.spreadsheet import OPTIONAL, REQUIRED
from .audit.progress import Meter
from .audit.store import JournalWarning
from .model.errors import SageError
from .model.settings import RouterWeights
from .model.text import printable

_EXIT_CODES = "Exit codes: 0 done, 1 a decision was not reproduced, 2 a mistake or a failure."
_INTERRUPTED = 130  # as a shell reports Ctrl-C
_WEIGHTS = [name for name in RouterWeights().to_dict() if name != "monetary"]
_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}
# As for a cost in a file of results.
_LARGEST_VALUE = 1e12


def main(arguments: Sequence[str] | None = None) -> int:
    options, meter = _parser().parse_args(arguments), Meter()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # ids come in every script

    def complain(message: object, *where: object, **more: object) -> None:
        meter.clear()
        print(printable(f"sprix-sage: {message}"), file=sys.stderr)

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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sprix-sage", description=__doc__, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: object, purpose: str) -> argparse.ArgumentParser:
        own = choices.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_CODES)
        if name != "backtest":
            where = "a SQLite file or a postgresql:// URL"
            own.add_argument("journal", metavar="JOURNAL", help=where)
        if name in ("backtest", "import"):
            columns = f"a CSV file of {', '.join(REQUIRED)}, and any of {', '.join(OPTIONAL)}"
            own.add_argument("results", type=Path, metavar="RESULTS", help=columns)
            mark = "the decimal mark, . or , if the file does not show it"
            own.add_argument("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help=mark)
        if name in ("report", "explain"):
            own.add_argument("--html", type=Path, metavar="FILE", help="also write a web page")
        own.add_argument("--json", action="store_true", help="print JSON")
        own.set_defaults(command=function)
        return own

    own = command("backtest", commands.run_backtest, "what routing would have earned on results")
    worth = "what a solved task is worth (default: about ten tries by the most successful agent)"
    own.add_argument("--value", type=_value, metavar="V", help=worth)
    own.add_argument("--tries", type=int, choices=(1, 2), default=2, help="at a task (default: 2)")
    own.add_argument("--chart", type=Path, metavar="FILE", help="draw solved against spend, as SVG")

    command("import", commands.run_import, "teach a journal from past results, each row once")

    own = command("report", commands.run_report, "success, spend, savings, trust and calibration")
    own.add_argument("--since", type=_since, metavar="WHEN", help="such as 12h, 7d or 2026-05-01")
    own.add_argument("--by", metavar="LABEL", help="group tasks by one of their labels")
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


def _value(text: str) -> float:
    with suppress(ValueError):
        if 1 / _LARGEST_VALUE <= float(text) <= _LARGEST_VALUE:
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


if __name__ == "__main__":
    sys.exit(main())
