"""What a driver may do just before the run gives an attempt up."""

import asyncio
import unittest

from sprix_sage import Agent, Completed, Requirement, SAGERouter, Task, TaskRun, drive

HOUR_MS = 3_600_000


def run_of(**options):
    agents = [Agent("first", {"x": 0.9}, 0.1, 1000), Agent("second", {"x": 0.6}, 0.2, 1000)]
    return TaskRun(SAGERouter(agents), Task("t", [Requirement("x")]), **options)


class LastChecks(unittest.IsolatedAsyncioTestCase):
    async def test_a_result_that_the_check_brings_is_kept(self):
        run, asked, delivered = run_of(stall_after_ms=20), asyncio.Event(), asyncio.Event()

        async def execute(start):
            await asked.wait()
            delivered.set()
            yield Completed(start.attempt_id, output=start.attempt_id)

        async def before_stall(attempt_id):
            asked.set()
            await delivered.wait()

        await drive(run, execute, before_stall=before_stall)
        self.assertEqual(run.outputs, {"x": "t#1"})

    async def test_the_next_attempt_gets_a_draft_that_was_never_reported(self):
        run = run_of(stall_after_ms=50)

        async def execute(start):
            if start.attempt_id == "t#1":
                await asyncio.Event().wait()
            yield Completed(start.attempt_id, output=start.partial)

        await drive(run, execute, draft_of=lambda attempt_id: f"half of {attempt_id}")
        self.assertEqual(run.outputs, {"x": "half of t#1"})


class Heartbeats(unittest.TestCase):
    def test_only_progress_keeps_an_attempt_for_ever(self):
        for has_progressed, stalled in ((True, set()), (False, {"t#1"})):
            run = run_of()
            run.advance(0)
            run.heartbeat("t#1", 0.9 * HOUR_MS, has_progressed=has_progressed)
            self.assertEqual(run.stalled_by(1.5 * HOUR_MS), stalled)

    def test_a_heartbeat_is_not_logged(self):
        log = []
        run = run_of(log=log.append)
        run.advance(0)
        before = len(log)
        run.heartbeat("t#1", 10)
        self.assertEqual(len(log), before)
