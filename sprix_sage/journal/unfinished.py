"""The unfinished runs, each with its worker, its live attempts and its unread commands.

It only reads, and only rows that an index marks as unfinished, live or open. In a journal that has
not been upgraded, it reads the unfinished saves themselves.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from ..running.commands import Command, CommandKind
from ..running.saved import read_saved
from .database import Database
from .inbox import command_in
from .rows import checked, key_column, name_in, task_column, unless_damaged
from .saves import assembled
from .schema import ATTEMPTS, SAVING, SHARING
from .tables import Tables

WorkerState = Literal["alive", "closed", "dead"]

_RUNS = """
    SELECT key, task_id, run, status, code, revision, began_ms, written_ms, worker
    FROM sprix_runs WHERE is_finished = 0 AND task_id IS NOT NULL"""
_LIVE = """
    SELECT key, task, run_id, step, agent, worker, pool, day, reserved, written_ms
    FROM sprix_attempts WHERE is_live = 1"""
_LIVE_IN_3 = """
    SELECT key, NULL, NULL, NULL, agent, worker, pool, day, reserved, written_ms
    FROM sprix_holds WHERE queued_ms IS NULL"""
_COMMANDS = "SELECT task, run_id, written_ms, body FROM sprix_inbox WHERE is_open = 1"


class WorkerRow(NamedTuple):
    worker: str
    process: str | None  # its host's name and its process id
    state: WorkerState
    has_lease: bool  # so its slots and reservations stand, even if it has closed


class LiveAttempt(NamedTuple):
    """Its names are as the columns have them."""

    key: str
    task: str | None
    run_id: str | None
    step: str | None
    agent: str | None
    worker: str | None
    pool: str | None
    day: int | None
    reserved: float | None
    written_ms: int


@dataclass(slots=True)
class OpenRun:
    key: str | None  # of its row. None if it has live attempts and has never been saved.
    task_id: str
    run: str  # the hash of its task id and run id
    status: str
    code: str | None
    revision: int
    began_ms: int
    written_ms: int
    worker: str | None
    attempts: list[LiveAttempt] = field(default_factory=list)
    commands: list[tuple[int, Command]] = field(default_factory=list)  # each with its time
    inbox_rows: int = 0  # open ones under its task, even if damaged or for an earlier run

    def told_ms(self, kind: CommandKind) -> int | None:
        """When it was given such a command, if it has yet to obey one."""
        return next((at_ms for at_ms, command in self.commands if command.kind is kind), None)


class Unfinished(NamedTuple):
    now_ms: int  # by the database's clock
    runs: list[OpenRun]  # oldest first
    attempts: list[LiveAttempt]
    workers: dict[str | None, WorkerRow]

    def is_alive(self, worker: str | None) -> bool:
        return worker in self.workers and self.workers[worker].state == "alive"

    def has_lease(self, worker: str | None) -> bool:
        return worker in self.workers and self.workers[worker].has_lease


def read_unfinished(tables: Tables) -> Unfinished:
    database = tables.database
    version = database.version()
    attempts = _attempts(database, version)
    if version >= ATTEMPTS:
        runs = [_run_in(*row) for row in database.read(_RUNS)]
        commands = database.read(f"{_COMMANDS} ORDER BY written_ms")
    else:
        runs, commands = list(_earlier_runs(tables, version)), []
    by_task: defaultdict[str | None, list[OpenRun]] = defaultdict(list)
    for run in runs:
        by_task[task_column(run.task_id)].append(run)

    def run_of(task: str | None, run_id: str | None) -> OpenRun | None:
        own = name_in(run_id or "")
        return next((r for r in by_task[task] if r.run == key_column([r.task_id, own])), None)

    for task, run_id, written_ms, body in commands:
        for run in by_task[task]:
            run.inbox_rows += 1
        if (its := run_of(task, run_id)) and (command := unless_damaged(partial(command_in, body))):
            its.commands.append((written_ms, command))
    # Read again, since an attempt that has just ended may belong to a run that has just finished.
    earlier = {attempt.key for attempt in attempts}
    attempts = _attempts(database, version)
    unsaved: dict[tuple[str, str | None], OpenRun] = {}
    for attempt in attempts:
        if its := run_of(attempt.task, attempt.run_id):
            its.attempts.append(attempt)
        elif attempt.task and attempt.key in earlier:
            its = unsaved.setdefault((attempt.task, attempt.run_id), _unsaved(attempt))
            its.attempts.append(attempt)
    runs = sorted([*runs, *unsaved.values()], key=lambda run: (run.began_ms, run.task_id))
    ((now_ms,),) = database.query("SELECT :now")
    return Unfinished(now_ms, runs, attempts, _workers(database, version))


def _attempts(database: Database, version: int) -> list[LiveAttempt]:
    rows = database.read(_LIVE if version >= ATTEMPTS else _LIVE_IN_3) if version >= SHARING else []
    return sorted((LiveAttempt(*row) for row in rows), key=lambda attempt: attempt.written_ms)


def _run_in(key: str, task: str, run: str | None, status: str, *rest: Any) -> OpenRun:
    task_id = name_in(task)
    return OpenRun(key, task_id, run or key_column([task_id, ""]), name_in(status), *rest)


def _unsaved(attempt: LiveAttempt) -> OpenRun:
    times = attempt.written_ms, attempt.written_ms
    return OpenRun(
        None, name_in(attempt.task or ""), "", "running", None, 0, *times, attempt.worker
    )


def _earlier_runs(tables: Tables, version: int) -> Iterator[OpenRun]:
    worker = "worker" if version >= SHARING else "NULL"
    select = f"SELECT key, revision, written_ms, {worker} FROM sprix_runs WHERE is_finished = 0"

    def read(key: str, revision: int, written_ms: int, worker: str | None) -> OpenRun | None:
        if not (rows := tables.runs.rows_of(key)):
            return None
        saved = assembled(rows)
        run = checked(read_saved, saved.get("run", saved), f"saved run {key}")
        names = key, run.task.task_id, key_column([run.task.task_id, run.run_id])
        return OpenRun(*names, run.status, run.code, revision, written_ms, written_ms, worker)

    for row in tables.database.read(select) if version >= SAVING else ():
        if run := unless_damaged(partial(read, *row)):
            yield run


def _workers(database: Database, version: int) -> dict[str | None, WorkerRow]:
    columns = "process, is_closed" if version >= ATTEMPTS else "NULL, 0"
    select = f"SELECT worker, expires_ms > :now, {columns} FROM sprix_workers"
    found: dict[str | None, WorkerRow] = {}
    rows = database.query(select) if version >= SHARING else []
    for worker, has_lease, process, is_closed in rows:
        state: WorkerState = "closed" if is_closed else "alive" if has_lease else "dead"
        found[worker] = WorkerRow(worker, process and name_in(process), state, bool(has_lease))
    return found
