"""The journal: outcomes and decisions a second, beside a plain router and bare inserts.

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
from threading import Barrier
from time import perf_counter
from typing import Any, NamedTuple

from sprix_sage import ExecutionOutcome, Journal, JournaledRouter, SAGERouter

from .harness.progress import progress
from .harness.study import Report, Study, command_line, count, seeds_of, show
from .harness.tables import tabulate
from .worlds.jobs import draw_task
from .worlds.workers import declared, draw_roster

_WORKERS = (1, 4)
# An everyday roster and task. Each outcome teaches about every step.
_AGENTS, _STEPS = 20, 3
# A decision takes about ten times as long as an outcome, so fewer are timed.
_OUTCOMES_PER_DECISION = 10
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
        return Journal(connection if self.schema else self.where)


def run(seeds: range, outcomes: int, postgres: str | None = None) -> Report:
    stores = {"SQLite": None} | ({"PostgreSQL": postgres} if postgres else {})
    by_seed = [
        {
            f"{name}, {workers} worker{'s' * (workers > 1)}": _measure(url, workers, seed, outcomes)
            for name, url in stores.items()
            for workers in _WORKERS
        }
        for seed in progress("journal", seeds)
    ]
    tables = [
        tabulate(title, [{row: both[index] for row, both in rows.items()} for rows in by_seed])
        for index, title in enumerate(("Outcomes recorded", "Decisions made and journaled"))
    ]
    note = (
        f"Rates are for all workers together, with {_AGENTS} agents and {_STEPS} steps a task.\n"
        "An outcome's time includes learning it, which every worker does, but not the re-sorting\n"
        "of its agents, which is left to the next decision. Times as long is against a bare insert."
    )
    return Report(tables, [note])


def _measure(url: str | None, workers: int, seed: int, outcomes: int) -> list[dict[str, float]]:
    context, each = multiprocessing.get_context("spawn"), max(1, outcomes // workers)
    with (
        _fresh(url) as place,
        context.Manager() as manager,
        ProcessPoolExecutor(workers, context) as pool,
    ):
        together = manager.Barrier(workers, timeout=_PATIENCE_S)
        jobs = [pool.submit(_work, place, seed, each, together) for _ in range(workers)]
        by_kind = list(zip(*(job.result() for job in jobs)))
    figures = []
    for timings in by_kind:
        ours = workers * min(timing.rate for timing in timings)
        bare = workers * min(timing.bare_rate for timing in timings)
        plain = workers * min(timing.plain_rate for timing in timings)
        rates = {"A second": ours, "With no journal": plain, "Bare inserts a second": bare}
        figures.append(rates | {"Times as long": bare / ours, "Bytes": timings[0].size})
    return figures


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
    insert = f"INSERT INTO bare (body) VALUES ({'%s' if place.schema else '?'})"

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
        bare = rate(times, lambda _: connection.execute(insert, [body]))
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


STUDY = Study("journal", run, "outcomes", 1_000)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.journal", __doc__)
    parser.add_argument(
        "--outcomes", type=count, default=STUDY.size, metavar="N", help="(default: %(default)s)"
    )
    parser.add_argument("--postgres", metavar="URL", help="also measure this server")
    options = parser.parse_args(arguments)
    try:
        show(run(seeds_of(options), options.outcomes, options.postgres), options)
    except ModuleNotFoundError:
        parser.error('--postgres needs: pip install "psycopg[binary]"')


if __name__ == "__main__":
    main()
