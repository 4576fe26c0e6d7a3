"""The options that write a page or a chart."""

import os
from argparse import ArgumentParser
from pathlib import Path

from ..model.errors import InputError


def add_html_option(parser: ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a web page")


def check_output(output: Path | None, source: str | Path, what: str) -> None:
    if output and output.exists() and os.path.exists(source) and output.samefile(source):
        raise InputError(f"writing {str(output)!r} would overwrite {what}")
