"""The dispatcher, on agents that follow a script."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from sprix_a2a import METADATA_KEY, AgentBusy, Dispatcher
from sprix_sage import (
    BudgetPool,
    InputError,
    Journal,
    JournaledRouter,
    Requirement,
    SAGERouter,
    StaleRunError,
    Task,
    TaskRun,
)
from sprix_sage.tests.tiers import second_tier

from .scripted import ASKED, DONE, DRAFT, FOREVER, SPARE, Agents, Case, profile
from .support import EXAMPLES, chunk, endings, exchanges_in, snapshot, status, text_of, until


class Calls(Case):
    async def test_url_tenant_and_version_come_from_one_interface(self):
        interfaces = [
            {"url": "grpc.example:443", "protocolBinding": "GRPC", "tenant": "no"},
            {"url": "https://future.example", "protocolVersion": "2.0", "tenant": "no"},
            {"url": "https://a.example", "protocolVersion": "1.0", "tenant": "acme"},
        ]
        described = replace(profile(supportedInterfaces=interfaces), extensions=["urn:a", "urn:b"])
        self.prepare(Agents(send=[[status("WORKING")]], get=[[DONE]]), described)
        await self.drive()
        headers = {"A2A-Version": "1.0", "A2A-Extensions": "urn:a,urn:b"}
        accept = {"Accept": "text/event-stream"}
        self.assertEqual(
            [
                (c.method, c.streams, c.url, c.params["tenant"], c.headers)
                for _, c in self.agents.calls
            ],
            [
                ("SendStreamingMessage", True, "https://a.example", "acme", headers | accept),
                ("GetTask", False, "https://a.example", "acme", headers),
            ],
        )

    async def test_an_agent_that_cannot_stream_is_polled_and_any_new_status_is_a_sign_of_life(self):
        polls = [[snapshot("WORKING", said=f"Page {n}.")] for n in range(70)]
        agents = Agents(send=[[snapshot("SUBMITTED")]], get=[*polls, [DONE]])
        steps = [replace(DRAFT, output_modes=["text/csv"])]
        self.prepare(agents, profile(streams=False), steps=steps, stall_after_ms=100)
        with mock.patch("time.time", lambda: 0.02 * len(agents.calls)):  # 20 ms for each poll
            await self.drive()
        self.assert_done()
        wanted = {"acceptedOutputModes": ["text/csv"], "returnImmediately": True}
        self.assertEqual(agents.calls[0][1].params["configuration"], wanted)

    async def test_a_cut_stream_and_a_blip_are_followed_by_gets(self):
        for ending in ([], [OSError("cut")], [{"error": {"code": -32603}}], [{"odd": 1}]):
            gets = [[ConnectionError()], [AgentBusy(1)], [DONE]]
            self.prepare(Agents(send=[[chunk("4"), *ending]], get=gets))
            await self.drive()
            self.assert_done()

    async def test_an_answer_that_only_the_stored_task_holds_is_fetched(self):
        stored = snapshot("COMPLETED") | {"history": [{"parts": [{"text": "42"}]}]}
        stream = [status("WORKING", "Thinking."), status("COMPLETED"), FOREVER]
        self.prepare(Agents(send=[stream], get=[[OSError()]] * 2 + [[stored]]))
        await self.drive()
        self.assert_done()

    async def test_each_way_of_failing_has_its_cause_and_only_bad_work_costs_trust(self):
        for script, cause in [
            ([AgentBusy(20)], "busy"),
            ([ConnectionError()], "unreachable"),
            ([{"error": {"code": -32009}}], "unreachable"),
            ([TimeoutError()], "lost"),
            ([{"message": {"content": [{"text": "42"}]}}], "lost"),
            ([chunk("4"), OSError()], "lost"),
            ([status("FAILED")], "work"),
        ]:
            with self.subTest(script):
                self.prepare(
                    Agents(send=[script, [DONE]], get=[[{"error": {"code": -32001}}]]),
                    profile(),
                    SPARE,
                )
                before = self.router.trust("writer", "write").mean
                await self.drive()
                self.assertEqual((endings(self.log)[0], self.job.status), (cause, "done"))
                self.assertEqual(
                    self.router.trust("writer", "write").mean < before, cause == "work"
                )

    async def test_a_handoff_says_how_far_the_last_attempt_got_and_none_of_its_words(self):
        stream = [
            chunk("4"),
            status("WORKING", report={"fraction": 0.5}),
            status("FAILED", "Oops."),
        ]
        self.prepare(Agents(send=[stream]), profile(), SPARE)
        await self.drive()
        first, second = (message["metadata"][METADATA_KEY] for message in self.agents.messages())
        self.assertEqual((first["task"], second["task"], "previous" in first), ("t", "t", False))
        previous = {"fraction": 0.5, "cause": "work"}
        self.assertEqual(second["previous"], previous)

    async def test_an_input_is_put_in_a_form_that_the_next_agent_reads_or_is_refused(self):
        steps = [DRAFT, Requirement("edit", depends_on=["draft"], skill="write")]
        for part, mode, sent in [
            ({"text": "# A", "mediaType": "text/markdown"}, "text", {"text": "# A"}),
            ({"data": {"n": 1}}, "text", {"text": '{"n": 1}'}),
            ({"text": '{"n": 1}'}, "json", {"data": {"n": 1}}),
            ({"text": "a,b"}, "text/csv", {"text": "a,b", "mediaType": "text/csv"}),
            ({"url": "urn:a", "mediaType": "image/png"}, "image", "as it is"),
            ({"url": "urn:a", "mediaType": "image/png"}, "text", None),
            ({"text": "Prose."}, "json", None),
        ]:
            made = snapshot("COMPLETED") | {"artifacts": [{"artifactId": "a", "parts": [part]}]}
            self.prepare(Agents(send=[[made]]), profile(defaultInputModes=[mode]), steps=steps)
            await self.drive()
            if sent:
                given = self.agents.messages()[1]["parts"][1]
                del given["metadata"]
                self.assertEqual(given, part if sent == "as it is" else sent)
            else:
                self.assertRegex(
                    self.job.blocked_reason, "the output of 'draft' holds .* reads only"
                )
                self.assertEqual(set(endings(self.log)[1:]), {"refused"})

    async def test_a_prompt_may_be_data_and_a_fault_in_it_is_the_callers(self):
        self.prepare(
            Agents(send=[[DONE]]), profile(defaultInputModes=["json"]), prompt=lambda _: [1]
        )
        await self.drive()
        self.assertEqual(self.agents.messages()[0]["parts"], [{"data": [1]}])
        self.prepare(Agents(), prompt=lambda start: {}["typo"])
        await self.drive()
        self.assertEqual((set(endings(self.log)), self.agents.calls), ({"caller"}, []))
        self.assertIn("KeyError", self.job.blocked_reason)

    async def test_mistakes_are_named(self):
        async def coroutine(call):
            pass

        self.prepare(Agents(send=[[ASKED]]))
        await self.drive()
        unrestored = TaskRun.from_dict(self.router, self.job.to_dict())
        for mistake, cause in [
            (lambda: Dispatcher([SPARE, SPARE], Agents(), str), "'spare' more than once"),
            (lambda: Dispatcher([SPARE], coroutine, str), "transport must be an async generator"),
            (lambda: self.dispatcher.answer(self.job, "x", "Yes."), r"those that do: \['draft'\]"),
            (lambda: self.dispatcher.answer(self.job, "draft", None), "a string or JSON data"),
            (lambda: self.dispatcher.answer(unrestored, "draft", "Yes."), "Dispatcher.restore"),
            (lambda: self.dispatcher.restore(self.router, self.router.export_state()), "format of"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(InputError, cause):
                mistake()


class Questions(Case):
    async def ask(self, *replies, get=(ASKED,), **options):
        sends, gets = [[ASKED, FOREVER], *replies], [[each] for each in get]
        self.prepare(Agents(send=sends, get=gets), profile(), SPARE, **options)
        await self.drive()
        self.assertIn("Which?", self.job.waiting_reason)
        self.dispatcher.answer(self.job, "draft", "That.")

    async def test_an_answer_is_sent_until_it_is_accepted_and_always_as_one_message(self):
        await self.ask([AgentBusy(1)], [ConnectionError()], [DONE])
        await self.drive()
        self.assert_done()
        self.assertEqual(self.agents.verbs(), ["send", "send", "send", "get", "send"])
        self.assertEqual(self.agents.messages()[2:], [self.agents.messages()[1]] * 2)

    async def test_an_answer_that_arrived_unacknowledged_is_not_sent_again(self):
        await self.ask([TimeoutError()], get=[snapshot("WORKING"), DONE])
        await self.drive()
        self.assert_done()
        self.assertEqual(self.agents.verbs().count("send"), 2)

    async def test_an_answer_that_is_always_refused_goes_back_to_the_person(self):
        await self.ask([{"error": {"code": -32602, "message": "Too long."}}])
        await self.drive()
        self.assertRegex(self.job.waiting_reason, "Which.*not accepted.*Too long")

    async def test_a_question_that_stays_up_is_old_news_for_a_while(self):
        await self.ask([ASKED], get=[ASKED, ASKED, DONE])
        await self.drive()
        self.assert_done()
        await self.ask([ASKED])
        await self.drive()
        self.assertEqual((self.job.status, self.agents.verbs().count("send")), ("waiting", 2))

    async def test_an_attempt_can_stall_once_its_answer_is_accepted(self):
        await self.ask([ASKED, FOREVER], stall_after_ms=300)
        await self.drive()
        self.assert_done("lost")
        self.assertEqual(self.agents.verbs()[-1], "cancel")

    async def test_an_agent_that_is_gone_loses_its_step_only_once_there_is_an_answer(self):
        self.prepare(Agents(send=[[ASKED], [OSError()]], get=[[OSError()]]), profile(), SPARE)
        for _ in range(2):
            await self.drive()
            self.assertEqual(self.job.status, "waiting")
        self.dispatcher.answer(self.job, "draft", "That.")
        await self.drive()
        self.assert_done("lost")

    async def test_a_question_is_answered_while_another_step_is_at_work(self):
        gate, steps = asyncio.Event(), [DRAFT, Requirement("other", skill="write")]
        roomy = replace(profile(), agent=replace(profile().agent, max_concurrent=2))
        agents = Agents(send=[[ASKED], [gate, DONE], [DONE]], get=[[ASKED]])
        self.prepare(agents, roomy, steps=steps)
        driving = asyncio.create_task(self.drive())
        await until(lambda: self.job.waiting_attempts)
        self.dispatcher.answer(self.job, "draft", "That.")
        await until(lambda: "draft" in self.job.outputs)
        gate.set()
        await driving


class Cancels(Case):
    async def test_a_task_whose_id_comes_after_its_step_has_moved_is_canceled_and_billed(self):
        gate, bill = asyncio.Event(), snapshot("COMPLETED", report={"cost": 7})
        refusal = {"error": {"code": -32002}}
        agents = Agents(send=[[gate, status("WORKING"), FOREVER]], cancel=[[refusal]], get=[[bill]])
        self.prepare(agents, profile(), SPARE, stall_after_ms=200)
        driving = asyncio.create_task(self.drive())
        await until(lambda: self.job.status == "done")
        gate.set()
        await driving
        self.assertEqual(agents.verbs(), ["send", "cancel", "get"])
        self.assertGreaterEqual(self.job.state.spent, 7)

    async def test_a_cancel_that_was_not_delivered_is_kept_for_the_next_drive(self):
        self.prepare(Agents(send=[[ASKED]], get=[[ASKED]], cancel=[[OSError()]]))
        await self.drive()
        self.job.cancel("enough")
        await self.drive()
        self.agents = Agents()
        self.restart(self.saves[-1])
        await self.drive()
        self.assertEqual(self.agents.verbs(), ["cancel"])
        self.assertEqual(exchanges_in(json.loads(self.saves[-1])), [])


class Saving(Case):
    async def test_from_any_save_that_knows_the_task_nothing_is_repeated_or_lost(self):
        report = {"fraction": 0.5, "cost": 1}
        reply = [status("WORKING", report=report), chunk("2"), status("COMPLETED")]
        asked = [chunk("4"), status("INPUT_REQUIRED", "Which?")]
        self.prepare(Agents(send=[asked, reply], get=[[DONE]]))
        await self.drive()
        self.dispatcher.answer(self.job, "draft", "That.")
        await self.drive(lambda start, output: 1.0)
        saves, (first, answer) = list(self.saves), self.agents.messages()
        revisions = [json.loads(saved)["revision"] for saved in saves]
        self.assertEqual(revisions, list(range(1, len(saves) + 1)))
        for saved in saves:
            self.agents, status_then = (
                Agents(send=[[DONE]], get=[[DONE]]),
                json.loads(saved)["status"],
            )
            self.restart(saved)
            await self.drive(lambda start, output: 1.0)
            self.assertEqual((self.job.status, text_of(self.job.outputs["draft"])), ("done", "42"))
            self.assertLessEqual(set(endings(self.log)), {"completed"})
            is_known = '"task_id": "remote"' in saved or status_then == "done" or '"42"' in saved
            has_unsent_answer = any(each["answer"] for each in json.loads(saved)["attempts"])
            expected = [answer] if has_unsent_answer else [] if is_known else [first]
            self.assertEqual(self.agents.messages(), expected)
            is_in_doubt = not is_known and '"t#1"' in saved
            self.assertEqual([r["kind"] for r in self.log].count("resent"), is_in_doubt)

    async def test_a_message_that_is_sent_again_is_booked_and_shown_as_a_second_bill(self):
        self.prepare(Agents(send=[[snapshot("COMPLETED", "42", report={"cost": 0.2})]]))
        with tempfile.TemporaryDirectory() as folder, Journal(f"{folder}/j.db") as journal:
            router, pool = JournaledRouter([profile().agent], journal), BudgetPool(9)
            killed = TaskRun(router, Task("t", [DRAFT]), log=journal.append)
            killed.advance(time.time() * 1000)
            saved = self.dispatcher.saved(killed)
            self.job = self.dispatcher.restore(router, saved, log=journal.append, pool=pool)
            await self.drive()

            def command(name, *more):
                words = [sys.executable, "-m", "sprix_sage", name, f"{folder}/j.db", *more]
                return subprocess.check_output(words, text=True, cwd=EXAMPLES.parent)

            report = json.loads(command("report", "--json"))
            self.assertEqual((self.job.spent, pool.spent, pool.estimated), ((0.2, 0.2), 0.4, 0.2))
            figures = [report[name] for name in ("spend", "estimated", "waste", "resent")]
            self.assertEqual(figures, [0.4, 0.2, 0.2, 1])
            self.assertIn("as if charged twice: 1", command("report"))
            self.assertRegex(command("explain", "t"), "resent .* may be charged twice")

    async def test_a_run_goes_on_without_an_agent_that_was_retired_meanwhile(self):
        self.prepare(Agents(send=[[ASKED]]), profile(), SPARE)
        await self.drive()
        self.profiles, self.router = [SPARE], SAGERouter([SPARE.agent])
        self.restart(self.saves[-1])
        await self.drive()
        self.assertEqual((self.job.status, self.agents.verbs()), ("done", ["send"]))

    async def test_of_two_workers_that_restore_a_run_from_a_journal_only_one_goes_on(self):
        self.prepare(Agents(send=[[ASKED], [DONE]], get=[[ASKED]]))
        with Journal(":memory:") as journal:
            await self.drive(save=journal.save_run)
            self.dispatcher.answer(self.job, "draft", "That.")
            journal.save_run(self.dispatcher.saved(self.job))
            (saved,) = journal.unfinished_runs()
            runs = [self.dispatcher.restore(self.router, saved) for _ in range(2)]
            drives = [self.dispatcher.drive(run, save=journal.save_run) for run in runs]
            outcomes = await asyncio.gather(*drives, return_exceptions=True)
            self.assertCountEqual(map(type, outcomes), [type(None), StaleRunError])
            self.assertEqual(self.agents.verbs(), ["send", "send"])
            self.assertEqual(journal.unfinished_runs(), [])

    async def test_a_clean_stop_waits_for_the_id_and_cancels_nothing(self):
        gate = asyncio.Event()
        self.prepare(Agents(send=[[gate, status("WORKING"), FOREVER]], get=[[DONE]]))
        driving = asyncio.create_task(self.drive())
        await until(lambda: self.agents.calls)
        driving.cancel()
        asyncio.get_running_loop().call_later(0.05, gate.set)
        await asyncio.wait([driving])
        self.restart(self.saves[-1])
        await self.drive()
        self.assert_done()
        self.assertEqual(self.agents.verbs(), ["send", "get"])

    async def test_a_save_that_fails_stops_the_drive_and_blames_and_cancels_nothing(self):
        stream = [status("WORKING"), chunk("4"), chunk("2"), status("COMPLETED")]
        self.prepare(Agents(send=[stream]))
        await self.drive()
        for allowed in range(len(self.saves)):

            async def save(saved, allowed=allowed):
                await asyncio.sleep(0)
                if saved["revision"] > allowed:
                    raise OSError("stale")

            self.prepare(Agents(send=[stream]))
            with self.assertRaisesRegex(OSError, "stale"):
                await self.drive(save=save)
            self.assertLessEqual(set(endings(self.log)), {"completed", "dropped"})
            self.assertIn(self.agents.verbs(), ([], ["send"] * bool(allowed)))

    @second_tier
    async def test_what_is_saved_during_a_stream_grows_in_step_with_it(self):
        async def bytes_saved(count):
            def row(i):
                artifact = {"artifactId": "a", "parts": [{"data": {"row": i, "pad": "x" * 200}}]}
                report = {METADATA_KEY: {"done": i, "total": count, "cost": i / 1e6}}
                update = {"taskId": "remote", "append": True, "metadata": report}
                return {"artifactUpdate": update | {"artifact": artifact}}

            self.prepare(Agents(send=[[*map(row, range(count)), status("COMPLETED")]]))
            await self.drive()
            self.assertEqual(len(self.job.outputs["draft"]["artifacts"][0]["parts"]), count)
            return sum(map(len, self.saves))

        self.assertLess(await bytes_saved(1200), 6 * await bytes_saved(300))

    async def test_a_version_one_exchange_goes_on_under_a_dispatcher(self):
        exchange = json.loads((Path(__file__).parent / "fixtures" / "exchange-1.json").read_bytes())
        self.prepare(Agents(send=[[ASKED], [chunk("Ada"), status("COMPLETED")]], get=[[OSError()]]))
        await self.drive()
        self.restart(json.dumps({"run": self.job.to_dict(), "exchanges": [exchange]}))
        self.dispatcher.answer(self.job, "draft", "Ada")
        await self.drive()
        self.assert_done(text="Dear Ada")

    async def test_the_first_stored_form_sends_the_answer_that_it_holds(self):
        agents = Agents(send=[[chunk("Ada"), snapshot("COMPLETED")]], get=[[ASKED]])
        self.prepare(agents)
        self.restart((Path(__file__).parent / "fixtures" / "dispatch-1.json").read_text("utf-8"))
        await self.drive()
        self.assert_done(text="Dear Ada")
        self.assertEqual(agents.messages()[0]["parts"], [{"text": "Ada"}])
