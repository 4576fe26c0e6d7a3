"""The remote task is the truth, and its stream is a hint."""

import asyncio
import json
from dataclasses import replace
from unittest import mock

from sprix_a2a import File
from sprix_sage import Completed

from .scripted import ASKED, DONE, DRAFT, FOREVER, SPARE, Agents, Case, profile
from .support import chunk, endings, exchange_of, snapshot, status, text_in, text_of

WORKING = status("WORKING")


def with_history(state, text):
    return snapshot(state) | {"history": [{"parts": [{"text": text}]}]}


def piece(text):
    return {"message": {"taskId": "remote", "messageId": "m", "parts": [{"text": text}]}}


class Quick(Case):
    async def asyncSetUp(self):
        await super().asyncSetUp()
        waits = {"_AT_ONCE_S": 0.3, "_BRIEF_GET_S": 0.3}
        quick = mock.patch.multiple("sprix_a2a.client.poller", **waits)
        quick.start()
        self.addCleanup(quick.stop)

    async def drive_with(self, **callbacks):
        await asyncio.wait_for(self.dispatcher.drive(self.job, **callbacks), 30)


class DeadStreams(Quick):
    async def test_a_result_is_fetched_before_a_stall(self):
        self.prepare(Agents(send=[[WORKING, FOREVER]], get=[[DONE]]), stall_after_ms=200)
        await self.drive()
        self.assert_done()
        self.assertEqual(self.agents.verbs(), ["send", "get"])

    async def test_a_quiet_stream_gets_the_same_question_until_there_is_a_result(self):
        gets = [[snapshot("WORKING")], [snapshot("WORKING")], [DONE]]
        self.prepare(Agents(send=[[WORKING, FOREVER]], get=gets))
        with mock.patch("sprix_a2a.client.poller._QUIET_S", 0.02):
            await self.drive()
        self.assert_done()

    async def test_a_question_is_fetched_before_a_stall(self):
        self.prepare(Agents(send=[[WORKING, FOREVER]], get=[[ASKED]]), stall_after_ms=200)
        await self.drive()
        self.assertIn("Which?", self.job.waiting_reason)

    async def test_a_chunk_that_both_a_get_and_the_stream_bring_is_not_doubled(self):
        woken = asyncio.Event()
        stream = [chunk("4"), woken, chunk("2"), status("COMPLETED")]
        agents = Agents(send=[stream], get=[[snapshot("WORKING", "4", "2")], [DONE]])
        self.prepare(agents, stall_after_ms=200)
        await self.drive_with(on_text=lambda start, text: text == "2" and woken.set())
        self.assert_done()

    async def test_a_get_that_hangs_too_does_not_hold_up_the_stall(self):
        agents = Agents(send=[[WORKING, FOREVER]], get=[[FOREVER]])
        self.prepare(agents, profile(), SPARE, stall_after_ms=200)
        await self.drive()
        self.assert_done("lost")

    async def test_a_task_whose_first_event_cannot_be_read_is_asked_for(self):
        self.prepare(Agents(send=[[status("NAPPING")]], get=[[DONE]]))
        await self.drive()
        self.assert_done()


class LastStatuses(Quick):
    async def test_the_answer_may_follow_the_last_status(self):
        stream = [WORKING, piece("4"), status("COMPLETED"), with_history("COMPLETED", "42")]
        self.prepare(Agents(send=[[*stream, FOREVER]]))
        await self.drive()
        self.assert_done()
        self.assertEqual(self.agents.verbs(), ["send"])

    async def test_the_pieces_of_one_message_are_the_answer_of_a_server_with_no_get(self):
        stream = [WORKING, piece("4"), piece(" "), piece("2"), status("COMPLETED")]
        self.prepare(Agents(send=[stream], get=[[400]]))
        await self.drive()
        self.assert_done(text="4 2")

    async def test_a_question_that_only_the_history_holds_is_shown_once(self):
        stream = [status("INPUT_REQUIRED"), FOREVER]
        self.prepare(Agents(send=[stream], get=[[with_history("INPUT_REQUIRED", "Which?")]]))
        await self.drive()
        reasons = [record["reason"] for record in self.log if record["kind"] == "waiting"]
        self.assertEqual(reasons, ["input-required: Which?"])

    async def test_a_reason_that_only_the_history_holds_is_fetched(self):
        agents = Agents(send=[[status("FAILED")]], get=[[with_history("FAILED", "No ink.")]])
        self.prepare(agents, max_attempts=1)
        await self.drive()
        self.assertIn("No ink.", json.dumps(self.log))

    def test_only_a_bare_answer_of_one_line_loses_its_line_break(self):
        for sent, kept in {"42\n": "42", "42\r\n": "42", "a\nb\n": "a\nb\n", " 4 ": " 4 "}.items():
            (done,) = exchange_of().feed(snapshot("COMPLETED", sent))
            self.assertEqual(text_in(done), kept)


class Ids(Quick):
    async def test_a_crash_under_another_id_ends_the_attempt(self):
        self.prepare(
            Agents(send=[[WORKING, status("FAILED", "Boom.", task_id="x")]]), profile(), SPARE
        )
        await self.drive()
        self.assert_done("work")

    async def test_the_new_task_that_an_answer_starts_is_followed_and_saved(self):
        started = {"task": snapshot("SUBMITTED") | {"id": "new"}}
        self.prepare(Agents(send=[[ASKED], [started]], get=[[DONE | {"id": "new"}]]))
        await self.drive()
        self.dispatcher.answer(self.job, "draft", "That.")
        await self.drive()
        self.assert_done()
        self.assertEqual(self.agents.verbs(), ["send", "send", "get"])
        self.assertEqual(self.agents.calls[-1][1].params["id"], "new")
        self.assertTrue(any('"task_id": "new"' in saved for saved in self.saves))

    def test_an_exchange_takes_another_id_from_its_own_send(self):
        exchange = exchange_of()
        exchange.feed(WORKING)
        (done,) = exchange.feed(status("COMPLETED", "42", task_id="other"), to_send=True)
        self.assertIsInstance(done, Completed)


class Sends(Quick):
    async def test_an_agent_that_does_not_stream_after_all_is_sent_to_plainly_from_then_on(self):
        steps = [DRAFT, replace(DRAFT, name="edit", depends_on=["draft"])]
        for refusal in ([], [{"error": {"code": -32004}}], [{"error": {"code": -32601}}]):
            self.prepare(Agents(send=[refusal, [DONE]]), steps=steps)
            await self.drive()
            self.assertEqual([call.streams for _, call in self.agents.calls], [True, False, False])
            self.assertEqual(endings(self.log), ["completed"] * 2)

    async def test_a_stream_that_is_cut_empty_after_a_while_is_not_sent_again(self):
        asyncio.get_running_loop().call_later(0.6, (cut := asyncio.Event()).set)
        self.prepare(Agents(send=[[cut], [DONE]]), max_attempts=1)
        await self.drive()
        self.assertEqual((endings(self.log), self.agents.verbs()), (["lost"], ["send"]))

    async def test_an_answer_goes_as_it_was_given_whatever_the_card_lists(self):
        self.prepare(Agents(send=[[ASKED], [DONE]]), profile(defaultInputModes=["text"]))
        await self.drive()
        self.dispatcher.answer(self.job, "draft", [{"n": 1}, File("urn:scan", "image/png")])
        await self.drive()
        sent = [{"data": {"n": 1}}, {"url": "urn:scan", "mediaType": "image/png"}]
        self.assertEqual(self.agents.messages()[1]["parts"], sent)


class Drafts(Quick):
    async def test_the_count_of_chunks_changes_neither_records_nor_saves(self):
        async def counts(chunks):
            self.prepare(Agents(send=[[WORKING, *[chunk("x")] * chunks, status("COMPLETED")]]))
            await self.drive()
            return len(self.log), len(self.saves)

        self.assertEqual(await counts(100), await counts(5_000))
        self.assertEqual(await counts(1), (4, 4))  # it ended before its task's id needed saving

    async def test_drafts_go_only_to_their_own_judge(self):
        drafts, results = [], []
        self.prepare(Agents(send=[[chunk("4"), chunk("2"), status("COMPLETED")]]))
        await self.drive_with(
            judge=lambda start, output: results.append(text_of(output)) or 1,
            draft_judge=lambda start, output: drafts.append(text_of(output)) or 1,
        )
        self.assertEqual((drafts, results), (["4", "42"], ["42"]))

    async def test_all_the_work_of_a_stalled_attempt_is_handed_on(self):
        agents = Agents(send=[[*[chunk("x")] * 100, FOREVER]], get=[[OSError()]])
        self.prepare(agents, profile(), SPARE, stall_after_ms=200)
        await self.drive()
        self.assertEqual(agents.messages()[1]["parts"][1]["text"], "x" * 100)


class OnText(Quick):
    async def shown(self):
        texts = []

        async def show(start, text):
            if not texts or texts[-1][0] != start:
                texts.append([start, ""])
            texts[-1][1] += text

        await self.drive_with(on_text=show)
        return [text for _, text in texts]

    async def test_another_attempt_begins_the_answer_again(self):
        self.prepare(Agents(send=[[chunk("No"), status("FAILED", "Oops.")]]), profile(), SPARE)
        self.assertEqual(await self.shown(), ["No", "42"])

    async def test_an_answer_that_is_rewritten_begins_again(self):
        stream = [chunk("41"), chunk("40", append=False), chunk("42", append=False)]
        self.prepare(Agents(send=[[*stream, status("COMPLETED")]]))
        self.assertEqual(await self.shown(), ["41", "42"])

    async def test_a_progress_note_is_no_part_of_the_answer(self):
        self.prepare(Agents(send=[[status("WORKING", "Thinking."), DONE]]))
        self.assertEqual(await self.shown(), ["42"])

    async def test_nothing_is_shown_twice_across_a_question(self):
        sends = [[chunk("4"), ASKED], [chunk("2"), status("COMPLETED")]]
        self.prepare(Agents(send=sends, get=[[DONE]]))
        before = await self.shown()
        self.dispatcher.answer(self.job, "draft", "That.")
        self.assertEqual(before + await self.shown(), ["4", "2"])

    async def test_its_error_is_raised_and_no_agent_is_blamed(self):
        self.prepare(Agents(send=[[chunk("4"), FOREVER]]))
        with self.assertRaises(ZeroDivisionError):
            await self.drive_with(on_text=lambda start, text: 1 / 0)
        self.assertEqual((endings(self.log), self.agents.verbs()), ([], ["send"]))
