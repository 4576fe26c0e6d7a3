"""Canceling, growing, retrying and judging a run afterwards, with saves in between."""

import copy
import pickle
import unittest

from sprix_sage import (
    Bid,
    Cancel,
    Completed,
    Failed,
    InputError,
    Journal,
    JournaledRouter,
    Observation,
    Progress,
    TaskRun,
    Waiting,
)

from .cases import coder, one_step
from .runs import Clock, agents_started, chain, fan, lone, pair, restored, started, step


class LifeCycle(unittest.TestCase):
    def setUp(self):
        self.router, self.records = pair(), []

    def begin(self, task=None, **options):
        return started(self.router, task, log=self.records.append, **options)

    def again(self, run):
        return restored(self.router, run, log=self.records.append)

    def logged(self, kind):
        return [record for record in self.records if record["kind"] == kind]

    def test_a_cancel_stops_the_work_and_keeps_outputs_and_late_bills(self):
        run, attempt = self.begin(chain(3))
        run.report(Completed(attempt, cost=1, output="kept"), 10)
        run.advance(10)
        run.cancel("the user left")
        run.cancel("twice")
        run = self.again(run)
        self.assertEqual(run.advance(20), (Cancel("t#2", "a", "the user left"),))
        run = self.again(run)
        run.report(Completed("t#2", cost=2, output="late"), 30)
        self.assertEqual((run.advance(30), run.status, run.wake_at_ms), ((), "canceled", None))
        self.assertEqual((run.outputs, run.spent), ({"s0": "kept"}, (3, 0)))
        self.assertEqual([r["reason"] for r in self.logged("canceled")], ["the user left"])

    def test_a_cancel_is_logged_once_whatever_the_run_was_doing(self):
        for before, after in (
            (Waiting("t#1", "which?"), None),
            (Failed("t#1", "wrong"), None),  # blocked
            (Failed("t#1", "429", cause="busy"), None),
            (None, Failed("t#1", "wrong")),
            (None, Completed("t#1")),
        ):
            with self.subTest(before=before, after=after):
                self.setUp()
                run, _ = self.begin(chain(), max_attempts=1)
                before and run.report(before, 1)
                run.advance(1)
                run.cancel()
                after and run.report(after, 2)
                self.assertEqual(agents_started(run.advance(2) + run.advance(3)), [])
                self.assertEqual((run.status, len(self.logged("canceled"))), ("canceled", 1))

    def test_a_cancel_withdraws_a_question_and_leaves_a_finished_run_alone(self):
        run = TaskRun(self.router, one_step(budget=0.1))
        run.advance(0)
        run.cancel()
        self.assertEqual((run.status, run.pending), ("canceled", None))
        run, attempt = self.begin()
        run.report(Completed(attempt), 1)
        run.cancel()
        self.assertEqual((run.status, self.logged("canceled")), ("done", []))

    def test_steps_can_be_added_during_the_work_and_after_it(self):
        run, attempt = self.begin()
        run.add_steps([step("last", "middle"), step("middle", "code")])
        run = self.again(run)
        run.report(Completed(attempt, 0.9, output="outline"), 1)
        clock = Clock().play(run)
        self.assertEqual(
            [start.inputs for _, start in clock.starts], [{"code": "outline"}, {"middle": None}]
        )
        run.add_steps([step("more", "code")])
        self.assertEqual(run.status, "running")
        Clock().play(run := self.again(run))
        self.assertEqual((run.status, len(run.task.requirements)), ("done", 4))
        self.assertEqual(
            [r["steps"] for r in self.logged("steps_added")], [["last", "middle"], ["more"]]
        )

    def test_an_added_step_is_filtered_and_approved_like_any_other(self):
        run, attempt = self.begin()
        run.add_steps([step("deploy", permissions=["prod"])])
        run.report(Completed(attempt), 1)
        self.assertEqual(run.advance(1), ())
        self.assertIn("missing_permissions:prod", run.blocked_reason)

        run = TaskRun(self.router, one_step(), needs_approval=lambda decision: True)
        run.advance(0)
        run.approve()
        run.add_steps([step("more")])
        self.assertEqual((run.advance(0), len(run.pending.assignments)), ((), 2))

    def test_a_log_may_steer_its_own_run(self):
        def log(record):
            kinds.append(record["kind"])
            if record["kind"] == "completed" and record["requirement"] == "code":
                run.add_steps([step("more", "code")])
            elif record["kind"] == "start" and record["requirement"] == "more":
                run.cancel()

        kinds = []
        run, attempt = started(self.router, log=log)
        run.report(Completed(attempt), 1)
        run.advance(1), run.advance(2)
        told = "decision start completed done steps_added decision start cancel canceled"
        self.assertEqual(" ".join(kinds), told)

    def test_a_retry_gives_back_every_attempt(self):
        run, _ = self.begin(max_attempts=2)
        run.report(Failed("t#1", "wrong"), 0)
        wrong = Clock(lambda start, now_ms: [(1, Failed(start.attempt_id, "wrong"))])
        for starts in (1, 3):
            self.assertEqual((len(wrong.play(run).starts), run.status), (starts, "blocked"))
            run = self.again(run)
            run.retry()
            run = self.again(run)
        self.assertEqual(len(self.logged("retry")), 2)

    def test_a_retry_asks_again_about_what_was_rejected(self):
        run = TaskRun(lone(), one_step(budget=0.1))
        run.advance(0)
        run.reject()
        run.advance(0)
        run.retry()
        self.assertEqual((run.advance(0), run.status), ((), "waiting"))

    def test_a_late_verdict_teaches_once_and_repeats_no_work(self):
        run, attempt = self.begin(accept_score=0.5)
        run.report(Completed(attempt, output="kept"), 1)
        before, run = self.router.trust("a").mean, self.again(run)
        self.assertTrue(run.record_verdict("code", 0.0))
        after, run = self.router.export_state(), self.again(run)
        self.assertFalse(run.record_verdict("code", 1.0))
        self.assertTrue(
            self.router.trust("a").mean < before and self.router.export_state() == after
        )
        self.assertEqual((run.advance(2), run.outputs), ((), {"code": "kept"}))
        self.assertEqual([record["score"] for record in self.logged("verdict")], [0.0])

    def test_a_journal_takes_a_verdict_once_from_any_number_of_copies(self):
        journal = Journal(":memory:")
        self.addCleanup(journal.close)
        self.router = router = JournaledRouter([coder("a", 0.9)], journal)
        run, attempt = self.begin()
        run.report(Completed(attempt), 1)
        self.again(run).record_verdict("code", 0.0)
        learned = router.export_state()
        self.again(run).record_verdict("code", 0.0)
        self.assertEqual(router.export_state(), learned)
        seen, decision = Observation("a", "code", 1.0), router.route(one_step())
        self.assertEqual([router.observe(seen, key="k") for _ in range(2)], [True, False])
        self.assertEqual([router.record_outcome(decision, 1, key="o") for _ in "12"], [True, False])

    def test_wrong_use_names_its_cause_and_changes_nothing(self):
        run, _ = self.begin()
        canceled = TaskRun(self.router, one_step(task_id="u"))
        canceled.cancel()
        saved, logged = run.to_dict(), len(self.records)
        for message, call in [
            ("cycle", lambda: run.add_steps([step("ok"), step("p", "q"), step("q", "p")])),
            ("'nowhere'", lambda: run.add_steps([step("p", "nowhere")])),
            ("'code'", lambda: run.add_steps([step("code")])),
            ("requirements", lambda: run.add_steps(["p"])),
            ("canceled", lambda: canceled.add_steps([step("p")])),
            ("is open", lambda: run.record_verdict("code", 1)),
            ("unknown step", lambda: run.record_verdict("other", 1)),
            ("score", lambda: run.record_verdict("code", 2)),
            ("only a blocked run", run.retry),
            ("only a blocked run", canceled.retry),
            ("reason", lambda: run.cancel(5)),
            ("no attempt", lambda: run.worth_judging("t#9")),
            ("no attempt", lambda: run.abandon("t#9")),
            ("a Completed", lambda: run.await_verdict(Progress("t#1"), 1)),
        ]:
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                call()
        self.assertEqual((run.to_dict(), len(self.records)), (saved, logged))


class Tenanted(TaskRun):
    tenant = None


class Saving(unittest.TestCase):
    def test_a_pickled_or_copied_run_goes_on_as_the_original(self):
        run = Tenanted(pair(max_concurrent=1), fan(3))
        run.tenant = "acme"
        for start in run.advance(0):
            run.report(Progress(start.attempt_id, 0.5, output=["half"]), 1)
        twins = [pickle.loads(pickle.dumps(run)), copy.deepcopy(run)]
        for each in (run, *twins):
            for start in each.open_attempts:
                each.report(Completed(start.attempt_id, 0.8), 2)
            Clock().play(each)
        for twin in twins:
            self.assertEqual(
                (twin.to_dict(), twin.status, twin.tenant), (run.to_dict(), "done", "acme")
            )

    def test_the_revision_rises_whenever_the_saved_run_differs(self):
        run = TaskRun(lone(), one_step(budget=0.5), max_attempts=1)
        for change in (
            lambda run: run.advance(0),
            lambda run: run.approve(),
            lambda run: run.advance(0),
            lambda run: run.report(Progress("t#1"), 1),
            lambda run: run.reset_silence("t#1", 2),
            lambda run: run.await_verdict(Completed("t#1"), 3),
            lambda run: run.report(Completed("t#1"), 4),
            lambda run: run.advance(5, [Bid("a", "t", 1, 1)]),
            lambda run: run.record_verdict("code", 1),
            lambda run: run.add_steps([step("more")]),
            lambda run: run.cancel(),
        ):
            run = restored(lone(), run)
            before = run.to_dict()["revision"]
            change(run)
            self.assertGreater(run.to_dict()["revision"], before)

    def test_a_start_that_the_caller_never_got_is_not_open(self):
        run = TaskRun(lone(), one_step(), log=lambda record: 1 / 0)
        self.assertRaises(ZeroDivisionError, run.advance, 0)
        run = restored(lone(), run)
        self.assertEqual(run.open_attempts, ())
        self.assertEqual(run.advance(1), run.open_attempts)
