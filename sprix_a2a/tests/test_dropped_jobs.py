"""What becomes of a run's slot and money when `Dispatcher.run` raises, and so returns no run."""

import asyncio
import gc
import time
from dataclasses import replace

from sprix_a2a import Dispatcher
from sprix_sage import BudgetPool, JournaledRouter, RouterWeights, SAGERouter, StaleRunError, Task
from sprix_sage.tests.stores import OnSQLite

from .scripted import ASKED, DONE, DRAFT, FOREVER, SPARE, Agents, Case, profile
from .support import snapshot, status, until

ONE_SLOT = [replace(profile().agent, max_concurrent=1)]


class DroppedJobs(OnSQLite, Case):
    def setUp(self):
        super().setUp()
        gc.disable()  # a quiet worker may not collect for hours
        self.addCleanup(gc.enable)
        self.agents = Agents(send=[[status("WORKING"), FOREVER], [DONE]], get=[[DONE]])

    def start(self, router, task_id, **options):
        running = Dispatcher([profile()], self.agents).run(
            router, Task(task_id, [DRAFT]), "Go.", **options
        )
        return asyncio.create_task(running)

    async def finish(self, router, task_id, **options):
        run = await asyncio.wait_for(self.start(router, task_id, **options), 10)
        self.assertEqual(run.status, "done")

    async def give_up(self, router, **options):
        job = self.start(router, "first", **options)
        await until(lambda: self.agents.calls)
        job.cancel()
        await asyncio.wait([job])

    async def test_with_no_journal_its_slot_is_freed_and_its_reservation_charged_at_once(self):
        router, pool = SAGERouter(ONE_SLOT), BudgetPool(1)
        await self.give_up(router, pool=pool)
        self.assertEqual((pool.spent, pool.reserved), (0.01, 0))
        await self.finish(router, "second")

    async def test_with_one_they_are_kept_for_a_lease_as_a_dead_workers_are(self):
        router = JournaledRouter(ONE_SLOT, self.journal(lease_ms=1_000))
        pool, began_s = router.journal.pool("acme", 1), time.monotonic()
        await self.give_up(router, pool=pool)
        gc.collect()
        self.assertEqual((pool.spent, pool.reserved), (0, 0.01))
        await self.finish(router, "second")
        self.assertGreater(time.monotonic() - began_s, 1)
        self.assertEqual((pool.spent, pool.reserved), (0.01, 0))

    async def test_that_holds_though_its_event_loop_ends_and_its_error_is_kept(self):
        router = JournaledRouter(ONE_SLOT, self.journal(lease_ms=300))
        running = Dispatcher([profile()], self.agents).run(router, Task("first", [DRAFT]), "Go.")

        async def give_up():
            job = asyncio.create_task(running)
            await until(lambda: self.agents.calls)
            job.cancel()
            await asyncio.wait([job])
            return job

        kept = await asyncio.to_thread(asyncio.run, give_up())
        await self.finish(JournaledRouter(ONE_SLOT, self.journal()), "second")
        self.assertTrue(kept.cancelled())

    async def test_a_run_that_waits_for_an_answer_keeps_them_with_nothing_referring_to_it(self):
        self.agents.scripts["send"] = [[ASKED]]
        router = JournaledRouter(ONE_SLOT, self.journal(lease_ms=1_000))
        self.assertEqual((await self.start(router, "first")).status, "waiting")
        await asyncio.sleep(0)
        gc.collect()
        second = self.start(router, "second")
        await asyncio.sleep(2)
        self.assertEqual(self.agents.verbs().count("send"), 1)
        second.cancel()
        await asyncio.wait([second])

    async def test_with_no_journal_an_agent_that_outlasts_its_callers_loses_its_place(self):
        agents = [replace(each.agent, latency_ms=10) for each in (profile(), SPARE)]
        router = SAGERouter(agents, weights=RouterWeights.in_money())
        self.agents.scripts["send"] = [[status("WORKING"), FOREVER]]
        dispatcher = Dispatcher([profile(), SPARE], self.agents)
        for n in range(6):
            job = asyncio.create_task(dispatcher.run(router, Task(f"t{n}", [DRAFT]), "Go."))
            await asyncio.wait([job], timeout=0.1)
            job.cancel()
            await asyncio.wait([job])
        self.assertIn("spare", [call.agent_id for _, call in self.agents.calls])

    async def test_a_retry_on_the_same_worker_keeps_them_beyond_that(self):
        self.agents.scripts["get"] = [[snapshot("WORKING")]]
        router = JournaledRouter(ONE_SLOT, self.journal(lease_ms=1_000))
        pool = router.journal.pool("acme", 1)
        await self.give_up(router, pool=pool)
        jobs = [self.start(router, "first", pool=pool)]
        await until(lambda: "get" in self.agents.verbs())
        jobs.append(self.start(router, "second"))
        await asyncio.sleep(2)
        self.assertEqual((self.agents.verbs().count("send"), pool.reserved), (1, 0.01))
        self.agents.scripts["get"] = [[DONE]]
        jobs[1].cancel()  # its next look may be a second away
        await asyncio.wait(jobs, timeout=10)
        self.assertEqual((jobs[0].result().status, pool.spent), ("done", 0.01))

    async def test_a_worker_whose_run_was_taken_counts_no_slot_for_it(self):
        woken, half = asyncio.Event(), status("WORKING", report={"fraction": 0.5})
        self.agents.scripts["send"] = [[status("WORKING"), woken, half, FOREVER], [DONE]]
        old, new = (JournaledRouter(ONE_SLOT, self.journal()) for _ in range(2))
        woken_job = self.start(old, "first")
        await until(lambda: self.agents.calls)
        await self.finish(new, "first")
        woken.set()
        with self.assertRaises(StaleRunError):
            await woken_job
        await self.finish(old, "second")
