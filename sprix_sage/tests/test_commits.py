"""Each change of a run is one transaction, and a run obeys its inbox once."""

import asyncio
import os
import threading
import time
import unittest
from contextlib import suppress
from dataclasses import replace
from unittest import mock

from sprix_sage import (
    Completed,
    Failed,
    InputError,
    Journal,
    JournalError,
    Observation,
    Progress,
    Requirement,
    SAGERouter,
    StaleRunError,
    Task,
    TaskRun,
    Waiting,
    drive,
)
from sprix_sage.journal.commit import JournalStore
from sprix_sage.journal.database import Database
from sprix_sage.journal.store import StoreError

from .stores import OnPostgres, OnSQLite, connect, results_in
from .workers import ONE_SLOT, OPEN, SPARE, Workers, figures, finish, router_on, task

TRANSACTION, COMMIT = Database.transaction, JournalStore.commit


def always(decision):
    return True


def kinds(journal):
    return [record["kind"] for record in journal.records()]


class AnyStore(Workers):
    def attached(self, worker, task_id="t", **options):
        worker.journal.attach(run := worker(task_id, **options), log=True)
        return run

    def beaten_to_it(self, rival):
        """Within this, the rival starts between a run's look at the limits and its commit."""
        rivals = [rival]

        def commit(store, changes):
            if changes.reservations and rivals:
                self.assertEqual(len(rivals.pop().advance(0)), 1)
            return COMMIT(store, changes)

        return mock.patch.object(JournalStore, "commit", commit)

    # One commit

    def test_a_start_and_a_result_are_one_transaction_each_with_the_save(self):
        worker = self.worker(ONE_SLOT, limit=5)
        run = self.attached(worker)
        with mock.patch.object(Database, "transaction", autospec=True) as commits:
            commits.side_effect = TRANSACTION
            run.advance(0)
            worker.journal.save_run(run)
            self.assertEqual(commits.call_count, 1)
            self.assertEqual(worker.journal.saved_run("t")["attempts"], run.to_dict()["attempts"])
            finish(run, cost=0.5)
            worker.journal.save_run(run)
        self.assertEqual((commits.call_count, worker.journal.saved_run("t")["status"]), (2, "done"))
        self.assertEqual((figures(worker.pool), results_in(worker.router)), ((0.5, 0, 0), 1))

    def test_a_commit_that_fails_at_its_last_statement_stores_nothing(self):
        worker = self.worker(ONE_SLOT, limit=5)
        run, broken = self.attached(worker), ("INSERT INTO no_such_table VALUES (1)",)
        with mock.patch("sprix_sage.journal.runs._SAVE", broken):
            self.assertRaises(JournalError, run.advance, 0)
        self.assertEqual((figures(worker.pool), worker.journal.records()), ((0, 0, 0), []))
        self.assertEqual((len(run.advance(1)), kinds(worker.journal).count("start")), (1, 1))

    def test_a_commit_that_was_stored_and_then_raised_is_not_stored_again(self):
        def cut_off(*arguments, **locks):
            TRANSACTION(*arguments, **locks)
            raise StoreError("the connection broke")

        worker = self.worker(ONE_SLOT, limit=5)
        run = self.attached(worker)
        with mock.patch.object(Database, "transaction", cut_off):
            self.assertRaises(JournalError, run.advance, 0)
        self.assertEqual((len(run.advance(1)), kinds(worker.journal).count("start")), (1, 1))

    def test_a_start_that_loses_a_race_leaves_no_trace_in_the_run_or_the_journal(self):
        for agent, limit in ((ONE_SLOT, 5), (OPEN, 1)):
            with self.subTest(limit):
                self.setUp()
                worker, rival, log = (
                    self.worker(agent, limit=limit),
                    self.worker(agent, limit=limit)("r"),
                    [],
                )
                run = self.attached(worker, log=log.append)
                with self.beaten_to_it(rival):
                    self.assertEqual((run.advance(0), run.status), ((), "running"))
                self.assertEqual(worker.journal.saved_run("t")["attempts"], [])
                self.assertEqual(
                    (figures(worker.pool), "start" in kinds(worker.journal)), ((0, 0, 1), False)
                )
                self.assertEqual([r["kind"] for r in log if "attempt_id" in r], ["start", "cancel"])
                finish(rival, cost=0)
                self.assertEqual(run.advance(run.wake_at_ms)[0].attempt_id, "t#1")

    def test_the_loser_of_a_race_goes_elsewhere_at_once_if_that_pays(self):
        slow = replace(ONE_SLOT, latency_ms=86_400_000)
        run, rival = self.worker(slow, SPARE)(), self.worker(slow, SPARE)("rival")
        with self.beaten_to_it(rival):
            self.assertEqual(
                [(s.attempt_id, s.agent_id) for s in run.advance(0)], [("t#1", "spare")]
            )

    def test_a_stop_between_a_starts_commit_and_its_send_costs_nothing(self):
        worker = self.worker(OPEN, limit=5)
        run = self.attached(worker)

        async def execute(start):
            yield Completed(start.attempt_id, 1)

        async def main():
            def commit(store, changes):
                if changes.reservations:
                    loop.call_soon_threadsafe(driving.cancel)
                return COMMIT(store, changes)

            loop, driving = asyncio.get_running_loop(), asyncio.create_task(drive(run, execute))
            with mock.patch.object(JournalStore, "commit", commit):
                await asyncio.wait([driving])

        asyncio.run(main())
        self.assertEqual(
            (figures(worker.pool), self.worker(OPEN, limit=5).take().open_attempts), ((0, 0, 0), ())
        )

    def test_a_sign_of_life_is_neither_logged_nor_saved(self):
        worker = self.worker(OPEN)
        (run := self.attached(worker, stall_after_ms=100)).advance(0)
        with mock.patch.object(Database, "transaction", side_effect=AssertionError("it wrote")):
            for now_ms in range(50, 500, 50):
                run.report(Progress("t#1"), now_ms)
                self.assertEqual(run.advance(now_ms), ())

    def test_only_a_run_of_this_journal_can_be_attached(self):
        plain = TaskRun(SAGERouter([OPEN]), task())
        self.assertRaisesRegex(InputError, "JournaledRouter", self.journal().attach, plain)
        with Journal(self.store()) as journal:
            journal.save_run(plain)
        self.assertEqual((plain.is_attached, len(plain.advance(0))), (False, 1))

    def test_a_verdict_from_a_copy_does_not_take_the_run_from_its_worker(self):
        worker, web = self.worker(OPEN), self.worker(OPEN)
        steps = [Requirement("one", skill="x"), Requirement("two", skill="x", depends_on=["one"])]
        worker.journal.attach(run := TaskRun(worker.router, Task("t", steps, value=9)), log=True)
        run.advance(0), finish(run)
        self.assertTrue(
            TaskRun.from_dict(web.router, web.journal.saved_run("t")).record_verdict("one", 0)
        )
        finish(run)
        self.assertEqual((run.status, run.record_verdict("one", 1)), ("done", False))
        self.assertEqual(
            [each["late_verdict"] for each in web.journal.saved_run("t")["attempts"]], [0, None]
        )

    def test_pruning_charges_nothing_twice_for_a_run_that_waits(self):
        one, other = self.worker(OPEN, limit=5), self.worker(OPEN, limit=5)
        (run := self.attached(one)).advance(0)
        run.report(Waiting("t#1", "Which?"), 1)
        one.journal.close()
        self.sql("UPDATE sprix_workers SET expires_ms = 0")
        other.journal.prune(time.time() * 2000)
        finish(other.take(), 2, cost=1)
        self.assertEqual(figures(other.pool), (1, 0, 0))

    # The inbox

    def test_a_call_on_an_attached_run_is_stored_with_no_further_call(self):
        worker = self.worker(OPEN)
        (run := self.attached(worker, needs_approval=always)).advance(0)
        run.approve()
        self.assertEqual(len(self.worker(OPEN).take(needs_approval=always).advance(1)), 1)

    def test_such_a_call_raises_once_another_worker_has_the_run(self):
        (run := self.attached(self.worker(OPEN), needs_approval=always)).advance(0)
        self.journal().take_run("t")
        self.assertRaises(StaleRunError, run.approve)

    def test_a_command_is_applied_once_by_whichever_copy_runs_next(self):
        worker, web = self.worker(OPEN), self.journal()
        (run := self.attached(worker, max_attempts=1)).advance(0)
        for number in (1, 2):
            run.report(Failed(f"t#{number}", "no"), number)
            self.assertEqual((run.advance(number), run.blocked_code), ((), "attempts"))
            web.retry("t", by="ops")
            self.assertRaisesRegex(
                InputError, "already been given 'retry' by 'ops'", web.retry, "t"
            )
            run = run if number == 1 else worker.take(log=worker.journal.append)
            self.assertEqual(len(run.advance(number)), 1)
        self.assertEqual([r["by"] for r in web.records() if r["kind"] == "retry"], ["ops"] * 2)

    def test_an_approval_is_only_for_the_plan_that_was_held(self):
        worker, web = self.worker(OPEN, SPARE), self.journal()
        (run := self.attached(worker, needs_approval=always)).advance(0)
        shown = web.saved_run("t")
        worker.router.remove_agent("a")
        run.advance(1)
        with mock.patch("sprix_sage.journal.runs.RunTable.get", return_value=shown):
            web.approve("t")
        self.assertEqual((run.advance(2), run.blocked_code), ((), "approval"))
        self.assertIn("command_dropped", kinds(web))

    def test_a_driven_run_takes_an_answer_and_a_cancel_from_another_process(self):
        worker, web, answers = self.worker(replace(OPEN, max_concurrent=2)), self.journal(), []
        steps = [Requirement(name, skill="x") for name in ("asks", "slow")]
        worker.journal.attach(run := TaskRun(worker.router, Task("t", steps, value=9)))

        async def execute(start):
            if start.requirement == "slow":
                await asyncio.Event().wait()
            yield Waiting(start.attempt_id, "Which?")

        async def resume(start):
            answers.append(run.answers[start.attempt_id])
            yield Completed(start.attempt_id, 1)

        async def until(holds):
            while not holds():
                await asyncio.sleep(0.02)

        async def main():
            driving = asyncio.create_task(drive(run, execute, resume=resume))
            await until(lambda: "Which?" in str(web.saved_run("t")))
            web.answer("t", "asks", {"choice": 2})
            await until(lambda: run.outputs)
            web.cancel("t", by="ops")
            await driving

        asyncio.run(asyncio.wait_for(main(), 30))
        self.assertEqual((answers, web.saved_run("t")["status"]), ([{"choice": 2}], "canceled"))

    # The off switch

    def test_a_run_that_a_disabled_agent_blocked_goes_on_when_that_is_enabled(self):
        worker, web = self.worker(OPEN), self.journal()
        (live := worker("live")).advance(0)
        web.disable_agent("a")
        run = worker()
        self.assertEqual((run.advance(0), run.blocked_code, live.advance(0)), ((), "no_agent", ()))
        self.assertIn("disabled", run.blocked_reason)
        web.enable_agent("a")
        self.assertEqual(len(run.advance(1)), 1)

    def test_an_agent_that_is_disabled_after_the_decision_is_not_started(self):
        run, web = self.worker(OPEN, SPARE)(), self.journal()

        def commit(store, changes):
            web.disable_agent("a")
            return COMMIT(store, changes)

        run.advance(0), finish(run)  # so that the journal has heard of the agent
        run = self.worker(OPEN, SPARE)("next")
        with mock.patch.object(JournalStore, "commit", commit):
            self.assertEqual([start.agent_id for start in run.advance(0)], ["spare"])

    # Processes

    @unittest.skipUnless(hasattr(os, "fork"), "needs fork")
    def test_a_journal_refuses_use_after_a_fork(self):
        router = router_on(journal := self.journal(), OPEN)
        if not (pid := os.fork()):
            with suppress(BaseException):
                self.assertRaisesRegex(
                    JournalError, "fork", router.observe, [Observation("a", "x", 1)]
                )
                journal.close()
                os._exit(0)
            os._exit(1)
        self.assertEqual(os.waitpid(pid, 0)[1], 0)
        self.assertTrue(router.observe([Observation("a", "x", 1)]))


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    def test_a_uri_is_refused_since_its_file_might_not_be_private(self):
        self.assertRaisesRegex(InputError, "plain path", Journal, f"file:{self.where}")


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    def test_a_worker_that_waits_for_the_evidence_lock_keeps_its_lease_and_its_slot(self):
        worker, other = self.worker(ONE_SLOT, lease_ms=600), self.worker(ONE_SLOT)
        (run := self.attached(worker)).advance(0)
        waiting = threading.Thread(target=worker.router.observe, args=([Observation("a", "x", 1)],))
        with connect(self.where) as importer:
            importer.execute("LOCK TABLE sprix_journal IN EXCLUSIVE MODE")
            waiting.start()
            time.sleep(2)
            self.assertEqual(other.journal.unfinished_runs(abandoned=True), [])
            self.assertEqual(other("next").advance(0), ())
        waiting.join()
        self.assertEqual((results_in(worker.router), run.status), (1, "running"))
