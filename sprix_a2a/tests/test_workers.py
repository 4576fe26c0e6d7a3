"""Three worker processes on one journal and live agents: one is killed, and one is frozen."""

import asyncio
import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import time
import unittest
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from sprix_sage.tests.stores import OnPostgres, OnSQLite
from sprix_sage.tests.tiers import second_tier

from .support import EXAMPLES, exchanges_in, needs_sdk, process_of, text_of, until

# As the workers have them.
CAP, COST, SEATS, LEASE_S = 3.0, 0.1, 2, 10
SLOW, QUICK = "Write slowly.", "Write."
# With the two slow tasks, these need 3.6.
QUICK_TASKS = [f"quick-{n}" for n in range(16)]


class Workers:
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)
        self.stack = ExitStack()
        self.addCleanup(self.stack.close)
        agents = self.stack.enter_context(process_of(EXAMPLES / "fleet_agents.py"))
        self.address = agents.stdout.readline().strip()
        self.urls = [f"{self.address}/{name}" for name in ("sound", "twin")]
        self.shared = self.journal()

    def is_midway(self, task_id):
        """Whether its agent has answered, and the worker has saved that."""
        exchanges = exchanges_in(self.shared.saved_run(task_id))
        return any(each["remote"]["state"] in ("submitted", "working") for each in exchanges)

    def check_the_books(self, ended):
        with build_opener(ProxyHandler({})).open(f"{self.address}/books") as reply:
            books = json.load(reply)
        jobs, pool = books["jobs"], self.shared.pool("acme", CAP, period="month")
        for task_id in ("killed", "frozen"):
            self.assertEqual(ended[task_id]["status"], "done")
            self.assertIn(SLOW, text_of(ended[task_id]["memo"]))
        for ending in ended.values():
            self.assertTrue(ending["status"] == "done" or "pool" in ending["reason"], ending)

        billed = sum(job["bill"] for job in jobs)
        self.assertAlmostEqual(billed, pool.spent)
        self.assertAlmostEqual(pool.reserved + pool.estimated, 0)
        # The cap holds, and what is left of it would not pay for a task.
        self.assertTrue(CAP - 2 * COST < round(billed, 6) <= CAP, billed)
        self.assertEqual(max(books["most_at_once"].values()), SEATS)

        once = Counter({job["attempt"]: 1 for job in jobs})
        self.assertEqual(Counter(job["attempt"] for job in jobs), once)
        self.assertEqual(len({(job["task"], job["step"]) for job in jobs}), len(jobs))
        updates = [r for r in self.shared.records() if r["kind"] == "evidence"]
        self.assertEqual(Counter(each["attempt_id"] for each in updates if each["lessons"]), once)
        talks = {(job["task"], job["agent"], job["context"]) for job in jobs}
        self.assertEqual(len(talks), len({(job["task"], job["agent"]) for job in jobs}))


@second_tier
@needs_sdk
@unittest.skipUnless(
    shutil.which("temporal") and importlib.util.find_spec("temporalio"),
    "needs Temporal's server and its SDK",
)
class OnTemporal(Workers, OnPostgres, unittest.IsolatedAsyncioTestCase):
    async def start_temporal(self):
        from temporalio.client import Client

        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = ["temporal", "server", "start-dev", "--ip", "127.0.0.1", "--headless"]
        command += ["--port", str(port), "--log-level", "error"]
        server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.stack.callback(server.kill)

        self.temporal = f"127.0.0.1:{port}"
        # Its port opens before it serves, so ask it something that only a ready server answers.
        ask = ["temporal", "operator", "namespace", "describe", "--namespace", "default"]
        ask += ["--address", self.temporal]
        await until(lambda: subprocess.run(ask, capture_output=True, check=False).returncode == 0)
        self.client = await Client.connect(self.temporal)

    def start_worker(self):
        settings = {"TEMPORAL_ADDRESS": self.temporal, "SPRIX_JOURNAL": self.where}
        worker = process_of(EXAMPLES / "temporal_worker.py", *self.urls, **settings)
        process = self.stack.enter_context(worker)
        self.workers[process.pid] = process

    async def submit(self, task_id, text):
        order = {"tenant": "acme", "text": text}
        return await self.client.start_workflow("Memo", order, id=task_id, task_queue="memos")

    async def worker_of(self, handle):
        await until(lambda: self.is_midway(handle.id))
        (activity,) = (await handle.describe()).raw_description.pending_activities
        return self.workers[int(activity.last_worker_identity.partition("@")[0])]

    async def story(self):
        await self.start_temporal()
        self.workers = {}
        for _ in range(3):
            self.start_worker()
        handles = [await self.submit("killed", SLOW)]
        (await self.worker_of(handles[0])).kill()
        self.start_worker()
        await handles[0].result()

        handles.append(await self.submit("frozen", SLOW))
        frozen = await self.worker_of(handles[1])
        frozen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(LEASE_S + 1)
        frozen.send_signal(signal.SIGCONT)
        await handles[1].result()

        handles += [await self.submit(task_id, QUICK) for task_id in QUICK_TASKS]
        ended = {handle.id: await handle.result() for handle in handles}
        self.assertEqual(await (await self.submit("killed", SLOW)).result(), ended["killed"])
        self.assertIsNone(frozen.poll())
        return ended

    async def test_every_task_that_can_be_paid_for_is_done_once_and_within_the_limits(self):
        self.check_the_books(await asyncio.wait_for(self.story(), 240))


@second_tier
@needs_sdk
class WithNoEngine(Workers, OnSQLite, unittest.IsolatedAsyncioTestCase):
    def start_worker(self):
        script = Path(__file__).with_name("live_worker.py")
        return self.stack.enter_context(process_of(script, self.where, *self.urls))

    async def ending_at(self, worker):
        return json.loads(await asyncio.to_thread(worker.stdout.readline))

    async def story(self):
        def give(worker, task_id, text):
            print(task_id, text, file=worker.stdin, flush=True)

        killed, frozen, spare = (self.start_worker() for _ in range(3))
        give(killed, "killed", SLOW)
        await until(lambda: self.is_midway("killed"))
        killed.kill()
        give(frozen, "frozen", SLOW)
        await until(lambda: self.is_midway("frozen"))
        with self.locked():  # a process that is frozen within a write holds up all of SQLite
            frozen.send_signal(signal.SIGSTOP)
            os.waitpid(frozen.pid, os.WUNTRACED)
        wakes_at = time.monotonic() + LEASE_S + 1
        for task_id in ("killed", "frozen"):
            give(spare, task_id, SLOW)
        workers = [frozen, spare, self.start_worker()]
        ended = dict([await self.ending_at(spare) for _ in range(2)])
        await asyncio.sleep(wakes_at - time.monotonic())
        frozen.send_signal(signal.SIGCONT)

        for n, task_id in enumerate(QUICK_TASKS):
            give(workers[n % 3], task_id, QUICK)
        ended |= [await self.ending_at(workers[n % 3]) for n in range(len(QUICK_TASKS))]
        self.assertCountEqual(ended, ["killed", "frozen", *QUICK_TASKS])
        return ended

    async def test_every_task_that_can_be_paid_for_is_done_once_and_within_the_limits(self):
        self.check_the_books(await asyncio.wait_for(self.story(), 240))
