"""An answer that is given by task id reaches its agent once, whenever it comes."""

import asyncio
from unittest import mock

from sprix_a2a import Dispatcher
from sprix_a2a.wire.reports import METADATA_KEY
from sprix_sage import InputError, JournaledRouter, Requirement, Task
from sprix_sage.journal.commit import JournalStore
from sprix_sage.journal.store import StoreError
from sprix_sage.tests.stores import OnSQLite

from .scripted import ASKED, DONE, DRAFT, FOREVER, Agents, Case, profile
from .support import snapshot, status, until


class Questions(OnSQLite, Case):
    def job(self, agents, steps=(DRAFT,)):
        profiles = [profile(step.name) for step in steps]
        router = JournaledRouter([each.agent for each in profiles], self.journal())
        task = Task("t", steps, deadline_ms=100_000)  # so that its steps go side by side
        running = Dispatcher(profiles, agents).run(router, task, "Go.")
        return asyncio.ensure_future(asyncio.wait_for(running, 30))

    async def test_a_step_is_answered_while_another_is_at_work_on_its_own_answer(self):
        answers, states, both = [], {}, asyncio.Event()

        async def agent(call):
            message = call.params.get("message", {})
            remote_id = message.get("taskId") or message.get("messageId") or call.params["id"]
            if "taskId" in message:
                answers.append(message["parts"][0]["text"])
                yield snapshot("WORKING") | {"id": remote_id}
                await both.wait()
                states[remote_id] = DONE
            yield states.get(remote_id, ASKED) | {"id": remote_id}

        steps = [Requirement(name, skill="write") for name in "ab"]
        self.assertEqual((await self.job(agent, steps)).status, "waiting")
        self.journal().answer("t", "a", "for a")
        job = self.job(agent, steps)
        await until(lambda: answers)
        self.journal().answer("t", "b", "for b")
        await until(lambda: len(answers) == 2)
        both.set()
        self.assertEqual(((await job).status, answers), ("done", ["for a", "for b"]))

    async def test_while_an_answer_is_on_its_way_nobody_sends_another(self):
        gate = asyncio.Event()
        agents = Agents(send=[[ASKED], [gate, DONE]], get=[[ASKED]])
        await self.job(agents)
        self.journal().answer("t", "draft", "this")
        first = self.job(agents)
        await until(lambda: len(agents.messages()) == 2)
        self.assertRaisesRegex(InputError, "already", self.journal().answer, "t", "draft", "that")
        second = self.job(agents)
        await asyncio.sleep(0.3)
        gate.set()
        await asyncio.wait([first, second])
        self.assertEqual((second.result().status, len(agents.messages())), ("done", 2))
        first.exception()  # it is stale if the second took the run between its last two commits

    async def test_an_answer_that_cannot_be_sent_is_asked_for_again(self):
        agents = Agents(send=[[ASKED], [DONE]], get=[[ASKED]])
        await self.job(agents)
        self.journal().answer("t", "draft", {METADATA_KEY: 3})
        self.assertEqual((await self.job(agents)).status, "waiting")
        self.journal().answer("t", "draft", "this")
        self.assertEqual((await self.job(agents)).status, "done")

    async def test_a_cancel_during_an_outage_is_still_a_cancel(self):
        agents = Agents(send=[[status("WORKING"), FOREVER]])
        with mock.patch.object(JournalStore, "commit", autospec=True) as commit:
            commit.side_effect = lambda store, changes: self.fail_once_sent(agents, store, changes)
            job = self.job(agents)
            await until(lambda: agents.calls)
            await asyncio.sleep(0.1)
            job.cancel()
            await asyncio.wait([job])
        self.assertTrue(job.cancelled())

    def fail_once_sent(self, agents, store, changes, commit=JournalStore.commit):
        if agents.calls:
            raise StoreError("the database is down")
        return commit(store, changes)
