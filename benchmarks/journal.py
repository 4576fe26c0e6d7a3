"""The journal: whole tasks, outcomes and decisions a second, beside bare transactions.

Every write commits to disk. SQLite always runs. `--postgres URL` adds that server, in a schema that
is dropped afterwards, and is the one option of any study that needs a package: psycopg.
"""

import json
import multiprocessing
import sqlite3
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random
from statistics import median
from threading import Barrier
from time import perf_counter
from typing import Any, NamedTuple

from sprix_sage import (
    Agent,
    Completed,
    ExecutionOutcome,
    Journal,
    JournaledRouter,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
)

from .harness.progress import progress
from .harness.study import Report, Study, command_line, count, seeds_of, show
from .harness.tables import tabulate
from .worlds.jobs import draw_task
from .worlds.workers import declared, draw_roster

_WORKERS = (1, 4, 16)
# An everyday roster and task. Each outcome teaches about every step.
_AGENTS, _STEPS = 20, 3
# A decision takes about ten times as long as an outcome, so fewer are timed.
_OUTCOMES_PER_DECISION = 10
# A whole task takes about ten writes. Each worker runs a few, however many workers there are.
_OUTCOMES_PER_TASK, _LEAST_TASKS = 4, 3
# The size of a row that holds a seat and a reservation.
_BARE_ROW = "x" * 250
# Far longer than any healthy worker keeps another waiting.
_PATIENCE_S = 120.0


class _Place(NamedTuple):
    """A SQLite file, or a PostgreSQL URL with a schema."""

    where: str
    schema: str | None = None

    def connect(self) -> Any:
        if self.schema:
            options = f"-csearch_path={self.schema}"
            return import_module("psycopg").connect(self.where, autocommit=True, options=options)
        connection = sqlite3.connect(self.where, timeout=_PATIENCE_S, isolation_level=None)
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def journal(self, connection: Any) -> Journal:
        return Journal(connection if self.schema else self.where, timeout_ms=1000 * _PATIENCE_S)

    def insert(self, connection: Any, body: str) -> None:
        """A bare transaction."""
        connection.execute(
            f"INSERT INTO bare (body) VALUES ({'%s' if self.schema else '?'})", [body]
        )


def run(
    seeds: range, outcomes: int, postgres: str | None = None, counts: Sequence[int] = _WORKERS
) -> Report:
    stores = {"SQLite": None} | ({"PostgreSQL": postgres} if postgres else {})
    by_seed = [
        {
            f"{name}, {workers} worker{'s' * (workers > 1)}": _measure(url, workers, seed, outcomes)
            for name, url in stores.items()
            for workers in counts
            if workers <= max(outcomes, min(counts))
        }
        for seed in progress("journal", seeds)
    ]
    titles = "Tasks with a seat and a pool", "Outcomes recorded", "Decisions made and journaled"
    tables = [
        tabulate(title, [{row: each[index] for row, each in rows.items()} for rows in by_seed])
        for index, title in enumerate(titles)
    ]
    note = (
        "Rates are for all workers together, and times as long is against a bare insert.\n"
        "A task has one step, and is logged and saved. Bare is the rate of as many bare inserts\n"
        "as it has commits. A take is the transaction for its seat and its money, as a median.\n"
        f"Outcomes and decisions have {_AGENTS} agents and {_STEPS} steps a task. An outcome's\n"
        "time includes learning it, which every worker does, but not the re-sorting of its\n"
        "agents, which is left to the next decision."
    )
    return Report(tables, [note])


def _measure(url: str | None, workers: int, seed: int, outcomes: int) -> list[dict[str, float]]:
    each = max(1, outcomes // workers)
    tasks = max(_LEAST_TASKS, each // _OUTCOMES_PER_TASK)
    shifts, timed = _on_workers(url, workers, (_run_tasks, tasks, workers), (_work, seed, each))
    ours = workers * min(shift.rate for shift in shifts)
    bare = workers * min(shift.bare_rate for shift in shifts)
    take_ms = 1000 * median(s for shift in shifts for s in shift.takes_s)
    insert_ms = 1000 * median(s for shift in shifts for s in shift.inserts_s)
    figures = [
        {"A second": ours, "Bare": bare, "Commits": shifts[0].commits}
        | {"Take, ms": take_ms, "Bare insert, ms": insert_ms, "Times as long": take_ms / insert_ms}
    ]
    for timings in zip(*timed):
        ours = workers * min(timing.rate for timing in timings)
        bare = workers * min(timing.bare_rate for timing in timings)
        plain = workers * min(timing.plain_rate for timing in timings)
        rates = {"A second": ours, "With no journal": plain, "Bare inserts a second": bare}
        figures.append(rates | {"Times as long": bare / ours, "Bytes": timings[0].size})
    return figures


def _on_workers(url: str | None, workers: int, *jobs: tuple[Any, ...]) -> list[list[Any]]:
    """Each job is a function and its arguments, which all the workers run on a new journal."""
    context, found = multiprocessing.get_context("spawn"), []
    with context.Manager() as manager, ProcessPoolExecutor(workers, context) as pool:
        together = manager.Barrier(workers, timeout=_PATIENCE_S)
        for work, *arguments in jobs:
            with _fresh(url) as place:
                calls = [pool.submit(work, place, *arguments, together) for _ in range(workers)]
                found.append([call.result() for call in calls])
    return found


@contextmanager
def _fresh(url: str | None) -> Iterator[_Place]:
    with ExitStack() as stack:
        if url:
            place = _Place(url, f"benchmark_{uuid.uuid4().hex}")
        else:
            place = _Place(str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "sage.db")))
        connection = stack.enter_context(closing(place.connect()))
        if url:
            connection.execute(f"CREATE SCHEMA {place.schema}")
            stack.callback(connection.execute, f"DROP SCHEMA {place.schema} CASCADE")
        place.journal(connection).close()
        identity = "BIGSERIAL" if url else "INTEGER"
        connection.execute(f"CREATE TABLE bare (id {identity} PRIMARY KEY, body TEXT)")
        yield place


class _Timing(NamedTuple):
    rate: float
    plain_rate: float
    bare_rate: float
    size: int


def _work(place: _Place, seed: int, outcomes: int, together: Barrier) -> list[_Timing]:
    rng = Random(f"journal {seed}")
    agents = declared(draw_roster(rng, _AGENTS))
    tasks = [draw_task(rng, _STEPS) for _ in range(max(1, outcomes // _OUTCOMES_PER_DECISION))]
    plain = SAGERouter(agents)
    decisions, name = list(map(plain.route, tasks)), uuid.uuid4().hex

    def rate(times: int, action: Callable[[int], object]) -> float:
        together.wait()
        began = perf_counter()
        for number in range(times):
            action(number)
        return times / (perf_counter() - began)

    def timing(times: int, action: Callable[[SAGERouter, int], object], kind: str) -> _Timing:
        together.wait()
        router.sync()
        plain.restore_state(router.export_state())  # what has been learned shapes the search
        ours, unjournaled = (rate(times, partial(action, each)) for each in (router, plain))
        record = next(r for r in journal.records(tasks[0].task_id) if r["kind"] == kind)
        body = json.dumps(record, separators=(",", ":"))
        bare = rate(times, lambda _: place.insert(connection, body))
        return _Timing(ours, unjournaled, bare, len(body))

    def record(router: SAGERouter, number: int) -> None:
        decision = decisions[number % len(decisions)]
        outcome = ExecutionOutcome(rng.random(), actual_cost=decision.cost)
        router.record_outcome(decision, outcome, key=f"{name} {number}")

    with closing(place.connect()) as connection, place.journal(connection) as journal:
        router = JournaledRouter(agents, journal)
        return [
            timing(outcomes, record, "evidence"),
            timing(len(tasks), lambda each, number: each.route(tasks[number]), "trace"),
        ]


class _Shift(NamedTuple):
    rate: float
    bare_rate: float
    commits: float  # for each task
    takes_s: list[float]
    inserts_s: list[float]


def _run_tasks(place: _Place, tasks: int, workers: int, together: Barrier) -> _Shift:
    """There is a seat for every worker, so this times the journal and no wait for an agent."""
    agents = [Agent(f"a{n}", ["code"], 1 + n, 1000, max_concurrent=workers) for n in range(8)]
    name, commits, takes_s, inserts_s = uuid.uuid4().hex, 0, list[float](), list[float]()

    def timed(action: Callable[[], object]) -> float:
        began = perf_counter()
        action()
        return perf_counter() - began

    def one_task(number: int) -> None:
        nonlocal commits
        task = Task(f"{name} {number}", [Requirement("code")], value=20)
        run, writes_s = TaskRun(router, task, pool=pool, log=journal.append), list[float]()
        # As under `drive`, the run hands over each of its calls to the journal.
        with run.attended(lambda: None) as next_write:
            while not (starts := run.advance(0)):
                writes_s += map(timed, iter(next_write, None))
            takes_s.append(writes_s[-2])  # the last is the record of the start
            inserts_s.append(timed(insert))  # so that both meet the same crowd
            journal.save_run(run)
            run.report(Completed(starts[0].attempt_id, 1, cost=1), 1000)
            writes_s += map(timed, iter(next_write, None))
            journal.save_run(run)
        commits += len(writes_s) + 2 - 1  # with the two saves, and without the look, which reads

    with closing(place.connect()) as connection, place.journal(connection) as journal:
        router, pool = JournaledRouter(agents, journal), journal.pool("all", 1e9, period="day")
        insert = partial(place.insert, connection, _BARE_ROW)
        together.wait()
        took_s = sum(timed(partial(one_task, n)) for n in range(tasks)) - sum(inserts_s)
        together.wait()
        bare_s = sum(timed(insert) for _ in range(commits))
    return _Shift(tasks / took_s, tasks / bare_s, commits / tasks, takes_s, inserts_s)


STUDY = Study("journal", run, "outcomes", 1_000)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.journal", __doc__)
    parser.add_argument(
        "--outcomes", type=count, default=STUDY.size, metavar="N", help="(default: %(default)s)"
    )
    parser.add_argument("--postgres", metavar="URL", help="also measure this server")
    parser.add_argument(
        "--workers", type=count, nargs="+", default=_WORKERS, metavar="N", help="(default: 1 4 16)"
    )
    options = parser.parse_args(arguments)
    try:
        show(run(seeds_of(options), options.outcomes, options.postgres, options.workers), options)
    except ModuleNotFoundError:
        parser.error('--postgres needs: pip install "psycopg[binary]"')


if __name__ == "__main__":
    main()
