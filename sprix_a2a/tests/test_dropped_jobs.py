"""What becomes of a run's seat and money when `Dispatcher.run` raises, and so returns no run."""

import asyncio
import gc
import time
from dataclasses import replace

from sprix_a2a import Dispatcher
from sprix_sage import BudgetPool, JournaledRouter, SAGERouter, StaleRunError, Task
from sprix_sage.tests.stores import OnSQLite

from .scripted import DONE, DRAFT, FOREVER, Agents, Case, profile
from .support import snapshot, status, until

ONE_SEAT = [replace(profile().agent, max_concurrent=1)]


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

    async def test_with_no_journal_its_seat_is_freed_and_its_reservation_charged_at_once(self):
        router, pool = SAGERouter(ONE_SEAT), BudgetPool(1)
        await self.give_up(router, pool=pool)
        self.assertEqual((pool.spent, pool.reserved), (0.01, 0))
        await self.finish(router, "second")

    async def test_with_one_they_are_kept_for_a_lease_as_a_dead_workers_are(self):
        router = JournaledRouter(ONE_SEAT, self.journal(lease_ms=1_000))
        pool, began_s = router.journal.pool("acme", 1), time.monotonic()
        await self.give_up(router, pool=pool)
        gc.collect()
        self.assertEqual((pool.spent, pool.reserved), (0, 0.01))
        await self.finish(router, "second")
        self.assertGreater(time.monotonic() - began_s, 1)
        self.assertEqual((pool.spent, pool.reserved), (0.01, 0))

    async def test_a_retry_on_the_same_worker_keeps_them_beyond_that(self):
        self.agents.scripts["get"] = [[snapshot("WORKING")]]
        router = JournaledRouter(ONE_SEAT, self.journal(lease_ms=300))
        pool = router.journal.pool("acme", 1)
        await self.give_up(router, pool=pool)
        jobs = [self.start(router, "first", pool=pool)]
        await until(lambda: "get" in self.agents.verbs())
        jobs.append(self.start(router, "second"))
        await asyncio.sleep(0.7)
        self.assertEqual((self.agents.verbs().count("send"), pool.reserved), (1, 0.01))
        self.agents.scripts["get"] = [[DONE]]
        jobs[1].cancel()  # its next look may be a second away
        await asyncio.wait(jobs, timeout=10)
        self.assertEqual((jobs[0].result().status, pool.spent), ("done", 0.01))

    async def test_a_worker_whose_run_was_taken_counts_no_seat_for_it(self):
        woken, half = asyncio.Event(), status("WORKING", report={"fraction": 0.5})
        self.agents.scripts["send"] = [[status("WORKING"), woken, half, FOREVER], [DONE]]
        old, new = (JournaledRouter(ONE_SEAT, self.journal()) for _ in range(2))
        woken_job = self.start(old, "first")
        await until(lambda: self.agents.calls)
        await self.finish(new, "first")
        woken.set()
        with self.assertRaises(StaleRunError):
            await woken_job
        await self.finish(old, "second")
