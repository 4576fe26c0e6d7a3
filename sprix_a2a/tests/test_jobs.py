"""`Dispatcher.run` as a queue's job, which may be handed out again at any time."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

from sprix_a2a import Dispatcher
from sprix_sage import InputError, JournaledRouter, Requirement, StaleRunError, Task, TaskRun
from sprix_sage.tests.stores import OnSQLite, results_in

from .scripted import ASKED, DONE, DRAFT, FOREVER, SPARE, Agents, Case, profile
from .support import endings, snapshot, status, text_of, until

TASK = Task("t", [DRAFT], labels={"tenant": "acme"})


class Jobs(OnSQLite, Case):
    def worker(self):
        router = JournaledRouter([profile().agent], self.journal())
        dispatcher = Dispatcher([profile()], self.agents)

        def job(task=TASK, prompt="Go.", judge=lambda start, output: 1.0, **options):
            running = dispatcher.run(router, task, prompt, judge, **options)
            return asyncio.ensure_future(asyncio.wait_for(running, 30))

        job.router, job.dispatcher = router, dispatcher
        return job

    def assert_done_once(self, *runs, sends=1):
        self.assertEqual({text_of(run.outputs["draft"]) for run in runs}, {"42"})
        self.assertEqual(self.agents.verbs().count("send"), sends)
        self.assertEqual(results_in(self.worker().router), 1)

    async def test_a_finished_task_is_returned_and_nothing_is_called_or_written(self):
        self.agents, log = Agents(send=[[DONE]]), []
        first = await self.worker()(log=log.append)
        journal = self.journal()
        before = journal.records(), journal.saved_run("t")
        again = await self.worker()()
        self.assertEqual((journal.records(), journal.saved_run("t")), before)
        self.assert_done_once(first, again)
        self.assertEqual([endings(log), endings(journal.records())], [["completed"]] * 2)

    async def test_a_task_that_its_pool_blocked_goes_on_once_the_cap_is_raised(self):
        self.agents, runs = Agents(send=[[DONE]]), []
        for cap in (0.001, 0.002, 1):
            job = self.worker()
            runs.append(await job(pool=job.router.journal.pool("acme", cap)))
        self.assertEqual([run.status for run in runs], ["blocked", "blocked", "done"])
        self.assert_done_once(runs[-1])

    async def test_a_worker_that_has_been_idle_reserves_the_price_that_others_have_learned(self):
        self.agents = Agents(send=[[snapshot("COMPLETED", said="42", report={"cost": 1})]])
        idle, busy = self.worker(), self.worker()
        for n in range(5):
            await busy(Task(f"earlier-{n}", [DRAFT]))
        pool = idle.router.journal.pool("acme", 2.5)
        await asyncio.gather(*(idle(Task(f"t{n}", [DRAFT]), pool=pool) for n in range(8)))
        self.assertEqual(pool.spent, 2)

    async def test_a_call_that_lacks_the_runs_pool_or_approver_disturbs_nobody(self):
        gate = asyncio.Event()
        self.agents = Agents(send=[[status("WORKING"), gate, DONE]])
        first, other = self.worker(), self.worker()
        hooks = {"pool": first.router.journal.pool("acme", 1), "needs_approval": lambda d: False}
        working = first(**hooks)
        await until(lambda: self.agents.calls)
        for name in hooks:
            with self.assertRaisesRegex(InputError, f"pass {name}= again"):
                await other(**hooks | {name: None})
        gate.set()
        self.assert_done_once(await working)

    async def test_work_at_an_agent_that_the_next_worker_cannot_call_is_still_charged(self):
        self.agents = Agents(send=[[status("WORKING"), FOREVER]])
        first = self.worker()
        job = first(pool=first.router.journal.pool("acme", 1))
        await until(lambda: self.agents.calls)
        await asyncio.sleep(0.05)
        job.cancel()
        await asyncio.wait([job])
        router = JournaledRouter([profile().agent, SPARE.agent], self.journal())
        pool, log = router.journal.pool("acme", 1), []
        running = Dispatcher([SPARE], self.agents).run(
            router, TASK, "Go.", pool=pool, log=log.append
        )
        run = await asyncio.wait_for(running, 30)
        self.assertEqual((endings(log)[0], run.status), ("caller", "done"))
        self.assertGreater(pool.spent, SPARE.agent.cost)

    async def test_other_work_under_a_used_id_is_refused_and_disturbs_nobody(self):
        gate = asyncio.Event()
        self.agents = Agents(send=[[status("WORKING"), gate, DONE]])
        working, other = self.worker()(), self.worker()
        await until(lambda: self.agents.calls)
        for mistake, cause in [
            ({"prompt": "Stop."}, "another prompt"),
            ({"prompt": lambda start: "Go."}, "another prompt"),
            ({"task": replace(TASK, budget=3)}, "another task"),
            ({"task": replace(TASK, labels={"tenant": "other"})}, "another task"),
            ({"prompt": None}, "prompt"),
            ({"judge": 1}, "judge"),
            ({"max_attempts": 0}, "max_attempts"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(InputError, cause):
                await other(**mistake)
        gate.set()
        self.assert_done_once(await working)
        other.router.journal.save_run(TaskRun(other.router, plain := Task("plain", [DRAFT])))
        with self.assertRaisesRegex(InputError, "no dispatcher saved"):
            await other(plain)

    async def test_calls_on_one_dispatcher_take_turns(self):
        self.agents = Agents(send=[[snapshot("WORKING")]], get=[[DONE]])
        job = self.worker()
        self.assert_done_once(*await asyncio.gather(job(), job(), job()))

    async def test_a_second_worker_waits_for_the_first_response_and_then_takes_over(self):
        first, last = asyncio.Event(), asyncio.Event()
        self.agents = Agents(send=[[first, status("WORKING"), last, DONE]], get=[[DONE]])
        old = self.worker()()
        await until(lambda: self.agents.calls)
        new = self.worker()()
        await asyncio.sleep(0.3)
        first.set()
        run = await new
        last.set()
        with self.assertRaises(StaleRunError):
            await old
        self.assert_done_once(run)
        self.assertEqual(self.agents.verbs(), ["send", "get"])
        self.assertEqual(endings(self.journal().records()), ["completed"])

    async def test_a_worker_that_never_saves_a_response_has_its_message_sent_again(self):
        woken = asyncio.Event()
        self.agents = Agents(send=[[woken, status("WORKING"), FOREVER], [DONE]])
        old = self.worker()()
        await until(lambda: self.agents.calls)
        with mock.patch("sprix_a2a.client.jobs._GRACE_S", 0.1):
            run = await self.worker()()
        woken.set()
        with self.assertRaises(StaleRunError):
            await old
        self.assert_done_once(run, sends=2)
        self.assertEqual(*self.agents.messages())
        self.assertEqual([r["kind"] for r in self.journal().records()].count("resent"), 1)

    async def test_a_question_and_added_steps_outlast_the_call(self):
        self.agents = Agents(send=[[ASKED], [DONE]], get=[[ASKED]])
        job = self.worker()
        run = await job()
        job.dispatcher.answer(run, "draft", "That.")
        run.add_steps([Requirement("more", skill="write", depends_on=["draft"])])
        job.router.journal.save_run(job.dispatcher.saved(run))
        self.assertEqual(list((await self.worker()()).outputs), ["draft", "more"])

    async def test_the_second_stored_form_knows_its_prompt_and_its_conversations(self):
        self.agents = Agents(send=[[DONE]], get=[[DONE | {"contextId": "talk"}]])
        saved = json.loads((Path(__file__).parent / "fixtures" / "dispatch-2.json").read_bytes())
        task, job = Task.from_dict(saved["run"]["task"]), self.worker()
        job.router.journal.save_run(saved)
        with self.assertRaisesRegex(InputError, "another prompt"):
            await job(task, "Stop.")
        self.assertEqual((await job(task)).status, "done")
        self.assertEqual(self.agents.verbs(), ["get", "send"])
        self.assertEqual(self.agents.messages()[0]["contextId"], "talk")
