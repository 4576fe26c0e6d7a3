"""What every command is made of."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..model.value import Json
from ..reports.progress import Meter

OK, NOT_REPRODUCED, MISTAKE = 0, 1, 2  # exit codes, as for diff


class Printout(NamedTuple):
    data: Json  # printed with --json
    lines: Iterable[str]  # printed without it
    code: int = OK


class Subcommand(NamedTuple):
    """`main` adds `--json` to its options, and turns a `SageError` from `run` into exit code 2."""

    name: str
    purpose: str  # one line, for --help
    add_options: Callable[[ArgumentParser], None]
    run: Callable[[Namespace, Meter], Printout]
