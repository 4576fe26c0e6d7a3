"""Try routing on past results, see what it did and saved, and look after a running journal."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..journal.database import PASSWORD
from ..journal.store import JournalWarning
from ..model.errors import SageError
from ..model.text import printable
from ..reports.progress import Meter
from .command import MISTAKE, Printout
from .commands import (
    backtest,
    explain,
    importing,
    removal,
    repair,
    replay,
    report,
    status,
    steering,
    switch,
)

# In the order of --help.
_COMMANDS = (
    backtest.COMMAND,
    importing.COMMAND,
    report.COMMAND,
    explain.COMMAND,
    replay.COMMAND,
    status.COMMAND,
    switch.DISABLE,
    switch.ENABLE,
    steering.APPROVE,
    steering.REJECT,
    steering.ANSWER,
    steering.RETRY,
    steering.CANCEL,
    removal.ERASE,
    removal.PRUNE,
    repair.COMMAND,
)
_EXIT_CODES = "Exit codes: 0 done, 1 a decision was not reproduced, 2 a mistake or a failure."
_INTERRUPTED = 130  # as a shell reports Ctrl-C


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
            printout: Printout = options.run(options, meter)
        meter.clear()
        print(json.dumps(printout.data, indent=2) if options.json else "\n".join(printout.lines))
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (SageError, OSError) as error:
        complain(error)
        return MISTAKE
    except KeyboardInterrupt:
        complain("interrupted")
        return _INTERRUPTED
    return printout.code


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
    for command in _COMMANDS:
        own = choices.add_parser(
            command.name, help=command.purpose, description=command.purpose, epilog=_EXIT_CODES
        )
        command.add_options(own)
        own.add_argument("--json", action="store_true", help="print JSON")
        own.set_defaults(run=command.run)
    return parser
