"""`Dispatcher.run` while its journal is down. Only a kill may repeat a message."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

from sprix_a2a import Dispatcher
from sprix_sage import JournaledRouter, JournalError, Requirement, Task
from sprix_sage.journal.store import StoreError
from sprix_sage.tests.stores import OnSQLite, results_in

from .scripted import DONE, DRAFT, FOREVER, Agents, Case, profile
from .support import chunk, endings, exchanges_in, snapshot, status, text_of, until

EDIT = Requirement("edit", skill="write", depends_on=["draft"])
MESSAGE = {"message": {"role": "agent", "parts": [{"text": "42"}]}}


class Outages(OnSQLite, Case):
    async def begin(self, *responses, steps=(DRAFT,), timeout_ms=20, **options):
        """The journal goes down once the message is sent, and then the agent responds."""
        quick = mock.patch("sprix_a2a.client.session._OUTAGE_S", 0.01)
        quick.start()
        self.addCleanup(quick.stop)
        self.agents = Agents(send=[[gate := asyncio.Event(), *responses], [DONE]], get=[[DONE]])
        # The test reads through a journal of its own, which neither waits for the job nor hurries.
        hasty, self.shared = self.journal(timeout_ms=timeout_ms), self.journal()
        router = JournaledRouter([replace(profile().agent, max_concurrent=1)], hasty)
        pool, self.pool = hasty.pool("acme", 1), self.shared.pool("acme", 1)
        self.outage = ExitStack()
        self.addCleanup(self.outage.close)
        running = Dispatcher([profile()], self.agents).run(
            router, Task("t", steps), "Go.", lambda start, output: 1.0, pool=pool, **options
        )
        job = asyncio.create_task(running)
        await until(lambda: self.agents.calls)
        self.outage.enter_context(self.locked())
        gate.set()
        return job

    async def outlast(self, *responses, steps=(DRAFT,), down_s=0.7, **options):
        job = await self.begin(*responses, steps=steps, **options)
        await asyncio.sleep(down_s)
        self.assertEqual(self.agents.verbs().count("send"), 1)  # nothing starts meanwhile
        self.outage.close()
        run = await asyncio.wait_for(job, 30)
        self.assertEqual((run.status, text_of(run.outputs["draft"])), ("done", "42"))
        self.assertEqual(self.agents.verbs().count("send"), len(steps))
        self.assertEqual(endings(self.shared.records()), ["completed"] * len(steps))
        self.assertEqual(results_in(JournaledRouter([profile().agent], self.shared)), len(steps))
        self.assertEqual(self.shared.saved_run("t")["status"], "done")
        self.assertEqual((self.pool.spent, self.pool.reserved), (run.spent.total, 0))

    async def test_a_result_that_cannot_be_fetched_again_is_kept(self):
        await self.outlast(MESSAGE)

    async def test_a_stream_goes_on_and_the_next_step_waits(self):
        await self.outlast(status("WORKING"), chunk("42"), status("COMPLETED"), steps=(DRAFT, EDIT))

    async def test_a_save_that_waits_for_a_lock_is_no_silence_of_the_agents(self):
        await self.outlast(snapshot("WORKING"), timeout_ms=10_000, stall_after_ms=1_500, down_s=2)

    async def test_the_id_of_a_quiet_task_is_saved_as_soon_as_it_can_be(self):
        job = await self.begin(status("WORKING"), FOREVER)
        await asyncio.sleep(0.2)
        self.outage.close()
        await until(lambda: exchanges_in(self.shared.saved_run("t")))
        job.cancel()
        await asyncio.wait([job])

    async def test_the_wait_ends_by_itself(self):
        with (
            mock.patch("sprix_a2a.client.session._LONGEST_OUTAGE_S", 0.1),
            self.assertRaises(JournalError),
        ):
            await asyncio.wait_for(await self.begin(MESSAGE), 30)

    async def test_the_wait_can_be_canceled(self):
        job = await self.begin(MESSAGE)
        await asyncio.sleep(0.3)
        job.cancel()
        self.assertFalse((await asyncio.wait([job], timeout=5))[1])
        self.assertTrue(job.cancelled() or isinstance(job.exception(), JournalError))

    async def test_a_save_that_was_stored_and_then_raised_does_not_make_its_worker_stale(self):
        journal, errors = self.journal(), [StoreError("the connection broke")]

        def save(saved):
            journal.save_run(saved)
            if exchanges_in(saved) and errors:
                gate.set()
                raise errors.pop()

        gate = asyncio.Event()
        self.prepare(Agents(send=[[status("WORKING"), gate, chunk("42"), status("COMPLETED")]]))
        await self.drive(save=save)
        self.assert_done()
        self.assertEqual((errors, journal.saved_run("t")["status"]), ([], "done"))
