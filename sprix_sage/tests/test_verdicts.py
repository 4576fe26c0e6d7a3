"""A verdict by task id, from a worker that never saw the run, is the run's own verdict."""

import asyncio
import itertools
import json
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from sprix_sage import (
    Completed,
    InputError,
    Journal,
    JournalError,
    Requirement,
    Task,
    TaskRun,
    drive,
)
from sprix_sage.journal import verdicts
from sprix_sage.reports.report import report

from .stores import OnPostgres, OnSQLite
from .workers import OPEN, SPARE, Workers, finish, router_on

STEPS = [Requirement("one", 3, skill="x"), Requirement("two", skill="x", depends_on=["one"])]


def played(journal, scores, **options):
    run = TaskRun(router_on(journal, OPEN, SPARE), Task("t", STEPS, value=20), **options)
    for now_ms, score in enumerate(scores):
        (start,) = run.advance(1000 * now_ms)
        run.report(Completed(start.attempt_id, score, cost=1), 1000 * now_ms + 900)
    return run


class AsTheRunWould(unittest.TestCase):
    def written(self, scores, by_run):
        """What a journal holds after a verdict on each step, in no particular order."""
        with Journal(":memory:") as journal:
            run, web = played(journal, scores, log=journal.append), router_on(journal, OPEN, SPARE)
            for step, score, is_by_run in zip(("one", "two"), (0.25, 1), by_run):
                calls = [run.record_verdict, lambda *verdict: web.record_verdict("t", *verdict)]
                first, second = calls if is_by_run else reversed(calls)
                answers = [first(step, score), second(step, 0.5), first(step, 0.5)]
                self.assertEqual(answers, [True, False, False])
            web.sync()
            records = [record | {"run_id": None, "at_ms": None} for record in journal.records()]
            return sorted(json.dumps(r, sort_keys=True) for r in records), web.export_state()

    def test_either_teaches_and_logs_the_same_and_only_the_first_counts(self):
        self.maxDiff = None
        for scores in ([0.9, 0.5], [None, None], [None, 1], [0, 1, 1]):
            expected = self.written(scores, (True, True))
            for by_run in itertools.product((False, True), repeat=2):
                with self.subTest(scores=scores, by_run=by_run):
                    self.assertEqual(self.written(scores, by_run), expected)


def outcomes(journal):
    """The task's score by the report, and as it was last learned."""
    examples = [record["example"] for record in journal.records() if record.get("example")]
    return report(journal)["success"], examples[-1]["success"]


def verdicts_learned(journal):
    seen = (each for record in journal.records() for each in record.get("lessons", ()))
    return [each["score"] for each in seen if each["is_revision"]]


class AnyStore(Workers):
    def at_its_second_step(self, journal, **options):
        steps = [Requirement("one", skill="x"), STEPS[1]]
        run = TaskRun(router_on(journal, OPEN), Task("t", steps, value=20), **options)
        run.advance(0), finish(run)
        return run

    def test_one_that_comes_while_a_later_step_runs_counts_as_one_after_the_end(self):
        journal, web = self.journal(), router_on(self.journal())
        for log in (journal.append, None):
            run = self.at_its_second_step(journal, log=log)
            self.assertTrue(web.record_verdict("t", "one", 0))
            run.report(Completed("t#2", 1), 0)  # it hears of the verdict only with this commit
            self.assertEqual(outcomes(journal), (0.5, 0.5))

    def test_one_that_races_with_the_runs_last_commit_still_revises_the_outcome(self):
        journal, web = self.journal(), router_on(self.journal())
        run, giving = self.at_its_second_step(journal), verdicts.verdict_on_row

        def finish_first(*verdict):
            run.report(Completed("t#2", 1), 0)
            return giving(*verdict)

        with mock.patch.object(verdicts, "verdict_on_row", finish_first):
            self.assertTrue(web.record_verdict("t", "one", 0))
        self.assertEqual(outcomes(journal), (0.5, 0.5))

    def test_a_second_one_from_a_run_that_is_being_driven_counts_nowhere(self):
        journal, web = self.journal(), router_on(self.journal())
        steps = [Requirement("one", skill="x"), STEPS[1]]
        for count, (second, pause_s) in enumerate(itertools.product((1, 0.25), (0, 0.1)), 1):
            run = TaskRun(router_on(journal, OPEN), Task("t", steps, value=20), log=journal.append)

            async def perform(start, run=run, second=second, pause_s=pause_s):
                if start.requirement == "two":
                    self.assertTrue(web.record_verdict("t", "one", 0))
                    run.record_verdict("one", second)
                    if pause_s:
                        await asyncio.sleep(pause_s)
                yield Completed(start.attempt_id, 1)

            asyncio.run(drive(run, perform))
            kept = run.to_dict()["attempts"][0]["late_verdict"]
            logged = [each["score"] for each in journal.records() if each["kind"] == "verdict"]
            self.assertEqual((logged, verdicts_learned(journal)), ([0] * count, [0] * count))
            self.assertEqual((outcomes(journal), kept), ((0.5, 0.5), 0))

    def test_it_overrides_the_judge_once_among_all_workers(self):
        worker = self.worker(OPEN)
        run = worker()
        run.advance(0), finish(run)
        passed, routers = worker.router.trust("a").mean, [self.worker(OPEN).router for _ in "1234"]
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda router: router.record_verdict("t", "x", False), routers))
        worker.router.sync()
        self.assertEqual(sorted(answers), [False, False, False, True])
        self.assertLess(worker.router.trust("a").mean, passed - 0.05)
        self.assertEqual(routers[answers.index(True)].export_state(), worker.router.export_state())

    def test_it_is_for_the_latest_run_that_completed_the_step(self):
        journal = self.journal()
        runs = [played(journal, scores) for scores in ([1, 1], [1, 1], [0])]
        self.assertTrue(router_on(self.journal()).record_verdict("t", "one", 0))
        self.assertEqual([run.record_verdict("one", 0) for run in runs[:2]], [True, False])

    def test_a_step_that_takes_no_verdict_is_refused(self):
        journal = self.journal()
        played(journal, [1, 0])
        router = router_on(journal)
        for arguments, cause in (
            (("t", "two", 1), "no completed step 'two'.*only of 'one'"),
            (("other", "one", 1), "has not run"),
            (("t", "one", 2), "score"),
            ((None, "one", 1), "task_id"),
        ):
            self.assertRaisesRegex(InputError, cause, router.record_verdict, *arguments)

    def test_a_call_that_raises_has_stored_none_of_it(self):
        journal = self.journal()
        played(journal, [1, 1], log=journal.append)
        router, before = router_on(journal), journal.records()
        broken = "INSERT INTO no_such_table VALUES (1)"
        with mock.patch("sprix_sage.journal.inbox.SET_VERDICT", broken):  # its last statement
            self.assertRaises(JournalError, router.record_verdict, "t", "one", 0)
        self.assertEqual(journal.records(), before)
        self.assertTrue(router.record_verdict("t", "one", 0))

    def test_a_task_that_was_pruned_takes_no_verdict_by_its_id(self):
        journal = self.journal()
        played(journal, [1, 1])
        journal.prune(time.time() * 2000)
        verdict = router_on(journal, OPEN).record_verdict
        self.assertRaisesRegex(InputError, "pruned", verdict, "t", "two", 1)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
