"""Caps and slots under random histories, and among real processes. This file is also theirs."""

import asyncio
import random
import subprocess
import sys
import time
import unittest
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from sprix_sage import (
    Agent,
    Cancel,
    Completed,
    Failed,
    Journal,
    JournalError,
    Progress,
    Requirement,
    StaleRunError,
    Task,
    TaskRun,
    drive,
)
from sprix_sage.journal.database import Database
from sprix_sage.journal.store import StoreError

from .stores import OnPostgres, OnSQLite, connect
from .tiers import second_tier, sized
from .workers import Workers, router_on, task

SLOTS = {"a": 1, "b": 2}
FLEET = [Agent(name, {"x": 0.9}, 1, 20, max_concurrent=slots) for name, slots in SLOTS.items()]
PROCESSES, TASKS_EACH, CAP = 4, sized(6, 16), sized(15, 40)


@dataclass
class Job:
    worker: object
    run: TaskRun


class History:
    """Runs on three workers, which are taken over at random, on a database that fails at random."""

    def __init__(self, test, seed):
        self.test, self.rng, self.now_ms = test, random.Random(seed), 0
        self.seed, self.limit = seed, self.rng.choice([4, 9, 100])
        self.workers = [test.worker(*FLEET) for _ in range(3)]
        for worker in self.workers:
            worker.pool = worker.journal.pool(f"pool {seed}", self.limit)
        self.jobs, self.stale, self.at_work, self.bills = [], [], {}, {}

    def play(self):
        rng, transaction = self.rng, Database.transaction

        def unreliable(*arguments, **options):
            fault = rng.random()
            counts = transaction(*arguments, **options) if fault > 0.04 else None
            if fault < 0.08:
                raise StoreError("it broke, before the commit or after")
            return counts

        for _ in range(100):
            self.now_ms += rng.randrange(5)
            if len(self.jobs) < 2 or rng.random() < 0.1:
                self.submit()
            job, move = rng.choice(self.jobs), rng.random()
            if move < 0.1:
                self.take_over(job)
            with mock.patch.object(Database, "transaction", unreliable), suppress(JournalError):
                if 0.1 < move < 0.45:
                    self.hear(job.run)
                elif 0.45 < move < 0.47:
                    job.run.cancel()
                elif move > 0.95 and self.stale:
                    self.haunt(rng.choice(self.stale))
                else:
                    self.advance(job.run)
        self.finish()

    def submit(self):
        worker = self.rng.choice(self.workers)
        steps = [Requirement(f"s{n}", skill="x") for n in range(self.rng.randint(1, 2))]
        new = Task(f"{self.seed}/{len(self.jobs)}", steps, value=20)
        self.jobs.append(Job(worker, TaskRun(worker.router, new, pool=worker.pool)))

    def advance(self, run):
        for action in run.advance(self.now_ms):
            if isinstance(action, Cancel):
                self.at_work.pop(action.attempt_id, None)
                continue
            still_open = {s.attempt_id for job in self.jobs for s in job.run.open_attempts}
            self.at_work[action.attempt_id] = action.agent_id
            held = Counter(agent for key, agent in self.at_work.items() if key in still_open)
            self.test.assertLessEqual(held[action.agent_id], SLOTS[action.agent_id])
            with mock.patch.object(Database, "transaction", TRANSACTION):
                pool = self.workers[0].pool
                self.test.assertLessEqual(pool.spent + pool.reserved, self.limit + 1e-6)

    def hear(self, run, ends=False):
        """No bill is above its reservation, so the cap must hold exactly."""
        for start in run.open_attempts[:1]:
            key, ledger = start.attempt_id, run.to_dict()["attempts"]
            (most,) = [each["estimate"]["cost"] for each in ledger if each["attempt_id"] == key]
            cost = self.bills[key] = self.rng.uniform(self.bills.get(key, most * 0.8), most)
            events = [Completed(key, 1, cost=cost), Failed(key, "no", cost=cost)]
            run.report(
                self.rng.choice(events + [Progress(key, cost=cost)] * (not ends)), self.now_ms
            )

    def take_over(self, job):
        """All that the old holder had begun is in its save."""
        self.advance(job.run)
        job.worker.journal.save_run(job.run)
        worker = self.rng.choice([each for each in self.workers if each is not job.worker])
        saved = worker.journal.take_run(job.run.task.task_id)
        self.stale = [each for each in self.stale if each.run.run_id != job.run.run_id]
        self.stale.append(Job(job.worker, job.run))
        job.worker, job.run = worker, TaskRun.from_dict(worker.router, saved, pool=worker.pool)
        self.advance(job.run)

    def haunt(self, old):
        for start in old.run.open_attempts:
            old.run.abandon(start.attempt_id)
        with mock.patch.object(Database, "transaction", TRANSACTION), suppress(StaleRunError):
            self.test.assertTrue(all(isinstance(a, Cancel) for a in old.run.advance(self.now_ms)))

    def finish(self):
        for job in self.jobs:
            self.advance(job.run)
            while job.run.open_attempts:
                self.hear(job.run, ends=True)
            job.run.cancel()
            self.advance(job.run)
        spends, pool = [job.run.spent for job in self.jobs], self.workers[0].pool
        self.test.assertAlmostEqual(pool.spent, sum(spend.total for spend in spends))
        self.test.assertAlmostEqual(pool.spent - pool.estimated, sum(self.bills.values()))
        self.test.assertEqual(self.test.sql("SELECT * FROM sprix_attempts WHERE is_live = 1"), [])
        for worker in self.workers:
            worker.journal.close()


TRANSACTION = Database.transaction


def work(where, name):
    """Drive runs side by side once told to, and print when each attempt was at its agent."""
    journal = Journal(connect(where), timeout_ms=60_000)
    router, pool = router_on(journal, *FLEET), journal.pool("acme", CAP)

    async def execute(start):
        began = time.time()
        await asyncio.sleep(0.02)
        print(start.agent_id, began, time.time())
        yield Completed(start.attempt_id, 1, cost=1)

    async def main():
        runs = [TaskRun(router, task(f"{name}/{n}"), pool=pool) for n in range(TASKS_EACH)]
        await asyncio.gather(*(drive(run, execute) for run in runs))

    print(flush=True)
    sys.stdin.readline()
    asyncio.run(asyncio.wait_for(main(), 200))


class AnyStore(Workers):
    def test_slots_and_caps_hold_and_the_pool_agrees_with_the_runs(self):
        for seed in range(sized(2, 6)):
            with self.subTest(seed), mock.patch("sprix_sage.journal.limits._QUEUE_AFTER_S", 1e9):
                History(self, seed).play()

    @second_tier
    def test_processes_that_race_keep_to_the_slots_and_spend_the_cap_exactly(self):
        pipes, processes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE), []
        for name in range(PROCESSES):
            command = [sys.executable, "-m", __name__, self.where, str(name)]
            process = subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes)
            self.addCleanup(process.__exit__, None, None, None)
            self.addCleanup(process.kill)
            processes.append(process)
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        stints = [line.split() for process in processes for line in process.stdout]
        self.assertEqual([process.wait() for process in processes], [0] * PROCESSES)
        self.assertEqual((len(stints), self.journal().pool("acme", CAP).spent), (CAP, CAP))
        for agent_id, at, _ in stints:
            there = [1 for a, x, y in stints if a == agent_id and float(x) <= float(at) < float(y)]
            self.assertLessEqual(len(there), SLOTS[agent_id])


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass


if __name__ == "__main__":
    work(*sys.argv[1:])
