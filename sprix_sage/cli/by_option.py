"""The option that names who gives a command."""

import getpass
from argparse import ArgumentParser, Namespace


def add_by_option(parser: ArgumentParser) -> None:
    parser.add_argument("--by", metavar="NAME", help="who is doing this (default: your user name)")


def given_by(options: Namespace) -> str | None:
    try:
        return getpass.getuser() if options.by is None else str(options.by)
    except (ImportError, KeyError, OSError):  # a container's user may have no name
        return None
