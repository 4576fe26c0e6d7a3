import asyncio
import unittest
from unittest import mock

from sprix_sage import (
    Agent,
    Completed,
    InputError,
    Progress,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
    drive,
)

from .cases import coder, one_step


def new_run(**options):
    return TaskRun(SAGERouter([coder("a", 0.95), coder("b", 0.7)], "a"), one_step(), **options)


async def succeed(start):
    yield Completed(start.attempt_id, output=start.agent_id)


def only_a_does(behaviour):
    return lambda start: behaviour(start) if start.agent_id == "a" else succeed(start)


async def forever():
    await asyncio.Event().wait()


class Drive(unittest.IsolatedAsyncioTestCase):
    async def test_branches_run_side_by_side_and_an_async_judge_scores_them(self):
        router = SAGERouter([Agent(name, {name: 0.9}, 1, 1) for name in "xy"])
        run = TaskRun(router, Task("t", [Requirement("x"), Requirement("y")]))
        begun = {name: asyncio.Event() for name in "xy"}

        async def execute(start):
            begun[start.requirement].set()
            await asyncio.gather(*(event.wait() for event in begun.values()))
            yield Completed(start.attempt_id, score=1.0, output=start.requirement)

        async def judge(start, output):
            return {"x": 0.25, "y": 0.5}[output]

        await drive(run, execute, judge)
        self.assertEqual((run.status, run.state.scores), ("done", {"x": 0.25, "y": 0.5}))

    async def test_poor_partial_work_is_canceled_and_its_last_bill_counts(self):
        async def poor(start):
            try:
                yield Progress(start.attempt_id, 0.2, output="nonsense")
                await forever()
            except asyncio.CancelledError:
                yield Completed(start.attempt_id, cost=50)

        run = new_run()
        await drive(run, only_a_does(poor), lambda start, output: output != "nonsense")
        self.assertEqual(run.outputs, {"code": "b"})
        self.assertGreater(run.state.spent, 50)

    async def test_any_fault_of_a_generator_fails_its_attempt_alone(self):
        def yielding(*items):
            async def execute(start):
                for item in items:
                    if isinstance(item, BaseException):
                        raise item
                    yield item

            return execute

        for behaviour, reason in [
            (yielding(OSError("reset")), "OSError"),
            (yielding(asyncio.CancelledError()), "canceled from within"),
            (yielding(Progress("t#1")), "ended with no result"),
            (yielding("done"), "must be an event"),
            (yielding(Completed("t#2")), "attempt_id must be 't#1'"),
            (lambda start: None, "TypeError"),
        ]:
            records = []
            run = new_run(log=records.append)
            await drive(run, only_a_does(behaviour))
            self.assertEqual(run.outputs, {"code": "b"})
            self.assertIn(reason, next(r["reason"] for r in records if r["kind"] == "failed"))

    async def test_a_stall_is_canceled_and_endless_clean_up_is_cut_short(self):
        steps = []

        async def stuck(start):
            try:
                yield Progress(start.attempt_id)
                await forever()
            finally:
                steps.append("cleaning")
                await forever()

        run = TaskRun(SAGERouter([coder("a", 0.9)]), one_step(), stall_after_ms=100, max_attempts=1)
        with mock.patch("sprix_sage.running.attempt_tasks._CLEAN_UP_S", 0.01):
            await drive(run, stuck)
        self.assertEqual((run.status, steps), ("blocked", ["cleaning"]))
        self.assertIn("(1 used), last with 'a': 'stalled'", run.blocked_reason)

    async def test_it_returns_for_a_person_and_resumes_the_same_attempt(self):
        async def ask(start):
            yield Waiting(start.attempt_id, "which region?")

        run = new_run()
        for _ in range(2):
            await drive(run, ask)
            self.assertEqual((run.status, len(run.open_attempts)), ("waiting", 1))
        await drive(run, ask, resume=succeed)
        self.assertEqual((run.outputs, run.state.failure_count), ({"code": "a"}, 0))

    async def test_it_returns_for_approval(self):
        run = new_run(needs_approval=lambda decision: True)
        await drive(run, succeed)
        run.approve()
        await drive(run, succeed)
        self.assertEqual(run.status, "done")

    async def test_an_attempt_that_nobody_follows_is_begun_afresh_under_a_new_id(self):
        run, ids = new_run(), []
        run.advance(0)
        await drive(run, lambda start: ids.append(start.attempt_id) or succeed(start))
        self.assertEqual((ids, run.outputs, run.state.failure_count), (["t#2"], {"code": "a"}, 0))

    async def test_a_faulty_judge_is_raised_and_the_work_is_judged_later_not_repeated(self):
        run, starts = new_run(), []
        with self.assertRaisesRegex(InputError, "the judge's score .* 7"):
            await drive(run, succeed, lambda start, output: 7)
        self.assertEqual((run.status, run.outputs), ("running", {}))
        await drive(run, lambda start: starts.append(start) or succeed(start), lambda *_: 0.5)
        self.assertEqual(
            (starts, run.outputs, run.state.scores), ([], {"code": "a"}, {"code": 0.5})
        )

    async def test_canceling_it_cancels_every_attempt(self):
        begun, ended = asyncio.Event(), []

        async def execute(start):
            try:
                begun.set()
                await forever()
                yield
            finally:
                ended.append(start.attempt_id)

        driving = asyncio.create_task(drive(new_run(), execute))
        await begun.wait()
        driving.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await driving
        self.assertEqual(ended, ["t#1"])


class TheCallersSide(unittest.IsolatedAsyncioTestCase):
    async def test_the_time_that_the_judge_takes_is_not_held_against_the_agent(self):
        clock = mock.Mock(return_value=0.0)

        async def judge(start, output):
            clock.return_value = 60.0
            await asyncio.sleep(0.1)  # the alarm for a stall goes off meanwhile
            return 1.0

        router = SAGERouter([coder("a", 0.95)], "a")
        run = TaskRun(router, one_step(), stall_after_ms=20)
        with mock.patch("time.time", clock):
            await drive(run, succeed, judge)
        self.assertEqual((run.status, run.state.failure_count), ("done", 0))
        self.assertLess(router.route(one_step()).latency_ms, 1000)

    async def test_a_start_that_a_slow_log_held_back_is_timed_from_when_it_left(self):
        clock = mock.Mock(return_value=0.0)

        def log(record):
            clock.return_value += 60.0 * (record["kind"] == "start")

        router = SAGERouter([coder("a", 0.95)], "a")
        run = TaskRun(router, one_step(), stall_after_ms=20, log=log)
        with mock.patch("time.time", clock):
            await drive(run, succeed)
        self.assertEqual((run.status, run.state.failure_count), ("done", 0))
        self.assertLess(router.route(one_step()).latency_ms, 1000)

    async def test_what_arrived_while_the_loop_was_held_up_is_read_before_a_stall_is_called(self):
        clock = mock.Mock(return_value=0.0)

        async def execute(start):
            yield Progress(start.attempt_id)
            for _ in range(10):  # as a transport takes several turns of the loop
                await asyncio.sleep(0)
            yield Completed(start.attempt_id)

        def log(record):
            clock.return_value += 60.0 * (record["kind"] == "progress")

        run = new_run(stall_after_ms=20, log=log)
        with mock.patch("time.time", clock):
            await drive(run, execute)
        self.assertEqual((run.status, run.state.failure_count), ("done", 0))

    async def test_the_time_that_the_scheduler_was_down_is_not_held_against_the_agent(self):
        router = SAGERouter([coder("a", 0.95)], "a")
        run = TaskRun(router, one_step(), stall_after_ms=60_000)
        expected_ms = router.route(one_step()).latency_ms
        run.advance(0)  # in 1970
        await drive(run, succeed, resume=succeed)
        self.assertEqual((run.status, run.state.failure_count), ("done", 0))
        self.assertEqual(router.route(one_step()).latency_ms, expected_ms)

    async def test_a_result_with_no_output_is_judged_by_the_last_that_was_sent(self):
        async def execute(start):
            yield Progress(start.attempt_id, output="good")
            yield Completed(start.attempt_id)

        run = new_run(accept_score=0.5)
        await drive(run, execute, lambda start, output: output == "good")
        self.assertEqual((run.outputs, run.state.scores), ({"code": "good"}, {"code": 1.0}))

    async def test_a_revoked_permission_stops_an_agent_that_says_nothing(self):
        router = SAGERouter([coder("a", 0.9, permissions=["prod"])], "a")

        async def execute(start):
            router.upsert_agent(coder("a", 0.9))
            await forever()
            yield

        run = TaskRun(router, one_step(required_permissions=["prod"]))
        await asyncio.wait_for(drive(run, execute), timeout=30)
        self.assertIn("missing_permissions:prod", run.blocked_reason)

    async def test_mistakes_are_refused_before_any_agent_is_blamed(self):
        async def returns(start):
            return Completed(start.attempt_id)

        for run, execute, cause in (
            (new_run(), returns, "async generator"),
            (None, succeed, "run"),
        ):
            with self.assertRaisesRegex(InputError, cause):
                await drive(run, execute)
