"""`erase` and `prune` remove all that they should, and no worker notices."""

import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest import mock

from sprix_sage import (
    Completed,
    InputError,
    JournalError,
    Observation,
    Requirement,
    StaleRunError,
    Task,
    TaskRun,
)
from sprix_sage.journal import erasure
from sprix_sage.journal.repair import repair
from sprix_sage.journal.sqlite import SQLiteStore

from .on_call import OnCall, Worker, now
from .stores import OnPostgres, OnSQLite
from .test_formats import AGENTS
from .test_journal_formats import FromPostgres, FromSQLite
from .tiers import sized

LEAVER = {"tenant": "leaver"}


class Removing(OnCall):
    def setUp(self):
        super().setUp()
        caught = warnings.catch_warnings()
        caught.__enter__()
        self.addCleanup(caught.__exit__)
        warnings.simplefilter("error", UserWarning)

    def assert_gone(self, text):
        self.assertNotIn(text, repr(self.rows()) + repr(self.journal().records()))
        for path in () if "://" in self.where else Path(self.where).parent.iterdir():
            # Another process reads it, since closing a file drops this one's locks on it.
            read = subprocess.run(
                [sys.executable, "-c", CAT, path], capture_output=True, check=True
            )
            self.assertEqual((path.name, read.stdout.count(text.encode())), (path.name, 0))

    def learned(self, router=None):
        router = router or self.worker().router
        router.sync()
        return router.export_state()


CAT = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"


class AnyStore(Removing):
    # Erasing

    def test_a_tenant_goes_from_every_table_and_the_others_stay_whole(self):
        worker = self.worker()
        for who in ("leaver", "stayer"):
            worker.done(f"{who}-done", who)
            worker.done(f"{who}-unsaved", who, attach=False)
            worker.blocked(f"{who}-blocked", who)
            worker.router.record_verdict(f"{who}-done", "x", 0)
            worker.router.route(Task(f"{who}-routed", [Requirement("x")], labels={"tenant": who}))
            worker.journal.append({"note": who, "labels": {"tenant": who}})
        others = [record for record in worker.journal.records() if "leaver" not in repr(record)]
        self.assertEqual(self.found("erase", "--label", "tenant=leaver")["tasks"], 4)
        self.assert_gone("leaver")
        self.assertEqual(worker.journal.records()[: len(others)], others)
        self.assertEqual(len(self.rows()["sprix_attempts"]), 2)
        self.assertEqual(
            [run["task_id"] for run in worker.journal.status()["runs"]], ["stayer-blocked"]
        )

    def test_learning_and_spend_stay_for_a_worker_that_is_behind_ahead_or_new(self):
        removals = (lambda j: j.erase(labels=LEAVER)), (lambda j: j.prune(now() + 1000))
        for turn, remove in enumerate(removals):
            behind, ahead = self.worker(), self.worker()
            for n in range(6):
                ahead.done(f"t{turn}-{n}", ("stayer", "leaver")[n % 2])
            before = self.learned(ahead.router), ahead.pool.spent
            remove(self.journal())
            for each in (behind, ahead, self.worker()):
                self.assertEqual((self.learned(each.router), each.pool.spent), before)
        self.assertFalse(any(repair(self.journal())))

    def test_a_task_goes_from_evidence_that_it_shares_and_the_key_stays(self):
        behind, worker = self.worker(), self.worker()
        results = [Observation("main", "x", 0, task_id=name) for name in ("leaver", "stayer")]
        worker.router.observe(results, key="batch")
        before = self.learned(worker.router)
        self.assertEqual(worker.journal.erase("leaver"), 1)
        self.assert_gone("leaver")
        self.assertIn("stayer", repr(worker.journal.records()))
        self.assertFalse(worker.router.observe(results, key="batch"))
        self.assertEqual([self.learned(behind.router), self.learned()], [before] * 2)

    def test_an_erased_or_pruned_import_is_not_learned_again(self):
        self.worker()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.csv")
            path.write_text("agent_id,task_id,score\nmain,leaver,1\nmain,stayer,0\n")
            self.printed("import", path, "--skill", "x")
            before = self.learned()
            for removal in (["erase", "leaver"], ["prune", "--before", "2999-01-01"]):
                self.printed(*removal)
                self.printed("import", path, "--skill", "x")
                self.assert_gone("leaver")
                self.assertEqual(self.learned(), before)

    def test_what_repair_set_aside_and_what_it_has_yet_to_find_go_too(self):
        worker = self.worker()
        spoil = "UPDATE {} SET body = SUBSTR(body, 1, LENGTH(body) - 1) WHERE {}"
        worker.done("one", "leaver")
        self.sql(spoil.format("sprix_runs", "1 = 1"))
        self.sql(spoil.format("sprix_records", "position IS NULL"))
        repair(worker.journal)
        worker.done("two", "leaver")
        self.sql(spoil.format("sprix_records", "position IS NULL AND body IS NOT NULL"))
        worker.journal.erase(labels=LEAVER)
        self.assert_gone("leaver")

    def test_labels_must_all_match_exactly(self):
        router = self.worker().router
        labelled = {"both": {"a": "1", "b": "%"}, "one": {"a": "1"}, "like": {"a": "1", "b": "x%"}}
        for task_id, labels in labelled.items():
            router.route(Task(task_id, [Requirement("x")], labels=labels))
        self.assertEqual(router.journal.erase(labels=labelled["both"]), 1)
        self.assertEqual([r["task_id"] for r in router.journal.records()], ["one", "like"])

    def test_ids_that_differ_only_past_what_is_indexed_are_told_apart(self):
        worker, start = self.worker(), "é" * 200
        worker.done(start + "leaver"), worker.done(start + "stayer")
        worker.journal.erase(start + "leaver")
        self.assert_gone("leaver")
        self.assertEqual(len(self.rows()["sprix_attempts"]), 1)
        self.assertTrue(worker.router.record_verdict(start + "stayer", "x", 0))

    def test_a_live_run_is_refused_and_nothing_is_erased(self):
        worker = self.worker()
        for state in ("running", "asking", "held", "blocked"):
            worker.done(f"{state}-done", state)
            getattr(worker, state)(state, state)
        worker.journal.retry("blocked")
        worker.running("unsaved", "unsaved", attach=False)
        for state in ("running", "asking", "held", "blocked", "unsaved"):
            self.assert_refused(f"is active: '{state}'", "erase", "--label", f"tenant={state}")

    def test_a_run_that_is_retried_in_the_midst_of_an_erase_stays_whole(self):
        worker, request = self.worker(), erasure.RecordRemover
        worker.blocked("t")

        def retry_first(tables):
            worker.journal.retry("t")
            return request(tables)

        before = worker.journal.records("t")
        with mock.patch.object(erasure, "RecordRemover", retry_first):
            self.assertRaisesRegex(InputError, "is active", self.journal().erase, "t")
        self.assertEqual(worker.journal.records("t"), before)

    def test_a_canceled_run_whose_worker_died_goes_and_its_reservation_stays_spent(self):
        for spent, remove in enumerate((lambda j: j.erase("t"), lambda j: j.prune(now() + 9)), 1):
            worker = self.worker()
            worker.running("t")
            worker.journal.cancel("t")
            self.let_leases_end()
            remove(self.journal())
            self.assertEqual((worker.journal.status()["runs"], worker.pool.spent), ([], spent))

    def test_a_copy_that_never_read_its_cancel_cannot_bring_an_erased_run_back(self):
        worker = self.worker()
        run = worker.held("leaver")
        worker.journal.cancel("leaver")
        with mock.patch("sprix_sage.journal.removal.OBEYED_WITHIN_MS", 100):
            self.journal().erase("leaver")
        self.assertRaises(StaleRunError, lambda: (run.approve(), run.advance(now())))
        self.assertEqual((worker.journal.saved_run("leaver"), worker.pool.reserved), (None, 0))
        self.assertEqual(worker.done("leaver").status, "done")

    # Pruning

    def test_runs_that_may_go_on_keep_every_row(self):
        worker = self.worker()
        for state in ("running", "asking", "held", "blocked"):
            getattr(worker, state)(state)
        worker.running("unsaved", attach=False)
        worker.journal.retry("blocked")
        before = self.rows()
        self.assertEqual((worker.journal.prune(now() + 1000), self.rows()), (0, before))

    def test_a_waiting_run_is_charged_once_though_its_worker_died_before_the_prune(self):
        self.worker().asking("t")
        self.let_leases_end()
        later = self.worker()
        later.journal.prune(now() + 1000)
        run = TaskRun.from_dict(later.router, later.journal.take_run("t"), pool=later.pool)
        run.report(Completed("t#1", 1, cost=0.75), now())
        self.assertEqual(later.pool.spent, 0.75)

    def test_a_run_that_spans_the_time_is_kept_whole(self):
        worker = self.worker()
        worker.done("old")
        run = worker.running("t")
        time.sleep(0.01)
        between = now()
        time.sleep(0.01)
        run.report(Completed("t#1", 1, cost=1), now())
        before = worker.journal.records("t")
        worker.journal.prune(between)
        self.assertEqual((worker.journal.records("t"), worker.journal.records("old")), (before, []))

    def test_a_journal_stops_growing(self):
        sizes = []
        for batch in range(3):
            with self.journal() as journal:
                worker = Worker(journal)
                for n in range(2):
                    worker.done(f"done-{batch}-{n}"), worker.done("the same id")
                    worker.blocked(f"blocked-{batch}-{n}")
                    worker.router.record_verdict(f"done-{batch}-{n}", "x", 0)
                    worker.running(f"unsaved-{batch}-{n}", attach=False)
                    journal.cancel(worker.asking(f"canceled-{batch}-{n}").task.task_id)
            self.let_leases_end()
            self.journal().prune(now() + 1000)
            sizes.append({table: len(rows) for table, rows in self.rows().items()})
        self.assertEqual(sizes[2], sizes[0])
        self.assertEqual(self.journal().prune(now() + 1000), 2)  # the fences of the canceled
        self.assertEqual(self.sql("SELECT * FROM sprix_workers"), [])

    def test_workers_go_on_through_erasing_and_pruning_and_agree_afterwards(self):
        workers, count = [self.worker() for _ in range(2)], sized(10, 150)

        def work(worker):
            for n in range(count):
                worker.done(f"{workers.index(worker)}-{n}")

        operator = self.worker()
        with ThreadPoolExecutor(2) as threads:
            jobs, extra = [threads.submit(work, worker) for worker in workers], 0
            while not all(job.done() for job in jobs):
                extra += 1
                operator.done(f"leaver-{extra}", "leaver")
                operator.journal.erase(labels=LEAVER)
                operator.journal.prune(now() + 1000)
            [job.result() for job in jobs]
        learned, results = self.learned(), 2 * count + extra
        self.assertEqual((learned["results_seen"], operator.pool.spent), ({"x": results}, results))
        self.assertEqual([self.learned(worker.router) for worker in workers], [learned] * 2)
        self.assert_gone("leaver")


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    def test_no_copy_is_left_in_a_page_that_was_rearranged_or_freed(self):
        journal, dice = self.journal(), random.Random(0)
        rows = [(dice.choice(["leaver", "stayer"]), dice.random()) for _ in range(2_000)]
        with closing(sqlite3.connect(self.where)) as earlier_release, earlier_release:
            earlier_release.execute("PRAGMA secure_delete = OFF")
            insert = "INSERT INTO sprix_records (task, written_ms, body) VALUES (?, 0, ?)"
            for who, n in rows:
                body = f'{{"task_id":"{n}{who}","labels":{{"tenant":"{who}"}}}}'
                earlier_release.execute(insert, (f"{n}{who}", body))
            earlier_release.execute("DELETE FROM sprix_records WHERE id % 3 = 0")
        journal.erase(labels=LEAVER)
        self.assert_gone("leaver")

    def test_an_erase_that_a_reader_holds_up_says_so_and_is_finished_by_the_next(self):
        self.worker().done("leaver")
        with closing(sqlite3.connect(self.where, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM sprix_records").fetchall()
            erase = self.journal(timeout_ms=50).erase
            self.assertRaisesRegex(JournalError, "run the same erase again", erase, "leaver")
        self.assertEqual(erase("leaver"), 0)
        self.assert_gone("leaver")

    def test_a_scrub_that_outlasts_the_timeout_and_the_lease_only_pauses_a_worker(self):
        worker, write = self.worker(timeout_ms=100, lease_ms=300), SQLiteStore.write
        worker.done("leaver"), worker.running("live")
        has_begun, seen = threading.Event(), []

        def slowly(store, statement, *values):
            if statement == "VACUUM":
                store.begin()
                has_begun.set()
                time.sleep(1)
                seen.extend(self.journal(create=False).status()["runs"])
                store.roll_back()
            return write(store, statement, *values)

        with (
            mock.patch.object(SQLiteStore, "write", slowly),
            mock.patch.object(SQLiteStore, "scrub_ms", lambda store: 10_000),
            ThreadPoolExecutor(1) as threads,
        ):
            erasing = threads.submit(self.journal().erase, "leaver")
            has_begun.wait(10)
            time.sleep(0.2)  # so that the lease's thread is waiting too
            self.assertEqual((worker.done("next").status, erasing.result()), ("done", 1))
        self.assertEqual([run["worker_alive"] for run in seen], [True])


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass


class EarlierJournal(Removing):
    def worker(self):
        return Worker(self.journal(), AGENTS)

    def test_status_reads_it_as_it_is(self):
        before, status = self.contents(), self.found("status")
        runs = [(run["task_id"], run["abandoned"]) for run in status["runs"]]
        self.assertEqual(runs, [] if self.fixture == "journal-1" else [("letter", True)])
        self.printed("status"), self.printed("status", "--prometheus")
        self.assertEqual(self.contents(), before)

    def test_a_refused_command_does_not_upgrade_it(self):
        self.assert_refused("no task", "erase", "nothing")
        self.assert_refused("never heard", "disable", "nobody")

    def test_its_agents_can_be_disabled(self):
        self.assertTrue(self.found("disable", "bo")["disabled"])

    def test_a_task_is_erased_and_nothing_is_unlearned(self):
        before = self.learned()
        if self.fixture == "journal-1":  # which had no labels
            self.printed("erase", "memo")
        else:
            self.printed("cancel", "letter")
            self.printed("erase", "--label", "tenant=acme")
        self.assert_gone("memo")
        self.assertEqual(self.learned(), before)

    def test_it_is_pruned_and_nothing_is_unlearned(self):
        before = self.learned(), self.journal().records("letter")
        with mock.patch("sprix_sage.journal.pruning.now_ms", lambda: 2**50):
            self.journal().prune(2**50)
        self.assertEqual((self.learned(), self.journal().records("letter")), before)
        self.assertNotIn("memo", repr(self.rows()))


for _version in (1, 2, 3):
    for _store in (FromSQLite, FromPostgres):
        _name, _own = f"Version{_version}{_store.__name__}", {"fixture": f"journal-{_version}"}
        globals()[_name] = type(_name, (EarlierJournal, _store, unittest.TestCase), _own)
