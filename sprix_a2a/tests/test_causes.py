"""What each way of going wrong costs a run, an agent and the tasks that come after."""

import asyncio
import json
from dataclasses import replace
from unittest import mock

from sprix_a2a import AgentBusy, Dispatcher
from sprix_sage import BudgetPool, InputError, Requirement, Task, TaskRun

from .scripted import ASKED, DONE, DRAFT, FOREVER, SPARE, Agents, Case, profile
from .support import chunk, endings, exchanges_in, snapshot, status, until

WORKING = snapshot("WORKING")
EDIT = Requirement("edit", depends_on=["draft"], skill="write")


class Sends(Case):
    async def test_a_refusal_goes_to_the_next_agent_at_no_cost_and_harms_no_other_task(self):
        errors = [{"error": {"code": code}} for code in (-32602, -32005)]
        for refusal in (400, 401, 403, 413, 422, *errors, snapshot("REJECTED")):
            with self.subTest(refusal):
                self.prepare(Agents(send=[[refusal], [DONE]]), profile(), SPARE, max_attempts=1)
                before = self.router.trust("writer", "write")
                await self.drive()
                self.assert_done("refused")
                self.assertEqual(self.router.trust("writer", "write").mean, before.mean)
                self.assertEqual(next(r for r in self.log if r.get("ending"))["spent"], 0)
                await self.dispatcher.drive(TaskRun(self.router, Task("next", [DRAFT])))
                asked = [call.agent_id for _, call in self.agents.calls]
                self.assertEqual(asked, ["writer", "spare", "writer"])

    async def test_a_run_that_all_refuse_blocks_at_once_and_names_each_status(self):
        self.prepare(Agents(send=[[401], [413]]), profile(), profile("other"))
        await self.drive()
        self.assertEqual(self.agents.verbs(), ["send", "send"])
        for reason in ("HTTP 401", "HTTP 413"):
            self.assertIn(reason, self.job.blocked_reason)

    async def test_work_that_may_have_been_done_uses_an_attempt(self):
        for fault in (408, 500, 502, 504, {"error": {"code": -32603}}):
            self.prepare(Agents(send=[[fault]]), profile(), SPARE, max_attempts=1)
            await self.drive()
            outcome = self.job.status, len(self.agents.calls), endings(self.log)
            self.assertEqual(outcome, ("blocked", 1, ["lost"]), fault)

    async def test_the_text_of_the_users_own_error_goes_to_their_log_alone(self):
        def prompt(start):
            raise ValueError("s3cret")

        for error in (ValueError("s3cret"), ConnectionError("s3cret"), InputError("s3cret")):
            for script, options in (
                ([error], {}),
                ([WORKING, error], {}),
                ([], {"prompt": prompt}),
            ):
                self.prepare(Agents(send=[script], get=[[error]]), profile(), SPARE, **options)
                with self.assertLogs("sprix_sage") as logged:
                    await self.drive()
                sent = [call.params for _, call in self.agents.calls]
                self.assertNotIn("s3cret", json.dumps([sent, self.log, self.saves]))
                self.assertIn("s3cret", logged.output[0])

    async def test_an_agent_that_the_dispatcher_cannot_call_is_passed_over(self):
        rest = profile(url=None, supportedInterfaces=[{"url": "https://a", "transport": "REST"}])
        self.prepare(Agents(), profile(), SPARE, max_attempts=1)
        self.dispatcher = Dispatcher([SPARE], self.agents, self.prompt)
        await self.drive()
        self.assert_done("refused")
        with self.assertWarnsRegex(UserWarning, "'writer' has no JSON-RPC .* offers REST"):
            self.prepare(Agents(), rest, SPARE, max_attempts=1)
        await self.drive()
        self.assert_done("refused")

    async def test_a_skill_that_the_card_lacks_goes_to_the_next_agent(self):
        self.prepare(Agents(), profile(), SPARE, max_attempts=1)
        agent = replace(profile().agent, skills={}, input_modes={}, output_modes={})
        bare = replace(profile(), agent=agent, skill_ids={})
        self.dispatcher = Dispatcher([bare, SPARE], self.agents, self.prompt)
        await self.drive()
        self.assert_done("refused")

    async def test_two_runs_of_one_task_id_send_different_message_ids(self):
        agents = Agents(send=[[DONE]])
        for _ in range(2):
            self.prepare(agents)
            await self.drive()
        self.assertEqual(len({message["messageId"] for message in agents.messages()}), 2)


class Polls(Case):
    def gets(self):
        return [call.params for verb, call in self.agents.calls if verb == "get"]

    async def test_a_task_is_followed_through_a_time_of_being_shut_out(self):
        for shut in (401, 403, 429, 503, {"error": {"code": 429}}):
            for first in (WORKING, status("COMPLETED")):  # whose answer only a get can bring
                self.prepare(Agents(send=[[first]], get=[[shut]] * 6 + [[DONE]]), profile(), SPARE)
                self.dispatcher = Dispatcher(
                    self.profiles, self.agents, self.prompt, reconnect_ms=1
                )
                await self.drive()
                self.assert_done()

    async def test_polls_that_bring_no_news_end_at_the_stall_limit(self):
        for first, poll in ((WORKING, WORKING), (WORKING, 401), (status("COMPLETED"), 503)):
            self.prepare(Agents(send=[[first]], get=[[poll]]), profile(), SPARE, stall_after_ms=400)
            await self.drive()
            self.assert_done("lost")
            self.assertIn("stalled", [record.get("reason") for record in self.log])

    async def test_an_answer_that_is_shut_out_goes_back_to_the_person(self):
        for shut in (401, 429):
            self.prepare(Agents(send=[[ASKED], [shut]], get=[[shut]]), profile(), SPARE)
            await self.drive()
            self.dispatcher.answer(self.job, "draft", "That.")
            with mock.patch("sprix_a2a.client.poller._ANSWER_TIMEOUT_S", 0.1):
                await self.drive()
            self.assertRegex(self.job.waiting_reason, "not accepted: (HTTP 401|the agent is busy)")

    async def test_only_a_last_get_asks_for_the_history_and_only_if_nothing_else_speaks(self):
        poll, whole = {"id": "remote", "historyLength": 0}, {"id": "remote"}
        self.prepare(Agents(send=[[WORKING]], get=[[WORKING], [DONE]]))
        await self.drive()
        self.assertEqual(self.gets(), [poll, poll])
        for state in ("COMPLETED", "FAILED", "REJECTED", "INPUT_REQUIRED"):
            stored = snapshot(state) | {"history": [{"parts": [{"text": "Psst."}]}]}
            self.prepare(
                Agents(send=[[WORKING]], get=[[snapshot(state)], [stored]]), max_attempts=1
            )
            await self.drive()
            self.assertEqual(self.gets(), [poll, whole])
            told = self.job.outputs or self.job.blocked_reason or self.job.waiting_reason
            self.assertIn("Psst.", str(told))

    async def test_a_long_retry_after_holds_up_no_cancel(self):
        self.prepare(Agents(send=[[ASKED]], cancel=[[AgentBusy(86_400_000)]]))
        await self.drive()
        self.job.cancel()
        with mock.patch("sprix_a2a.client.session._CLEAN_UP_S", 60):
            await self.drive()
        self.assertEqual(len(exchanges_in(json.loads(self.saves[-1]))), 1)


class Bills(Case):
    async def test_a_zero_on_the_way_is_no_bill_however_the_task_ends(self):
        zero = {"cost": 0}
        for stream in (
            [status("WORKING", report=zero), chunk("42"), status("COMPLETED")],
            [status("WORKING", report=zero), status("COMPLETED", "42", {"fraction": 1})],
            [status("WORKING", report=zero), snapshot("COMPLETED", "42", report=zero)],
            [status("WORKING", report=zero), status("FAILED")],
        ):
            self.prepare(Agents(send=[stream]), max_attempts=1)
            await self.drive()
            self.assertAlmostEqual(self.job.spent.estimated, 0.01, msg=stream)
        self.prepare(Agents(send=[[status("COMPLETED", "42", zero)]]))
        await self.drive()
        self.assertEqual(self.job.spent, (0, 0))

    async def test_the_reply_to_a_cancel_is_final_only_if_it_closes_the_account(self):
        async def spent(*cancel):
            stream = [status("WORKING", report={"cost": 0.001}), FOREVER]
            self.prepare(Agents(send=[stream], cancel=[cancel]), stall_after_ms=100, max_attempts=1)
            await self.drive()
            return self.job.spent.billed, self.job.spent.estimated > 0

        self.assertEqual(await spent(snapshot("CANCELED", report={"cost": 0.002})), (0.002, False))
        self.assertEqual(await spent(snapshot("CANCELED", report={"cost": 0.001})), (0.001, True))
        self.assertEqual(await spent(snapshot("WORKING", report={"cost": 0.002})), (0.002, True))

    async def test_a_bill_that_frees_money_after_the_run_has_blocked_lets_it_go_on(self):
        gate, small = asyncio.Event(), snapshot("CANCELED", report={"cost": 0.001})
        quick = replace(profile(), agent=replace(profile().agent, latency_ms=100))
        agents = Agents(send=[[WORKING, FOREVER], [DONE]], cancel=[[gate, small]])
        self.prepare(agents, quick, stall_after_ms=200, pool=BudgetPool(0.015))
        driving = asyncio.create_task(self.drive())
        await until(lambda: self.job.status == "blocked")
        await asyncio.sleep(0.05)
        gate.set()
        await driving
        self.assertEqual(self.job.status, "done")


class Conversations(Case):
    def contexts(self):
        return [message.get("contextId") for message in self.agents.messages()]

    async def test_a_step_continues_its_dependencys_conversation_also_after_a_restart(self):
        self.prepare(Agents(send=[[DONE | {"contextId": "talk"}]]), steps=[DRAFT, EDIT])
        await self.drive()
        self.assertEqual(self.contexts(), [None, "talk"])
        self.restart(next(saved for saved in self.saves if '"t#2"' in saved))
        await self.drive()
        self.assertEqual(self.contexts()[2:], ["talk"])

    async def test_no_other_agent_and_no_unrelated_step_is_told_of_it(self):
        talk = DONE | {"contextId": "talk"}
        self.prepare(Agents(send=[[talk], [500]]), profile(), SPARE, steps=[DRAFT, EDIT])
        await self.drive()
        self.assertEqual(self.contexts(), [None, "talk", "talk", None])
        is_spare = [call.agent_id == "spare" for _, call in self.agents.calls]
        self.assertEqual(is_spare, [False, False, False, True])
        steps = [DRAFT, EDIT, Requirement("sign", depends_on=["edit"], skill="write")]
        self.prepare(Agents(send=[[talk], [DONE]]), steps=steps)
        await self.drive()
        self.assertEqual(self.contexts(), [None, "talk", None])

    async def test_an_agent_that_has_forgotten_it_is_asked_once_more_without(self):
        for refusal in (400, {"error": {"code": -32602}}):
            sends = [[DONE | {"contextId": "talk"}], [refusal], [DONE]]
            self.prepare(Agents(send=sends), steps=[DRAFT, EDIT])
            await self.drive()
            self.assertEqual((self.job.status, self.contexts()), ("done", [None, "talk", None]))
