"""Several copies of one run: only its holder moves it on, and the others disturb nobody."""

import time
import unittest
from unittest import mock

from sprix_sage import Completed, Failed, InputError, Requirement, TaskRun, Waiting
from sprix_sage.journal.inbox import Inbox
from sprix_sage.journal.store import StoreError

from .stores import OnPostgres, OnSQLite
from .workers import ONE_SLOT, OPEN, Workers, figures, finish


class AnyStore(Workers):
    def started(self, worker, **options):
        worker.journal.attach(run := worker(**options), log=True)
        run.advance(0)
        return run

    def test_an_old_copy_holds_no_slot_once_another_worker_has_ended_its_attempt(self):
        first, second = self.worker(ONE_SLOT), self.worker(ONE_SLOT)
        old_copy = self.started(first)
        self.assertEqual((run := first("next")).advance(1), ())
        finish(second.take(), 2)
        self.assertEqual(len(run.advance(run.wake_at_ms)), 1)
        self.assertEqual(len(old_copy.open_attempts), 1)

    def test_a_stale_workers_bill_leaves_the_holder_its_slot_and_the_rest_of_its_money(self):
        first, second, third = (self.worker(ONE_SLOT, limit=10) for _ in range(3))
        stale = first(log=first.journal.append)
        stale.advance(0)
        first.journal.save_run(stale.to_dict())
        (holder := second.take()).advance(10)
        for cost, expected in ((None, (0, 0, 1)), (0.2, (0.2, 0, 0.8))):
            stale.report(Failed("t#1", "gone", cause="lost", cost=cost), 20)
            self.assertEqual(figures(second.pool), expected)
            self.assertEqual(third("next").advance(30), ())
        finish(holder, 900, cost=0.8)
        self.assertEqual(figures(second.pool), (0.8, 0, 0))
        self.assertTrue(third.router.record_verdict("t", "x", 0))

    def test_a_verdict_on_a_restored_copy_reaches_the_holder_and_leaves_it_the_run(self):
        worker = self.worker(OPEN)
        holder = self.started(worker)
        holder.add_steps([Requirement("y", skill="x", depends_on=["x"])])
        finish(holder, 1)
        copy = TaskRun.from_dict(worker.router, worker.journal.saved_run("t"))
        self.assertTrue(copy.record_verdict("x", 0))
        finish(holder, 2)
        self.assertEqual((holder.status, holder.record_verdict("x", 1)), ("done", False))

    def test_a_restored_run_goes_on_logging_to_its_journal(self):
        self.started(self.worker(OPEN))
        finish((worker := self.worker(OPEN)).take())
        self.assertEqual([r["kind"] for r in worker.journal.records()].count("done"), 1)

    def test_a_run_may_be_saved_by_hand_after_a_verdict(self):
        finish(run := self.started(worker := self.worker(OPEN)))
        run.record_verdict("x", 0)
        worker.journal.save_run(run.to_dict())
        self.assertEqual(worker.journal.saved_run("t"), run.to_dict())

    def test_a_run_that_outlives_its_pruned_rows_still_obeys(self):
        journal = (worker := self.worker(OPEN)).journal
        run = self.started(worker, max_attempts=1)
        for number in (1, 2):
            run.report(Failed(f"t#{number}", "no"), number)
            run.advance(number)
            if number == 1:
                journal.retry("t")
                run.advance(number)
        time.sleep(0.01)
        journal.prune(time.time() * 1000)
        self.assertIsNone(journal.saved_run("t"))
        run.retry()
        run.advance(3)
        journal.cancel("t")
        run.advance(4)
        self.assertEqual(run.status, "canceled")

    def test_a_commit_is_not_repeated_because_the_read_after_it_failed(self):
        worker = self.worker(OPEN)
        (run := worker(log=worker.journal.append)).advance(0)
        with mock.patch.object(Inbox, "read", side_effect=StoreError("the connection broke")):
            run.report(Completed("t#1", 1), 1)
        run.advance(2)
        self.assertEqual([r["kind"] for r in worker.journal.records()].count("done"), 1)

    def test_each_question_takes_one_answer(self):
        run = self.started(worker := self.worker(OPEN))
        for answer in ("first", "second"):
            run.report(Waiting("t#1", "Which?"), 1)
            worker.journal.answer("t", "x", answer)
            run.advance(2)
            self.assertEqual(run.answers, {"t#1": answer})
            run.take_answer("t#1", answer)
            self.assertRaisesRegex(InputError, "already", worker.journal.answer, "t", "x", "other")
            with run.attended(lambda: None):
                self.assertRaisesRegex(InputError, "on its way", run.answer, "x", "other")

    def test_an_answer_never_goes_to_a_later_question(self):
        run = self.started(worker := self.worker(OPEN))
        run.report(Waiting("t#1", "Sign in?"), 1)
        self.journal().answer("t", "x", "yes")
        run.report(Waiting("t#1", "Delete the backups?"), 2)
        run.advance(3)
        self.assertEqual(run.answers, {})
        self.assertIn("command_dropped", [r["kind"] for r in worker.journal.records()])


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
