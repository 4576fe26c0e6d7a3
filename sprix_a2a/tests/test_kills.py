"""A worker is killed before and after each commit of a run, and another finishes it."""

import asyncio
import itertools
import os
import signal
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

from sprix_a2a import Dispatcher
from sprix_sage import Journal, JournaledRouter, Requirement, RouterWeights, Task
from sprix_sage.journal.database import Database
from sprix_sage.reports.report import report
from sprix_sage.tests.stores import OnPostgres, OnSQLite, connect, results_in

from .scripted import profile
from .support import snapshot, text_of

STEPS = [
    Requirement("draft", skill="write"),
    Requirement("edit", skill="write", depends_on=["draft"]),
]
PROFILES = [profile("poor", 0.95), profile("sound", 0.6)]
COST = 0.01


class Fleet:
    """Agents that outlive their callers. Each request is a line in a file, and costs the same."""

    def __init__(self, path):
        self.path = path

    def sent(self):
        return self.path.read_text().split() if self.path.exists() else []

    async def __call__(self, call):
        if "message" in call.params:
            with self.path.open("a") as file:
                print(call.params["message"]["messageId"], file=file)
            yield snapshot("WORKING")
            await asyncio.sleep(0.01)  # so that its id has a commit of its own
        yield snapshot("COMPLETED", call.agent_id, report={"cost": COST})


async def judge(start, output):
    await asyncio.sleep(0.01)  # and likewise its result
    return (start.requirement, start.agent_id) != ("draft", "poor")


def work(journal, fleet, name):
    agents = [replace(each.agent, max_concurrent=1) for each in PROFILES]
    router = JournaledRouter(agents, journal, weights=RouterWeights.in_money())
    task, pool = Task(name, STEPS, value=5), journal.pool("acme", 1)
    running = Dispatcher(PROFILES, fleet).run(router, task, "Go.", judge, pool=pool)
    return asyncio.run(asyncio.wait_for(running, 60)), router, pool


class AnyStore:
    def is_killed_at(self, moment, fleet):
        """Moments 0 and 1 are just before and just after its first commit, and so on."""
        if not (pid := os.fork()):
            moments, transaction = itertools.count(), Database.transaction

            def mortal(*arguments, **locks):
                if not locks.get("locks_runs"):  # a renewal of its lease
                    return transaction(*arguments, **locks)
                next(moments) == moment and os.kill(os.getpid(), signal.SIGKILL)
                outcome = transaction(*arguments, **locks)
                next(moments) == moment and os.kill(os.getpid(), signal.SIGKILL)
                return outcome

            try:
                with mock.patch.object(Database, "transaction", mortal):
                    work(Journal(connect(self.where)), fleet, "t")
            finally:
                os._exit(0)
        return os.WIFSIGNALED(os.waitpid(pid, 0)[1])

    def check_the_books(self, fleet):
        with Journal(self.store()) as journal, mock.patch("sprix_a2a.client.jobs._GRACE_S", 0):
            run, router, pool = work(journal, fleet, "t")
            found, sent = report(journal), fleet.sent()
            self.assertEqual((run.status, text_of(run.outputs["draft"])), ("done", "sound"))
            self.assertEqual((len(set(sent)), results_in(router)), (3, 3))
            self.assertEqual((found["done"], found["success"], pool.reserved), (1, 1, 0))
            for billed in (run.spent.billed, pool.spent - pool.estimated):
                self.assertAlmostEqual(billed, 3 * COST)
            for total in (pool.spent, found["spend"]):
                self.assertAlmostEqual(total, run.spent.total)
            # A kill between a start's commit and its remote id leaves one message in doubt.
            self.assertIn(found["resent"], {len(sent) - 3, 1})
            self.assertAlmostEqual(run.spent.estimated, found["resent"] * COST)
            kinds = [record["kind"] for record in journal.records()]
            self.assertEqual(
                [kinds.count(kind) for kind in ("start", "completed", "done")], [3, 3, 1]
            )
            self.assertEqual(journal.unfinished_runs(), [])

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_the_run_the_pool_the_learning_and_the_report_always_agree(self):
        for moment in itertools.count():
            with self.subTest(moment), tempfile.TemporaryDirectory() as folder:
                self.setUp()  # a new journal
                is_killed = self.is_killed_at(moment, fleet := Fleet(Path(folder, "sent")))
                self.check_the_books(fleet)
            if not is_killed:
                break
        self.assertIn(moment, range(2 * 3 * 2, 2 * 3 * 4 + 1))  # two to four commits an attempt


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    def test_a_task_of_one_step_takes_at_most_25_round_trips(self):
        async def sound_judge(start, output):
            await asyncio.sleep(0.05)
            return True

        router = JournaledRouter([replace(PROFILES[0].agent, max_concurrent=1)], self.journal())
        pool, task = router.journal.pool("acme", 1), Task("t", STEPS[:1])
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(self.connection, "cursor", wraps=self.connection.cursor) as trips,
        ):
            dispatcher = Dispatcher(PROFILES, Fleet(Path(folder, "sent")))
            run = asyncio.run(dispatcher.run(router, task, "Go.", sound_judge, pool=pool))
        self.assertEqual(run.status, "done")
        self.assertIn(trips.call_count, range(4, 26))
