"""The options that name a journal, and opening it."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from ..journal.database import is_for_another_driver, is_for_postgres
from ..journal.journal import Journal
from ..journal.store import JournalError
from ..model.errors import InputError


def add_journal_options(parser: ArgumentParser) -> None:
    where = "a SQLite file, or a PostgreSQL URL or connection string"
    parser.add_argument("journal", metavar="JOURNAL", help=where)
    parser.add_argument("--schema", metavar="NAME", help="the journal's schema, in PostgreSQL")


@contextmanager
def open_journal(options: Namespace, create: bool = False) -> Iterator[Journal]:
    with ExitStack() as stack:
        store = where = options.journal
        if is_for_postgres(where):
            store = stack.enter_context(_connect(where))
        elif is_for_another_driver(where):
            raise InputError("JOURNAL must be a SQLite file, or a URL that begins postgresql://")
        yield stack.enter_context(Journal(store, create=create, schema=options.schema))


def _connect(url: str) -> Any:
    try:
        psycopg = import_module("psycopg")
    except ImportError:
        raise JournalError('PostgreSQL needs: pip install "psycopg[binary]"') from None
    try:
        return psycopg.connect(url)
    except psycopg.ProgrammingError:  # its message would quote the URL, password and all
        form = "URL" if url.startswith("postgres") else "connection string"
        raise InputError(f"the PostgreSQL {form} is malformed") from None
    except psycopg.Error as error:
        # Badly quoted, a password becomes a part of the host's name, which the message gives.
        cause = re.sub(r"(?i)password\s*=.*|[^\s'\"]*@", "...", str(error).partition("\n")[0])
        raise JournalError(f"cannot reach the journal: {cause}") from None
