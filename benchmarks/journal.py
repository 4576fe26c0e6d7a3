"""The journal: whole tasks, outcomes and decisions a second, beside bare transactions.

Every write commits to disk. SQLite always runs. `--postgres URL` adds that server, in a schema that
is dropped afterwards, and is the one option of any study that needs a package: psycopg.
"""

import asyncio
import json
import multiprocessing
import sqlite3
import tempfile
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random
from statistics import fmean
from threading import Barrier
from time import perf_counter, process_time
from typing import Any, NamedTuple
from unittest import mock

from sprix_a2a import Call, Dispatcher, profile_from_agent_card
from sprix_sage import (
    ExecutionOutcome,
    Journal,
    JournaledRouter,
    Requirement,
    SAGERouter,
    Start,
    Task,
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
# Each worker runs a few tasks, however many workers there are.
_LEAST_TASKS = 3
# An agent and a judge each take this long: long enough that a remote id, a result and a verdict
# come apart. A worker has enough tasks at work to keep it busy meanwhile.
_PAUSE_S, _AT_ONCE = 0.05, 16
# About the size of an attempt's row.
_BARE_ROW = "x" * 250
# Far longer than any healthy worker keeps another waiting.
_TIMEOUT_S = 120.0


class _Place(NamedTuple):
    """A SQLite file, or a PostgreSQL URL with a schema."""

    where: str
    schema: str | None = None

    def connect(self) -> Any:
        if self.schema:
            options = f"-csearch_path={self.schema}"
            return import_module("psycopg").connect(self.where, autocommit=True, options=options)
        connection = sqlite3.connect(self.where, timeout=_TIMEOUT_S, isolation_level=None)
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def journal(self, connection: Any) -> Journal:
        return Journal(connection if self.schema else self.where, timeout_ms=1000 * _TIMEOUT_S)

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
    titles = "Tasks with a slot and a pool", "Outcomes recorded", "Decisions made and journaled"
    tables = [
        tabulate(title, [{row: each[index] for row, each in rows.items()} for rows in by_seed])
        for index, title in enumerate(titles)
    ]
    note = (
        "Rates are for all workers together, and times as long is against a bare insert.\n"
        "A task is one call of Dispatcher.run, with one step and a judge. Commits, round trips\n"
        "and CPU are for each task. Bare is the rate of as many bare inserts as it has commits.\n"
        f"Outcomes and decisions have {_AGENTS} agents and {_STEPS} steps a task. An outcome's\n"
        "time includes learning it, which every worker does, but not the re-sorting of its\n"
        "agents, which is left to the next decision."
    )
    return Report(tables, [note])


def _measure(url: str | None, workers: int, seed: int, outcomes: int) -> list[dict[str, float]]:
    each = max(1, outcomes // workers)
    tasks = max(_LEAST_TASKS, each)
    runs, timed = _on_workers(url, workers, (_run_tasks, tasks, workers), (_work, seed, each))
    task_rates, bare_rates, *costs = zip(*runs)
    figures = [
        {"A second": workers * min(task_rates), "Bare": workers * min(bare_rates)}
        | dict(zip(("Commits", "Round trips", "CPU, ms"), map(fmean, costs)))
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
        together = manager.Barrier(workers, timeout=_TIMEOUT_S)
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


class _TaskTiming(NamedTuple):
    rate: float
    bare_rate: float
    # For each task.
    commits: float
    round_trips: float
    cpu_ms: float


@contextmanager
def _counting(place: _Place) -> Iterator[tuple[Journal, Counter[str]]]:
    """A journal, and the counts of its commits and of its messages to a server."""
    counts, connect = Counter[str](), sqlite3.connect

    def traced(*arguments: Any, **options: Any) -> sqlite3.Connection:
        connection: sqlite3.Connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda sql: counts.update(commits=sql == "COMMIT"))
        return connection

    def counted(execute: Callable[..., Any], message: str, **options: Any) -> Any:
        counts.update(round_trips=1, commits=message.startswith("SET TRANSACTION"))
        return execute(message, **options)

    with closing(place.connect()) as connection, mock.patch("sqlite3.connect", traced):
        if place.schema:
            cursor = import_module("psycopg").Cursor
            counting = {
                "execute": lambda self, *a, **k: counted(partial(cursor.execute, self), *a, **k)
            }
            connection.cursor_factory = type("Counting", (cursor,), counting)
        with place.journal(connection) as journal:
            yield journal, counts


async def _agent(call: Call) -> AsyncIterator[dict[str, Any]]:
    task = {"kind": "task", "id": "remote"}
    yield {"result": task | {"status": {"state": "working"}}}
    await asyncio.sleep(_PAUSE_S)
    answer = {"artifactId": "answer", "parts": [{"text": "Done."}]}
    yield {"result": task | {"status": {"state": "completed"}, "artifacts": [answer]}}


async def _judge(start: Start, output: Any) -> bool:
    await asyncio.sleep(_PAUSE_S)
    return True


def _run_tasks(place: _Place, tasks: int, workers: int, together: Barrier) -> _TaskTiming:
    """Every task at work has a slot, so this times the journal and no wait for an agent."""
    card = {
        "name": "A",
        "url": "https://agent.invalid",
        "capabilities": {"streaming": True},
        "skills": [{"id": "code"}],
    }
    slots, name, numbers = workers * _AT_ONCE, uuid.uuid4().hex, iter(range(tasks))
    profiles = [
        profile_from_agent_card(card, agent_id=f"a{n}", cost=1 + n, max_concurrent=slots)
        for n in range(8)
    ]
    dispatcher = Dispatcher(profiles, _agent)

    async def one_after_another() -> None:
        for number in numbers:
            task = Task(f"{name} {number}", [Requirement("code")], value=20)
            await dispatcher.run(router, task, "Write it.", _judge, pool=pool)

    async def all_tasks() -> None:
        await asyncio.gather(*(one_after_another() for _ in range(_AT_ONCE)))

    with _counting(place) as (journal, counts):
        router = JournaledRouter(dispatcher.agents, journal)
        pool = journal.pool("all", 1e9, period="day")
        together.wait()
        counts.clear()
        began, cpu_began = perf_counter(), process_time()
        asyncio.run(all_tasks())
        took_s, cpu_ms = perf_counter() - began, 1000 * (process_time() - cpu_began)
        commits, round_trips = counts["commits"], counts["round_trips"]
    with closing(place.connect()) as connection:
        together.wait()
        began = perf_counter()
        for _ in range(commits):
            place.insert(connection, _BARE_ROW)
        bare_s = perf_counter() - began
    each = (figure / tasks for figure in (commits, round_trips, cpu_ms))
    return _TaskTiming(tasks / took_s, tasks / bare_s, *each)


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
