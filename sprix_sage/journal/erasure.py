"""`erase`: remove every row that names some tasks. No learning or spend changes.

A task is found by its own rows, so those go last, and all in one transaction. An erase that was
cut short can therefore be run again.
"""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ..model import checks
from ..model.errors import InputError
from ..model.text import some
from ..model.value import Json
from ..running.commands import CommandKind
from .attempts import releasing
from .lease import ALIVE
from .records import EVIDENCE
from .removal import (
    OBEYED_WITHIN_MS,
    RECORD_COLUMNS,
    RecordRemover,
    is_active,
    is_as_seen,
    object_in,
    removing_saves,
    search,
)
from .rows import (
    INDEXED_LENGTH,
    TASKS_AT_ONCE,
    among,
    dump,
    in_parts,
    key_column,
    name_in,
    task_column,
)
from .schema import ATTEMPTS, SAVING
from .store import Rows, Statement
from .tables import Tables
from .unfinished import OpenRun, read_unfinished

Labels = Mapping[str, str]

# Unlike LIKE, it needs no escapes, and means the same in both databases.
_CONTAINS = "REPLACE(body, :text, '') <> body"
_TASK_ID = '"task_id":'
# Where labels are: in a log record or evidence; a trace, whole or packed; a save, or its wrapper.
_PLACES_OF_LABELS = (), ("trace", "task"), ("gist",), ("gist", "trace", "task")
_PLACES_OF_TASKS = ("task",), ("run", "task")
_TABLES_BY_RUN = "sprix_attempts", "sprix_inbox"
# How often to look whether a run has obeyed its cancel.
_LOOK_AGAIN_S = 0.2
_check_labels = checks.optional(checks.mapping(checks.text))


def erase(tables: Tables, task_id: Any, labels: Any) -> int:
    """How many tasks went."""
    task_id = checks.optional(checks.identifier)(task_id, "task_id")
    labels = _check_labels(labels, "labels")
    if (task_id is None) == (not labels):
        raise InputError("erase needs either a task id or at least one label, and not both")
    database = tables.database
    task_ids = {task_id} if task_id else _labelled(tables, labels or {})
    loose = list(_loose_records(tables, task_ids, labels))
    damaged = list(_damaged(tables, task_ids, labels))
    if not (loose or damaged or (_has_rows(tables, task_id) if task_id else task_ids)):
        if database.with_store(lambda store: store.is_scrub_due()):
            _scrub(tables)
            return 0
        pairs = ", ".join(f"{name}={value}" for name, value in (labels or {}).items())
        which = repr(task_id) if task_id else f"labelled {pairs!r}"
        raise InputError(f"the journal has no task {which}; it may have been erased or pruned")
    stopped = _stopped_runs(tables, task_ids)

    database.upgrade()
    remover = RecordRemover(tables)
    remover.cover(max((row[1] or -1 for row, _ in loose), default=-1))
    database.with_store(lambda store: store.request_scrub())
    for rows in in_parts(loose, TASKS_AT_ONCE):
        database.transaction([s for row, rest in rows for s in _replacing(remover, row, rest)])
    for what, at_ms in damaged:
        database.write("DELETE FROM sprix_damaged WHERE what = ? AND set_aside_ms = ?", what, at_ms)
    long_ids = [[each] for each in task_ids if _is_cut_short(each)]
    short_ids = sorted(each for each in task_ids if not _is_cut_short(each))
    for part in [*in_parts(short_ids, TASKS_AT_ONCE), *long_ids]:
        while not _remove(tables, remover, part, stopped):
            stopped = _stopped_runs(tables, task_ids, has_begun=True)
    _scrub(tables)
    return len(task_ids)


# Finding


def _labelled(tables: Tables, labels: Labels) -> set[str]:
    wanted = _CONTAINS, {"text": max(_as_written(labels), key=len)}
    found: set[object] = set()
    for rows in search(tables.database, "sprix_records", "task, body", wanted):
        for task, body in rows:
            if record := object_in(body):
                found.update([record.get("task_id")] if _has_labels(record, labels) else [])
            elif task and all(text in body for text in _as_written(labels)):  # it is damaged
                found.add(name_in(task))
    if tables.database.version() >= SAVING:
        for rows in search(tables.database, "sprix_runs", "body", wanted):
            saves = (object_in(body) for (body,) in rows)
            tasks = (_at(saved, place) for saved in saves for place in _PLACES_OF_TASKS)
            found.update(task.get("task_id") for task in tasks if _has_labels(task, labels))
    return {task_id for task_id in found if task_id and isinstance(task_id, str)}


def _has_labels(record: Json, labels: Labels) -> bool:
    each = (_at(record, (*place, "labels")) for place in _PLACES_OF_LABELS)
    return any(labels.items() <= own.items() for own in each)


def _at(record: Json, path: Sequence[str]) -> Json:
    for name in path:
        record = inner if isinstance(inner := record.get(name), dict) else {}
    return record


def _as_written(labels: Labels) -> list[str]:
    return [dump({name: value})[1:-1] for name, value in labels.items()]


def _loose_records(
    tables: Tables, task_ids: Collection[str], labels: Labels | None
) -> Iterator[tuple[Sequence[Any], Json | None]]:
    """Rows that are filed under no task and still name one, each with what should be left of it.

    Observed and imported evidence names its tasks in its results, and may hold other tasks' too.
    """
    text = _TASK_ID + (dump(*task_ids) if len(task_ids) == 1 else '"')
    has_label = _CONTAINS.replace(":text", ":label")
    values = {"text": text, "label": _as_written(labels)[0] if labels else text}
    wanted = f"task IS NULL AND ({_CONTAINS} OR {has_label})", values
    for rows in search(tables.database, "sprix_records", f"{RECORD_COLUMNS}, body", wanted):
        for *row, body in rows:
            record = object_in(body)
            results = record.get("lessons") if record.get("kind") == EVIDENCE else None
            if not record:
                yield from [(row, None)] * _mentions(body, task_ids, labels)
            elif labels and _has_labels(record, labels):
                yield row, None
            elif isinstance(results, list):
                sound = (each for each in results if isinstance(each, dict))
                others = [each for each in sound if str(each.get("task_id") or "") not in task_ids]
                if len(others) < len(results):
                    yield row, record | {"lessons": others} if others else None


def _damaged(tables: Tables, task_ids: Collection[str], labels: Labels | None) -> Iterator[Any]:
    """What `repair` has set aside. A saved run's changes do not name its task, but its key does."""
    if tables.database.version() >= SAVING:
        rows = tables.database.read("SELECT what, set_aside_ms, body FROM sprix_damaged")
        keys = {key_column(task_id) for task_id in task_ids} if rows else set()
        named = [(what, what.rpartition(" ")[-1], at_ms, body) for what, at_ms, body in rows]
        keys.update(key for what, key, _, body in named if _mentions(str(body), task_ids, labels))
        yield from {(what, at_ms) for what, key, at_ms, _ in named if key in keys}


def _mentions(body: str, task_ids: Collection[str], labels: Labels | None) -> bool:
    """For text that may no longer be JSON."""
    has_labels = bool(labels) and all(text in body for text in _as_written(labels or {}))
    return has_labels or any(_TASK_ID + dump(task_id) in body for task_id in task_ids)


def _has_rows(tables: Tables, task_id: str) -> bool:
    version, task = tables.database.version(), task_column(task_id)
    selects = [("sprix_runs WHERE key = ?", key_column(task_id))] if version >= SAVING else []
    if version >= ATTEMPTS and not _is_cut_short(task_id):
        selects += [(f"{name} WHERE task = ?", task or "") for name in _TABLES_BY_RUN]
    rows = (tables.database.read(f"SELECT 1 FROM {each} LIMIT 1", x) for each, x in selects)
    return any(rows) or bool(_records_of(tables, [task_id])[0])


def _records_of(tables: Tables, task_ids: Sequence[str]) -> tuple[Rows, set[str | None]]:
    """Their rows and, if the index cannot tell this task from another, the ids of its runs."""
    chosen, values = among("task", list(map(task_column, task_ids)))
    select = f"SELECT {RECORD_COLUMNS}{{}} FROM sprix_records WHERE task IS NOT NULL AND {chosen}"
    if not _is_cut_short(task_ids[0]):
        return tables.database.query(select.format(""), **values), set()
    rows = tables.database.query(select.format(", body"), **values)
    read = [(row, object_in(body)) for *row, body in rows]
    own = [(row, record) for row, record in read if record.get("task_id") in (None, *task_ids)]
    saves = [object_in(row[-1]) for row in tables.runs.rows_of(key_column(task_ids[0]))]
    named = [*(record for _, record in own), *(_at(saved, ["run"]) or saved for saved in saves)]
    return [row for row, _ in own], {task_column(each.get("run_id")) for each in named} - {None}


def _is_cut_short(task_id: str) -> bool:
    return len(task_column(task_id) or "") >= INDEXED_LENGTH


def _stopped_runs(
    tables: Tables, task_ids: Collection[str], has_begun: bool = False
) -> dict[str, OpenRun]:
    """Their unfinished saves, by task id. It waits for a run that has just been told to cancel."""
    while True:
        found = read_unfinished(tables)
        runs = [run for run in found.runs if run.task_id in task_ids]
        active = [run for run in runs if is_active(run, found)]
        if not active:
            return {run.task_id: run for run in runs if run.key}
        told = [run.told_ms(CommandKind.CANCEL) for run in active]
        if not all(at_ms and found.now_ms < at_ms + OBEYED_WITHIN_MS for at_ms in told):
            names = some([f"{run.task_id!r} ({run.status})" for run in active])
            done = "only some tasks were erased" if has_begun else "nothing was erased"
            raise InputError(f"{done}, since a run is active: {names}; cancel it, or let it finish")
        time.sleep(_LOOK_AGAIN_S)


# Removing


def _replacing(remover: RecordRemover, row: Sequence[Any], rest: Json | None) -> list[Statement]:
    """What is left of evidence loses its position, so that no worker learns only that part."""
    if rest is None:
        return list(remover.removing([row], ("task IS NULL", {})))
    update = "UPDATE sprix_records SET position = NULL, body = :body WHERE id = :id"
    return [(f"{update} AND task IS NULL AND body IS NOT NULL", {"body": dump(rest), "id": row[0]})]


def _remove(
    tables: Tables, remover: RecordRemover, task_ids: Sequence[str], stopped: Mapping[str, OpenRun]
) -> bool:
    """False if a run of one of these tasks has gone on since it was seen."""
    rows, run_ids = _records_of(tables, task_ids)
    of_tasks = of_runs, values = among("task", list(map(task_column, task_ids)))
    if _is_cut_short(task_ids[0]):
        chosen, more = among("run_id", list(run_ids))
        of_runs, values = f"{of_runs} AND {chosen}", {**values, **more}
    runs = [stopped[task_id] for task_id in task_ids if task_id in stopped]
    statements = [
        *remover.removing(rows, of_tasks),
        *releasing(of_runs, values),
        *((f"DELETE FROM {name} WHERE {of_runs} AND :allowed", values) for name in _TABLES_BY_RUN),
        *removing_saves(list(map(key_column, task_ids)), runs),
    ]
    others = [task_id for task_id in task_ids if task_id not in stopped]
    of_saves, keys = among("key", list(map(key_column, others)))
    unsaved, tasks = among("task", [task_column(t) for t in others if not _is_cut_short(t)])
    has_not_begun = f"""NOT EXISTS (SELECT 1 FROM sprix_runs
        WHERE is_finished = 0 AND task_id IS NOT NULL AND {of_saves})
        AND NOT EXISTS (SELECT 1 FROM sprix_attempts
        WHERE is_live = 1 AND worker IN {ALIVE} AND {unsaved})"""
    guards = [*map(is_as_seen, runs), (has_not_begun, {**keys, **tasks})]
    return tables.database.transaction(statements, guards, locks_runs=True).failed_guard is None


def _scrub(tables: Tables) -> None:
    """No lease can be renewed meanwhile, so each is first extended by as long as it may take."""
    if pause_ms := tables.database.with_store(lambda store: store.scrub_ms()):
        extend = "UPDATE sprix_workers SET expires_ms = expires_ms + :ms WHERE expires_ms > :now"
        tables.database.transaction([(extend, {"ms": pause_ms})])
        tables.database.with_store(lambda store: store.scrub())
