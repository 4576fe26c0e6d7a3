"""Each run's inbox: commands and verdicts that any process may add, and that the run applies once.

Rows are numbered within their run, which remembers the last that it has applied.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..running.changes import RunName
from ..running.commands import Command, CommandKind
from .attempts import HAS_NO_VERDICT, OF_RUN, SET_VERDICT, number_of, run_values
from .database import Database
from .rows import checked, dump, load, task_column, unless_damaged
from .schema import ATTEMPTS
from .store import Statement

# A driver asks twice a second. After this long with no question, nobody needs the answer.
_WATCHED_FOR_S = 2.0

# Numbers follow the clock, so that they go on rising after the earlier rows have been pruned.
_NEXT = f"""
    SELECT CASE WHEN MAX(number) >= :now THEN MAX(number) + 1 ELSE :now END
    FROM sprix_inbox WHERE {OF_RUN}"""
_ADD = f"""
    INSERT INTO sprix_inbox (task, run_id, number, is_open, written_ms, body)
    SELECT :task, :run_id, ({_NEXT}), :is_open, :now, :command
    WHERE :allowed"""
_CLOSE = f"UPDATE sprix_inbox SET is_open = 0 WHERE {OF_RUN} AND number <= :cursor AND :allowed"
_READ = f"SELECT number, body FROM sprix_inbox WHERE {OF_RUN} AND {{}} ORDER BY number"
_AFTER, _OPEN = _READ.format("number > :cursor"), _READ.format("is_open = 1")


def adding(run: RunName, command: Command) -> Statement:
    return _ADD, run_values(run) | {"is_open": 1, "command": dump(command.to_dict())}


def closing(run: Mapping[str, object], cursor: int) -> Statement:
    return _CLOSE, {**run, "cursor": cursor}


def verdict_values(
    run: RunName, attempt_id: str, score: float, is_audit: bool
) -> dict[str, object]:
    command = Command(CommandKind.VERDICT, attempt_id=attempt_id, score=score, is_audit=is_audit)
    verdict = {"number": number_of(attempt_id), "verdict": score, "is_audit": int(is_audit)}
    # No run need be woken for a verdict. It reads them with its next commit.
    return run_values(run) | verdict | {"is_open": 0, "command": dump(command.to_dict())}


def telling(values: Mapping[str, object]) -> Statement:
    """Tell a run of a verdict that its attempt's row already has."""
    return _ADD, values


def giving_verdict(values: Mapping[str, object]) -> Iterator[Statement]:
    """Only an attempt's first verdict is stored."""
    yield f"{_ADD} AND {HAS_NO_VERDICT}", values
    yield SET_VERDICT, values


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unread: set[tuple[object, ...]] = set()  # runs, as their columns name them
        self._watched_until_s = 0.0

    def read(self, run: RunName, cursor: int) -> Sequence[tuple[int, Command]]:
        values = run_values(run)
        self._unread.discard(tuple(values.values()))
        return self._commands(_AFTER, **values, cursor=cursor)

    def unapplied(self, run: RunName) -> list[Command]:
        return [command for _, command in self._commands(_OPEN, **run_values(run))]

    def of_task(self, task_id: str) -> list[tuple[Command, bool]]:
        """What people have told its runs, oldest first, each with whether it is still unread."""
        if self._database.version() < ATTEMPTS:
            return []
        select = "SELECT is_open, body FROM sprix_inbox WHERE task = :task ORDER BY written_ms"
        given = self._commands(select, task=task_column(task_id))
        return [(c, bool(is_open)) for is_open, c in given if c.kind is not CommandKind.VERDICT]

    def _commands(self, statement: str, **values: object) -> list[tuple[int, Command]]:
        rows = self._database.query(statement, **values)
        found = ((number, unless_damaged(partial(command_in, body))) for number, body in rows)
        return [(number, command) for number, command in found if command]

    def has_commands_for(self, run: RunName) -> bool:
        self._watched_until_s = time.monotonic() + _WATCHED_FOR_S
        return bool(self._unread) and tuple(run_values(run).values()) in self._unread

    def note_command(self, run: RunName) -> None:
        self._unread.add(tuple(run_values(run).values()))

    def poll(self) -> None:
        """One query serves all the runs that this worker drives."""
        if time.monotonic() < self._watched_until_s:
            rows = self._database.read("SELECT task, run_id FROM sprix_inbox WHERE is_open = 1")
            self._unread = set(map(tuple, rows))


def command_in(body: str) -> Command:
    return checked(Command.from_dict, load(body, "a command"), "a command")
