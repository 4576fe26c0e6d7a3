"""A journal that any release wrote must open, whole, in both stores. Never edit a fixture."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from sprix_sage import (
    Completed,
    JournaledRouter,
    JournalError,
    Observation,
    Requirement,
    StaleRunError,
    Task,
    TaskRun,
    Waiting,
    replay,
)
from sprix_sage.journal.journal import tables_of
from sprix_sage.journal.repair import repair

from .stores import OnPostgres, OnSQLite
from .test_command_line import command
from .test_formats import AGENTS, FOLDER
from .test_saved_runs import saved
from .test_stores import ask, start_reader

# Upgrades a journal, and is killed just after the first statement that has the given words.
KILLED_MIDWAY = """
import os, signal, sys
from sprix_sage import Journal
from sprix_sage.journal.postgres import PostgresStore
from sprix_sage.journal.sqlite import SQLiteStore
from sprix_sage.tests.stores import connect

where, words = sys.argv[1:]
store = PostgresStore if "://" in where else SQLiteStore
write = store.write

def write_and_die(self, statement, *values):
    count = write(self, statement, *values)
    if words in statement:
        os.kill(os.getpid(), signal.SIGKILL)
    return count

store.write = write_and_die
Journal(connect(where)).append({})
"""


class AnyOldJournal:
    def figures(self):
        asked = ("report", "--by", "agent"), ("explain", "memo")
        return [json.loads(command(name, self.where, *more, "--json")[1]) for name, *more in asked]

    def test_reports_change_nothing_in_it_and_its_upgrade_changes_nothing_in_them(self):
        contents, before = self.contents(), self.figures()
        self.assertEqual(self.contents(), contents)
        self.assertAlmostEqual(before[0]["spend"], self.spend)
        self.journal().append({})
        self.assertEqual(self.figures(), before)

    @unittest.skipUnless(os.name == "posix", "needs SIGKILL")
    def test_an_upgrade_that_is_killed_midway_loses_nothing(self):
        def held():
            with self.journal() as journal:
                pool = journal.pool("acme", 10)
                runs = [run["task"] for run in journal.unfinished_runs()]
                return journal.records(), runs, pool.spent, pool.estimated, self.figures()

        before, version = held(), self.sql("SELECT schema_version FROM sprix_journal")
        for words in ("DROP TABLE sprix_holds", "is_from_log, written_ms", "SET schema_version"):
            child = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, self.where, words])
            self.assertEqual(child.returncode, -signal.SIGKILL)
            self.assertEqual(self.sql("SELECT schema_version FROM sprix_journal"), version)
        self.assertFalse(any(repair(self.journal())))
        self.assertEqual(self.sql("SELECT schema_version FROM sprix_journal"), [(4,)])
        self.assertEqual(held(), before)


class VersionOneJournal(AnyOldJournal):
    fixture, spend = "journal-1", 0.75  # as the last release reported it

    def test_it_holds_its_learning_its_keys_and_its_story_and_takes_more(self):
        journal = self.journal()
        router, count = JournaledRouter(AGENTS, journal), len(journal.records())
        router.observe([Observation("ada", "draft", 0.5)], key="history")
        self.assertEqual(router.export_state()["results_seen"], {"draft": 2, "edit": 7})
        router.observe([Observation("ada", "draft", 0.5)])
        self.assertEqual((count, len(journal.records())), (16, 17))
        self.assertRegex(command("explain", self.where, "memo")[1], "(?s)out of memory.*held")
        self.assertIn("missing_skills", command("explain", self.where, "art")[1])
        self.assertIn("Brier score", command("report", self.where)[1])

    def test_reading_changes_nothing_and_every_row_is_understood(self):
        before, journal = self.contents(), self.journal()
        JournaledRouter(AGENTS, journal)
        entries = list(tables_of(journal).records.scan())
        self.assertEqual(len([replay(e.record) for e in entries if e.trace()]), 3)
        self.assertEqual(len([e for e in entries if e.change()]), 5)
        self.assertEqual((journal.unfinished_runs(), journal.saved_run("memo")), ([], None))
        journal.close()
        self.assertEqual(self.contents(), before)

    def test_workers_that_start_together_upgrade_it_once_and_a_reader_keeps_up(self):
        reader, barrier = self.journal(), threading.Barrier(4)
        before = reader.records()

        def start(number):
            journal = self.journal()
            barrier.wait()
            journal.save_run(saved(str(number), 1))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(start, range(4)))
        self.assertEqual(self.sql("SELECT schema_version FROM sprix_journal"), [(4,)])
        self.assertEqual((reader.records(), len(reader.unfinished_runs())), (before, 4))

    def test_an_upgrade_that_fails_midway_leaves_version_one(self):
        self.sql("CREATE TABLE sprix_damaged (mine TEXT)")
        journal = self.journal()
        self.assertRaisesRegex(JournalError, "still at version 1", journal.append, {})
        self.assertEqual(self.sql("SELECT schema_version FROM sprix_journal"), [(1,)])
        self.sql("DROP TABLE sprix_damaged")
        self.assertFalse(any(repair(journal)))
        self.assertEqual(self.sql("SELECT schema_version FROM sprix_journal"), [(4,)])
        self.assertEqual(len(journal.records()), 16)


class VersionTwoJournal(AnyOldJournal):
    fixture, spend = "journal-2", 0.75  # as the last release reported it

    def test_it_holds_its_learning_its_keys_its_story_and_its_runs(self):
        journal = self.journal()
        router = JournaledRouter(AGENTS, journal, "ada")
        self.assertFalse(router.observe([Observation("ada", "draft", 0.5)], key="history"))
        self.assertEqual(router.export_state()["results_seen"], {"edit": 3})
        self.assertEqual((len(journal.records()), any(repair(journal))), (20, False))
        traces = [record for record in journal.records() if record["kind"] == "trace"]
        self.assertEqual([replay(trace).task_id for trace in traces], ["memo", "memo", "letter"])
        self.assertIn("out of memory", command("explain", self.where, "memo")[1])
        self.assertIn("acme", command("report", self.where, "--by", "tenant")[1])
        self.assertEqual(self.sql("SELECT body FROM sprix_damaged"), [("{",)])

        self.assertEqual(TaskRun.from_dict(router, journal.saved_run("memo")).status, "done")
        (run,) = [TaskRun.from_dict(router, each) for each in journal.unfinished_runs()]
        run.report(Completed("letter#1", 0.9), 200)
        run.advance(200)
        journal.save_run(run.to_dict())
        self.assertEqual((run.status, journal.unfinished_runs()), ("done", []))

    def test_its_runs_are_nobodys_until_one_is_taken(self):
        one, other, before = self.journal(), self.journal(), self.contents()
        (letter,) = one.unfinished_runs(abandoned=True)
        self.assertEqual((one.pool("acme", 1, period="day").spent, self.contents()), (0, before))
        self.assertEqual(
            (one.take_run("letter"), other.unfinished_runs(abandoned=True)), (letter, [])
        )
        self.assertRaises(StaleRunError, other.save_run, letter | {"revision": 99})

        limited = [replace(agent, max_concurrent=1) for agent in AGENTS]
        run = TaskRun.from_dict(JournaledRouter(limited, one), letter)
        run.advance(100)
        again = TaskRun(JournaledRouter(limited, other), replace(run.task, task_id="memo"))
        self.assertEqual(again.advance(100), ())
        other.save_run(again)
        self.assertEqual(one.saved_run("memo")["run_id"], again.run_id)


class VersionThreeJournal(AnyOldJournal):
    fixture, spend = "journal-3", 4.653846154  # as the last release reported it

    def test_it_holds_its_learning_its_verdicts_and_its_story(self):
        journal = self.journal()
        router = JournaledRouter(AGENTS, journal, "ada")
        self.assertFalse(router.observe([Observation("ada", "draft", 0.5)], key="history"))
        self.assertFalse(any(repair(journal)))
        traces = [record for record in journal.records() if record["kind"] == "trace"]
        self.assertEqual([replay(trace).task_id for trace in traces], ["memo", "memo", "letter"])
        verdicts = [router.record_verdict("memo", step, 0) for step in ("draft", "edit")]
        self.assertEqual(verdicts, [False, True])
        self.assertIn("acme", command("report", self.where, "--by", "tenant")[1])

    def test_its_verdict_is_in_its_row_and_its_runs_inbox_and_is_no_audit(self):
        self.journal().append({})
        given = "SELECT step, is_audit FROM sprix_attempts WHERE verdict IS NOT NULL"
        self.assertEqual(self.sql(given), [("draft", 0)])
        self.assertEqual(self.sql("SELECT task, is_open FROM sprix_inbox"), [("memo", 0)])

    def test_each_of_its_charges_is_in_the_one_row_of_its_attempt(self):
        self.journal().append({})
        rows = self.sql("SELECT task, number, pool FROM sprix_attempts ORDER BY task, number")
        logged = {r["attempt_id"] for r in self.journal().records() if r.get("kind") == "start"}
        self.assertEqual([f"{task}#{number}" for task, number, _ in rows], sorted(logged))
        self.assertEqual({pool for *_, pool in rows}, {"acme"})

    def test_its_pool_is_settled_by_the_run_that_a_dead_worker_left(self):
        journal = self.journal()
        pool = journal.pool("acme", 10, period="month")
        (letter,) = journal.unfinished_runs(abandoned=True)
        self.assertEqual((letter["attempts"][0]["cost"], pool.reserved), (0.5, 0))
        self.assertAlmostEqual(pool.spent - pool.estimated, 3)
        self.assertGreater(pool.estimated, 0)
        run = TaskRun.from_dict(
            JournaledRouter(AGENTS, journal), journal.take_run("letter"), pool=pool
        )
        run.report(Completed("letter#1", 0.9, cost=1), letter["now_ms"])
        journal.save_run(run)
        self.assertEqual((pool.spent, pool.estimated, journal.unfinished_runs()), (3.5, 0, []))
        self.assertAlmostEqual(self.figures()[0]["spend"], 3.5)


def write_version_four(journal):
    """What the fixtures `journal-4` were made by, after which this worker died."""
    router, pool = JournaledRouter(AGENTS, journal), journal.pool("acme", 10)
    router.observe([Observation("ada", "draft", 0.5)], key="history")

    def started(task_id, **options):
        steps = [Requirement("draft", text="A memo on the rent.")]
        run = TaskRun(router, Task(task_id, steps, labels={"tenant": "acme"}), pool=pool, **options)
        journal.attach(run, log=True)
        run.advance(0)
        return run

    started("memo").report(Completed("memo#1", 1, 0.75, "a memo"), 900)
    router.record_verdict("memo", "draft", 0.25, audit=True)
    started("letter").report(Waiting("letter#1", "To whom?"), 100)
    journal.answer("letter", "draft", "The landlord.", by="on-call")
    started("notice", needs_approval=lambda decision: True)
    journal.disable_agent("bo", by="on-call")


class VersionFourJournal:
    fixture = "journal-4"

    def test_it_holds_its_learning_its_audit_its_switch_and_its_story(self):
        journal = self.journal()
        router, status = JournaledRouter(AGENTS, journal), journal.status()
        self.assertFalse(router.observe([Observation("ada", "draft", 0.5)], key="history"))
        self.assertFalse(router.record_verdict("memo", "draft", 1) or any(repair(journal)))
        traces = [record for record in journal.records() if record["kind"] == "trace"]
        self.assertEqual({replay(trace).task_id for trace in traces}, {"memo", "letter", "notice"})
        codes = {run["task_id"]: run["code"] for run in status["runs"]}
        self.assertEqual(codes, {"letter": "input", "notice": "approval"})
        self.assertEqual([a["agent_id"] for a in status["agents"] if a["disabled"]], ["bo"])
        report = json.loads(command("report", self.where, "--json")[1])
        self.assertEqual((report["done"], report["judge"]["audited"]), (1, 1))

    def test_the_run_that_a_dead_worker_left_gets_its_answer_and_settles_its_pool(self):
        journal = self.journal()
        router, pool = JournaledRouter(AGENTS, journal), journal.pool("acme", 10)
        run = TaskRun.from_dict(router, journal.take_run("letter"), pool=pool)
        run.advance(200)
        self.assertEqual(run.answers, {"letter#1": "The landlord."})
        run.report(Completed("letter#1", 1, 0.5), 300)
        self.assertEqual((pool.spent, pool.estimated, pool.reserved), (1.25, 0, 0))
        self.assertIn("done", [record["kind"] for record in journal.records("letter")])


class FromSQLite(OnSQLite):
    def setUp(self):
        super().setUp()
        shutil.copy(FOLDER / f"{self.fixture}.sqlite", self.where)

    def test_it_is_read_with_no_write_access(self):
        with self.journal() as journal:
            expected = f"{len(journal.records())} {journal.unfinished_runs()}"
        self.assertEqual(ask(start_reader(self, self.where)), expected)


class FromPostgres(OnPostgres):
    def setUp(self):
        super().setUp()
        self.sql((FOLDER / f"{self.fixture}.postgres.sql").read_text("utf-8"))


class OneInSQLite(VersionOneJournal, FromSQLite, unittest.TestCase):
    pass


class OneInPostgres(VersionOneJournal, FromPostgres, unittest.TestCase):
    pass


class TwoInSQLite(VersionTwoJournal, FromSQLite, unittest.TestCase):
    pass


class TwoInPostgres(VersionTwoJournal, FromPostgres, unittest.TestCase):
    pass


class ThreeInSQLite(VersionThreeJournal, FromSQLite, unittest.TestCase):
    pass


class ThreeInPostgres(VersionThreeJournal, FromPostgres, unittest.TestCase):
    pass


class FourInSQLite(VersionFourJournal, FromSQLite, unittest.TestCase):
    pass


class FourInPostgres(VersionFourJournal, FromPostgres, unittest.TestCase):
    pass
