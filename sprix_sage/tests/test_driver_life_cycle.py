"""`drive` while its run is steered, saved and shut down."""

import asyncio
import sqlite3
import tempfile
import threading
import unittest
from contextlib import closing
from pathlib import Path

from sprix_sage import (
    Bid,
    Completed,
    Failed,
    InputError,
    Journal,
    JournaledRouter,
    Progress,
    TaskRun,
    Waiting,
    drive,
)

from .cases import coder, one_step
from .runs import chain, fan, lone, many, pair, restored, step
from .test_driver import forever, succeed

PATIENCE_S = 30


async def ask(start):
    yield Waiting(start.attempt_id, "which region?")


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, PATIENCE_S)


async def until(condition):
    async def poll():
        while not condition():
            await asyncio.sleep(0.001)

    await soon(poll())


class Steering(unittest.IsolatedAsyncioTestCase):
    async def test_a_cancel_reaches_a_silent_attempt_and_its_last_bill_counts(self):
        async def execute(start):
            try:
                asyncio.get_running_loop().call_soon(run.cancel)
                await forever()
            except asyncio.CancelledError:
                yield Failed(start.attempt_id, "stopped", cost=0.2)

        run, told = TaskRun(lone(), one_step()), []
        await soon(drive(run, execute, on_cancel=told.append))
        self.assertEqual((run.status, run.spent, told), ("canceled", (0.2, 0), []))

    async def test_a_cancel_does_not_wait_for_the_judge(self):
        async def judge(start, output):
            run.cancel()
            await forever()

        run = TaskRun(lone(), one_step())
        await soon(drive(run, succeed, judge))
        self.assertEqual(run.status, "canceled")

    async def test_a_cancel_reaches_a_waiting_attempt_by_on_cancel_or_else_by_resume(self):
        async def resume(start):
            try:
                await forever()
            except asyncio.CancelledError:
                told.append("resume")
                yield Failed(start.attempt_id, "stopped", cost=0.2)

        def on_cancel(cancel):
            told.append(cancel.reason)

        for hooks, expected in (
            ({}, "resume"),
            ({"on_cancel": on_cancel}, "bye"),
        ):
            run, told = TaskRun(lone(), one_step()), []
            await soon(drive(run, ask))
            run.cancel("bye")
            run = restored(lone(), run)
            await soon(drive(run, ask, resume=resume, **hooks))
            self.assertEqual((run.status, told), ("canceled", [expected]))
            self.assertEqual(run.spent.billed, 0 if hooks else 0.2)

    async def test_an_error_in_on_cancel_is_raised(self):
        run = TaskRun(lone(), one_step())
        await soon(drive(run, ask))
        run.cancel()
        with self.assertRaises(ZeroDivisionError):
            await soon(drive(run, ask, on_cancel=lambda cancel: 1 / 0))

    async def test_added_steps_and_verdicts_are_acted_on_and_saved_while_it_runs(self):
        async def execute(start):
            if start.requirement == "s0":
                run.add_steps([step("more")])
                await until(lambda: "more" in run.outputs)
                run.record_verdict("more", 0.25)
                await until(lambda: saves[-1]["attempts"][1]["late_verdict"] == 0.25)
            yield Completed(start.attempt_id)

        run, saves = TaskRun(lone(max_concurrent=2), fan(1)), []
        await soon(drive(run, execute, save=lambda: saves.append(run.to_dict())))
        self.assertEqual((saves[-1]["status"], run.state.failure_count), ("done", 0))

    async def test_a_retry_made_as_the_run_blocks_is_noticed(self):
        async def execute(start):
            yield Completed(start.attempt_id, score=float(start.attempt_id != "t#1"))

        def log(record):
            if record["kind"] == "blocked":
                run.retry()

        run = TaskRun(lone(), one_step(), accept_score=0.5, max_attempts=1, log=log)
        await soon(drive(run, execute))
        self.assertEqual(run.status, "done")

    async def test_it_takes_bids_or_a_function_that_gives_them(self):
        bids = [Bid("a", "t", 500, 1000)]
        for given in (bids, iter(bids), lambda: bids):
            run = TaskRun(pair(), one_step(budget=5))
            await soon(drive(run, succeed, bids=given))
            self.assertEqual(run.outputs, {"code": "b"})

    async def test_a_run_has_one_driver_at_a_time(self):
        async def execute(start):
            with self.assertRaisesRegex(InputError, "already being driven"):
                await drive(run, succeed)
            yield Completed(start.attempt_id)

        run = TaskRun(lone(), one_step(), max_attempts=1)
        await soon(drive(run, execute))
        self.assertEqual(run.status, "done")

    async def test_many_drives_keep_to_the_slots(self):
        async def execute(start):
            at_work.append(start)
            peaks.append(len(at_work))
            await asyncio.sleep(0.005)
            at_work.remove(start)
            yield Completed(start.attempt_id)

        runs, at_work, peaks = many(lone(latency_ms=5, max_concurrent=2), 10), [], []
        await soon(asyncio.gather(*(drive(run, execute) for run in runs)))
        self.assertEqual((len(peaks), max(peaks)), (10, 2))

    async def test_a_connection_error_is_a_refusal_only_before_the_first_event_and_unless_reset(
        self,
    ):
        async def execute(start):
            if start.attempt_id == "t#2":
                yield Progress(start.attempt_id)
            if start.attempt_id != "t#4":
                raise ConnectionResetError if start.attempt_id == "t#3" else ConnectionError
            yield Completed(start.attempt_id)

        records = []
        await soon(drive(TaskRun(lone(), one_step(), log=records.append), execute))
        endings = [record["ending"] for record in records if "ending" in record]
        self.assertEqual(endings, ["unreachable", "lost", "lost", "completed"])

    async def test_it_works_with_the_most_eager_tasks_that_this_python_has(self):
        asyncio.get_running_loop().set_task_factory(getattr(asyncio, "eager_task_factory", None))
        run, told = TaskRun(pair(), chain(3)), []
        await soon(drive(run, succeed, lambda start, output: 0.9))
        self.assertEqual(run.status, "done")
        run = TaskRun(pair(), one_step())
        await soon(drive(run, ask))
        run.cancel()
        await soon(drive(run, ask, resume=succeed, on_cancel=told.append))
        self.assertEqual((run.status, len(told)), ("canceled", 1))


class Faults(unittest.IsolatedAsyncioTestCase):
    async def test_a_judge_that_is_canceled_repeats_no_work_and_accepts_none(self):
        async def judge(start, output):
            raise asyncio.CancelledError

        run = TaskRun(lone(), one_step())
        with self.assertRaisesRegex(RuntimeError, "judge"):
            await soon(drive(run, succeed, judge))
        run = restored(lone(), run)
        self.assertEqual(run.outputs, {})
        await soon(drive(run, ask, lambda start, output: 0.5))
        self.assertEqual((run.outputs, run.state.scores), ({"code": "a"}, {"code": 0.5}))

    async def test_a_draft_that_is_not_worth_its_fee_is_not_judged(self):
        async def execute(start):
            yield Progress(start.attempt_id, 0.2, output="draft")
            yield Completed(start.attempt_id, output="final")

        def judge(start, output):
            judged.append(output)
            return 0.9

        for fee, expected in ((0.001, ["draft", "final"]), (50, ["final"])):
            judged = []
            run = TaskRun(pair(), one_step(), judge_cost=fee, max_attempts=2, accept_score=0)
            await soon(drive(run, execute, judge, draft_judge=judge))
            self.assertEqual(judged, expected)

    async def test_the_judge_sees_each_result_once_and_never_a_draft(self):
        async def execute(start):
            yield Progress(start.attempt_id, 0.2, output="half")
            yield Progress(start.attempt_id, 0.9, output="whole")
            yield Completed(start.attempt_id, output="whole")

        for has_draft_judge in (False, True):
            results, drafts = [], []
            judge, draft_judge = (
                lambda start, output, to=seen: to.append(output) or 1 for seen in (results, drafts)
            )
            options = {"draft_judge": draft_judge} if has_draft_judge else {}
            await soon(drive(TaskRun(pair(), one_step()), execute, judge, **options))
            self.assertEqual((results, drafts), (["whole"], ["half", "whole"] * has_draft_judge))

    async def test_a_save_that_fails_starts_nothing_and_is_not_tried_again(self):
        def save():
            calls.append("save")
            raise OSError("another worker has the run")

        run, calls = TaskRun(lone(), one_step()), []
        with self.assertRaises(OSError):
            await soon(drive(run, calls.append, save=save))
        self.assertEqual((calls, run.spent.total), (["save"], 0))

    async def test_a_start_that_an_error_held_back_is_decided_again_after_news(self):
        run = TaskRun(lone(), one_step(deadline_ms=5000), log=lambda record: 1 / 0)
        self.assertRaises(ZeroDivisionError, run.advance, 0)  # in 1970
        run = restored(lone(), run)
        await soon(drive(run, succeed))
        self.assertEqual((run.status, run.outputs), ("waiting", {}))

    async def test_a_slow_journal_is_written_off_the_loop_and_callbacks_stay_on_it(self):
        def note(*_):
            threads.add(threading.get_ident())

        def slow(record):
            answered = threading.Event()
            loop.call_soon_threadsafe(answered.set)
            self.assertTrue(answered.wait(PATIENCE_S))

        loop, threads, slow.blocks = asyncio.get_running_loop(), set(), True
        journal = Journal(":memory:")
        self.addCleanup(journal.close)
        router = JournaledRouter([coder("a", 0.9)], journal)
        for log in (slow, note):
            run = TaskRun(router, chain(task_id=log.__name__), log=log, needs_approval=note)
            await soon(drive(run, succeed, lambda *_: note() or 1.0, save=note, bids=note))
            self.assertEqual((run.status, threads), ("done", {threading.get_ident()}))
        self.assertEqual(JournaledRouter([coder("a", 0.9)], journal).trust("a"), router.trust("a"))

    async def test_the_loop_goes_on_while_the_journal_is_locked(self):
        def lock():
            other.execute("BEGIN EXCLUSIVE")
            asyncio.get_running_loop().call_later(0.05, other.rollback)

        def execute(start):
            lock()
            return succeed(start)

        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "journal.db")
        with closing(Journal(path)) as journal, closing(sqlite3.connect(path)) as other:
            router = JournaledRouter([coder("a", 0.9)], journal)
            run = TaskRun(router, one_step(), log=journal.append)
            lock()
            await soon(drive(run, execute))
            self.assertEqual((run.status, run.state.failure_count), ("done", 0))


class Shutdown(unittest.TestCase):
    def test_a_loop_that_ends_blames_nobody_whichever_task_it_cancels_first(self):
        async def execute(start):
            try:
                begun.append(start)
                await forever()
            except asyncio.CancelledError:
                yield Failed(start.attempt_id, "canceled", output="half")

        async def main():
            drives.extend(asyncio.create_task(drive(run, execute)) for run in runs)
            await until(lambda: len(begun) == len(runs))

        router, begun, drives = lone(), [], []
        runs = many(router, 20)
        asyncio.run(main())
        self.assertEqual([run.state.failure_count for run in runs], [0] * 20)
        self.assertEqual(
            (router.trust("a"), runs[0].advance(0)[-1].partial), (lone().trust("a"), "half")
        )
