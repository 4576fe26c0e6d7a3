"""Three worker processes on one journal and live agents: one is killed, and one is frozen.

On Temporal, a person on call then steers some tasks and erases a tenant, from the command line.
"""

import asyncio
import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import unittest
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from sprix_sage import Agent, SAGERouter, TaskRun
from sprix_sage.tests.stores import OnPostgres, OnSQLite
from sprix_sage.tests.tiers import second_tier

from .support import EXAMPLES, exchanges_in, needs_sdk, process_of, text_of, until

# As the workers have them.
CAP, COST, SLOTS, LEASE_S = 3.0, 0.1, 2, 10
SLOW, QUICK = "Write slowly.", "Write."
# With the two slow tasks, these need 3.6.
QUICK_TASKS = [f"quick-{n}" for n in range(16)]
LEAVER = "leaver"  # a second tenant, whose tasks a person on call steers and then erases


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

    def books(self):
        with build_opener(ProxyHandler({})).open(f"{self.address}/books") as reply:
            return json.load(reply)

    def check_the_books(self, ended):
        books, pool = self.books(), self.shared.pool("acme", CAP, period="month")
        jobs = [job for job in books["jobs"] if not job["task"].startswith(LEAVER)]
        for task_id in ("killed", "frozen"):
            self.assertEqual(ended[task_id]["status"], "done")
            self.assertIn(SLOW, text_of(ended[task_id]["memo"]))
        for ending in ended.values():
            self.assertTrue(ending["status"] == "done" or ending["code"] == "pool", ending)

        billed = sum(job["bill"] for job in jobs)
        self.assertAlmostEqual(billed, pool.spent)
        self.assertAlmostEqual(pool.reserved + pool.estimated, 0)
        # The cap holds, and what is left of it would not pay for a task.
        self.assertTrue(CAP - 2 * COST < round(billed, 6) <= CAP, billed)
        self.assertEqual(max(books["most_at_once"].values()), SLOTS)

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
        agents = [f"{url.rpartition('/')[-1]}={url}" for url in self.urls]
        worker = process_of(EXAMPLES / "temporal_worker.py", *agents, **settings)
        process = self.stack.enter_context(worker)
        self.workers[process.pid] = process

    async def submit(self, name, text, tenant="acme", **more):
        order = {"tenant": tenant, "text": text, **more}
        return await self.client.start_workflow("Memo", order, id=name, task_queue="memos")

    def task_of(self, handle):
        """Its task's id, while its run is unfinished."""
        ids = (run["task_id"] for run in self.shared.status()["runs"])
        return next((each for each in ids if each.startswith(f"{handle.id}-")), "none")

    async def ending_of(self, handle):
        ending = await handle.result()
        router = SAGERouter([Agent(name, ["draft", "edit"]) for name in ("sound", "twin")])
        run = TaskRun.from_dict(
            router, self.shared.saved_run(ending["task_id"]), needs_approval=bool
        )
        return ending | {"memo": run.outputs.get("edit")}

    async def worker_of(self, handle):
        await until(lambda: self.is_midway(self.task_of(handle)))
        (activity,) = (await handle.describe()).raw_description.pending_activities
        return self.workers[int(activity.last_worker_identity.partition("@")[0])]

    async def operator(self, name, *arguments, code=0):
        """What a separate process prints."""
        command = [sys.executable, "-m", "sprix_sage", name, self.where, *arguments]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=EXAMPLES.parent, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, code, done.stderr)
        return done.stdout + done.stderr

    def jobs_of(self, task_id, field):
        return [job.get(field) for job in self.books()["jobs"] if job["task"] == task_id]

    async def endless(self, name):
        """A workflow that an agent is at work on, its task's id, and that agent."""
        handle = await self.submit(f"{LEAVER}-{name}", "Write endlessly.", LEAVER)
        await self.worker_of(handle)
        task_id = self.task_of(handle)
        return handle, task_id, *self.jobs_of(task_id, "agent")

    async def be_on_call(self):
        endless, _, busy = await self.endless("endless")
        (other,) = {"sound", "twin"} - {busy}
        await self.operator("disable", busy, "--by", "ana")
        held = await self.submit(f"{LEAVER}-held", "Write at length.", LEAVER, needs_approval=True)
        asking = await self.submit(f"{LEAVER}-asking", "Write, but ask first.", LEAVER)
        await until(lambda: len({run["code"] for run in self.shared.status()["runs"]}) == 3)
        status = json.loads(await self.operator("status", "--json"))
        ids = {run["code"]: run["task_id"] for run in status["runs"]}
        self.assertCountEqual(ids, ["approval", "input", None])
        agents = {a["agent_id"]: (a["disabled"], a["live"]) for a in status["agents"]}
        self.assertEqual(agents, {busy: (True, 1), other: (False, 1)})

        erase = "erase", "--label", f"tenant={LEAVER}"
        refusal, _ = await asyncio.gather(
            self.operator(*erase, code=2), self.operator("approve", ids["approval"], "--by", "bo")
        )
        self.assertIn("is active", refusal)
        self.assertGreater(len(text_of((await self.ending_of(held))["memo"])), 3_000_000)
        await asyncio.gather(
            self.operator("answer", ids["input"], "draft", "One page.", "--by", "cy"),
            self.operator("cancel", ids[None], "--by", "di"),
        )
        self.assertIn("One page.", text_of((await self.ending_of(asking))["memo"]))
        self.assertEqual((await endless.result())["status"], "canceled")
        for code in ("approval", "input"):
            self.assertEqual(self.jobs_of(ids[code], "agent"), [other] * 2)

        await asyncio.gather(self.operator("enable", busy), self.operator("disable", other))
        unwanted, unwanted_id, agent = await self.endless("unwanted")
        self.assertEqual(agent, busy)
        await asyncio.gather(unwanted.cancel(), self.operator("enable", other))
        await self.check_cancel_of_workflow(unwanted)
        said = {ids["approval"]: "approved by bo", ids["input"]: "answered by cy"}
        said |= {ids[None]: "asked for by di", unwanted_id: "asked for by Temporal"}
        for task_id, words in said.items():
            self.assertRegex(await self.operator("explain", task_id), rf"{words} at \S+ \S+ UTC\n")
        for task_id in (ids[None], unwanted_id):
            self.assertEqual(self.jobs_of(task_id, "was_canceled"), [True])

        again = await (await self.submit(asking.id, "Write something new.", LEAVER)).result()
        self.assertEqual(again["status"], "done")
        self.assertIn("Erased 5 tasks", await self.operator(*erase))
        self.assertNotIn(f"{LEAVER}-", repr([self.contents(), self.shared.records()]))

    async def check_cancel_of_workflow(self, handle):
        from temporalio.client import WorkflowFailureError

        with self.assertRaises(WorkflowFailureError):
            await handle.result()
        self.assertEqual((await handle.describe()).status.name, "CANCELED")
        # As the server has it, the longest time until a dead worker's task is handed on.
        events = (await handle.fetch_history()).events
        calls = (event.activity_task_scheduled_event_attributes for event in events)
        call = next(each for each in calls if each.activity_id)
        longest_s = call.heartbeat_timeout.seconds + call.retry_policy.maximum_interval.seconds
        self.assertLess(longest_s, LEASE_S)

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

        await self.be_on_call()
        handles += [await self.submit(task_id, QUICK) for task_id in QUICK_TASKS]
        ended = {handle.id: await self.ending_of(handle) for handle in handles}
        self.assertEqual(await self.ending_of(await self.submit("killed", SLOW)), ended["killed"])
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
