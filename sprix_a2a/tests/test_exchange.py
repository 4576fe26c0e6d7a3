import json
import unittest
from pathlib import Path

from sprix_a2a import METADATA_KEY, Exchange
from sprix_sage import (
    Cancel,
    Completed,
    InputError,
    Progress,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .support import (
    card_with,
    chunk,
    exchange_of,
    feed_all,
    profile_of,
    recording,
    snapshot,
    start_of,
    status,
    text_in,
)


def interface(version, binding="JSONRPC", **fields):
    head = {"url": "https://writer.example", "protocolBinding": binding}
    return head | {"protocolVersion": version, **fields}


def profile_with(*interfaces):
    return profile_of(card_with(url=None, supportedInterfaces=list(interfaces)))


class Requests(unittest.TestCase):
    def test_the_skill_is_named_in_metadata_by_the_cards_own_id(self):
        card = card_with(skills=[{"id": "pen-2"}])
        profile = profile_of(card, skill_scores={"pen-2": 0.8}, skill_names={"pen-2": "write"})
        message = Exchange(start_of(), profile).request("Go.")["message"]
        about = {"skill": "pen-2", "task": "t", "step": "draft", "attempt": "t#1"}
        self.assertEqual(message["metadata"], {METADATA_KEY: about})

    def test_work_is_handed_over_as_labelled_parts_and_with_no_remote_id(self):
        earlier = recording("0.3", "completed_chunked")
        output = feed_all(exchange_of(), earlier)[-1].output
        inputs = {"plan": output, "count": 3, "none": None}
        kinds = {
            "1.0": ["text", "text", "data", "raw", "url", "data", "text"],
            "0.3": ["text", "text", "data", "file", "file", "data", "text"],
        }
        labels = [None, *[{"input": "plan"}] * 4, {"input": "count"}, {"partial": True}]
        for protocol, expected in kinds.items():
            request = exchange_of(protocol, inputs=inputs, partial="So far").request("Go.")
            parts = request["message"]["parts"]
            self.assertEqual([kind for p, kind in zip(parts, expected) if kind in p], expected)
            self.assertEqual([p.get("metadata", {}).get(METADATA_KEY) for p in parts], labels)
            self.assertEqual(parts[5]["data"], 3 if protocol == "1.0" else {"value": 3})
            first = earlier[0]["result"]
            for leak in (first["id"], first["contextId"], "taskId", "contextId"):
                self.assertNotIn(leak, json.dumps(request))

    def test_an_agent_cannot_pass_metadata_on_to_the_next(self):
        update = chunk("a")
        update["artifactUpdate"]["artifact"]["parts"][0]["metadata"] = {"admin": True}
        (event,) = exchange_of().feed(update)
        self.assertNotIn("admin", json.dumps(exchange_of(partial=event.output).request("Go.")))

    def test_the_version_and_tenant_come_from_the_best_interface_that_fits(self):
        profile = profile_with(
            interface("1.0", "GRPC", tenant="grpc"),
            interface("1.0", tenant="acme"),
            interface("0.3"),
        )
        exchange = Exchange(start_of(), profile)
        exchange.feed(status("INPUT_REQUIRED"))
        self.assertEqual(exchange.protocol, "1.0")
        for params in (exchange.request("Go."), exchange.reply("Yes."), exchange.cancel_request()):
            self.assertEqual(params["tenant"], "acme")
        self.assertEqual(exchange.get_request(), {"tenant": "acme", "id": "remote"})
        self.assertNotIn("tenant", Exchange(start_of(), profile, "0.3.0").request("Go."))
        self.assertEqual(Exchange(start_of(), profile_with(interface("0.2.5"))).protocol, "0.3")

    def test_a_reply_holds_both_ids_and_completes_the_same_attempt(self):
        for protocol in ("0.3", "1.0"):
            exchange, asked = exchange_of(protocol), recording(protocol, "input_required")
            waiting = feed_all(exchange, asked)[-1]
            self.assertEqual(waiting, Waiting("t#1", "input-required: Which quarter?"))
            task = asked[0]["result"].get("task", asked[0]["result"])
            message = exchange.reply("Q3")["message"]
            self.assertEqual(message["taskId"], task["id"])
            self.assertEqual(message["contextId"], task["contextId"])
            self.assertNotEqual(message["messageId"], exchange.request("")["message"]["messageId"])
            done = feed_all(exchange, recording(protocol, "input_required_resume"))[-1]
            self.assertEqual((type(done), done.attempt_id), (Completed, "t#1"))

    def test_an_answer_keeps_its_id_until_it_is_accepted_and_then_the_attempt_is_at_work(self):
        def message_id(text):
            return exchange.reply(text)["message"]["messageId"]

        exchange = exchange_of()
        exchange.feed(status("INPUT_REQUIRED", "Sure?"))
        first = message_id("Yes.")
        self.assertEqual(exchange.feed({"error": {"code": -32603}}), ())
        self.assertEqual(exchange.feed(snapshot("INPUT_REQUIRED", said="Sure?")), ())
        self.assertEqual(message_id("Yes."), first)
        self.assertEqual([type(event) for event in exchange.feed(chunk("a"))], [Progress])
        again = exchange.feed(status("INPUT_REQUIRED", "Sure?"))
        self.assertEqual(again, (Waiting("t#1", "input-required: Sure?"),))
        self.assertEqual(len({first, message_id("Yes."), message_id("No.")}), 3)

    def test_data_may_be_sent_in_place_of_text(self):
        for protocol in ("0.3", "1.0"):
            exchange = exchange_of(protocol)
            exchange.feed(status("INPUT_REQUIRED"))
            for params in (exchange.request({"n": 1}), exchange.reply({"n": 1})):
                self.assertEqual(params["message"]["parts"][0]["data"], {"n": 1})

    def test_a_label_that_the_next_agent_does_not_list_is_left_off_its_text(self):
        parts = [{"text": "# Hi", "mediaType": "text/markdown"}, {"data": 1}]
        start = start_of({"plan": {"artifacts": [{"artifactId": "a", "parts": parts}]}})
        for listed, label in (("text", None), ("text/markdown", "text/markdown")):
            profile = profile_of(card_with(defaultInputModes=[listed]))
            _, text, data = Exchange(start, profile, "1.0").request("Go.")["message"]["parts"]
            self.assertEqual(
                (text["text"], text.get("mediaType"), data["data"]), ("# Hi", label, 1)
            )

    def test_mistakes_are_named(self):
        other = profile_of(card_with(), agent_id="other")
        saved = exchange_of().to_dict()
        for mistake, cause in [
            (lambda: Exchange(start_of(), other), "that of the agent 'writer'"),
            (lambda: Exchange.from_dict(saved, other), "that of the agent 'writer'"),
            (lambda: Exchange(start_of(), profile_of(card_with(), skill_scores={})), "'write'"),
            (lambda: Exchange(start_of(), profile_with(interface("0.1"))), "only protocol 0.1"),
            (lambda: exchange_of("2.0"), "protocol must be 0.2, 0.3 or 1.x"),
            (lambda: exchange_of().request(None), "text must be a string"),
            (lambda: exchange_of().reply("Yes."), "awaits no reply"),
            (lambda: Exchange.from_dict(saved | {"schema_version": 99}, other), "newer"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(InputError, cause):
                mistake()


class Cancels(unittest.TestCase):
    def test_a_cancel_asked_for_before_there_is_an_id_is_sent_once_there_is(self):
        exchange = exchange_of()
        self.assertIsNone(exchange.get_request())
        self.assertIsNone(exchange.cancel_request())
        exchange = Exchange.from_dict(exchange.to_dict(), profile_of(card_with()))
        exchange.feed(snapshot("SUBMITTED"))
        self.assertTrue(exchange.cancel_pending)
        self.assertEqual(exchange.cancel_request(), {"id": "remote"})
        exchange.feed({"error": {"code": -32002, "message": "Task cannot be canceled"}})
        self.assertTrue(exchange.cancel_pending)
        exchange.feed(snapshot("CANCELED"))
        self.assertFalse(exchange.cancel_pending)
        self.assertIsNone(exchange.cancel_request())

    def test_an_agent_that_finishes_after_its_step_has_moved_adds_only_its_cost(self):
        first = profile_of(card_with(), skill_scores={"write": 0.95})
        second = profile_of(card_with(), agent_id="second")
        router = SAGERouter([first.agent, second.agent], "writer")
        run = TaskRun(router, Task("t", [Requirement("draft", skill="write")]))
        (start,) = run.advance(0)
        exchange = Exchange(start, first)
        run.report(Progress(start.attempt_id, 0.3, quality=0.0, cost=0.01), 10)
        cancel, restart = run.advance(10)
        self.assertIsInstance(cancel, Cancel)
        for event in feed_all(exchange, [chunk("late"), status("COMPLETED", report={"cost": 0.5})]):
            run.report(event, 10)
        self.assertEqual((run.advance(10), run.open_attempts, run.outputs), ((), (restart,), {}))
        self.assertEqual(run.state.spent, 0.5)


class StoredForms(unittest.TestCase):
    """What each release stored must open in every later one. Add fixtures; never edit them."""

    def test_version_three_names_its_run_and_the_conversation_that_it_continues(self):
        saved = json.loads((Path(__file__).parent / "fixtures" / "exchange-3.json").read_bytes())
        exchange = Exchange.from_dict(saved, profile_of(card_with()))
        self.assertEqual(exchange.to_dict(), saved)
        message = exchange.request("Go.")["message"]
        self.assertEqual(
            (message["contextId"], message["messageId"]),
            ("talk", "60015767-22f2-5bec-a6d8-cbdc1079058d"),
        )

    def test_version_two_holds_an_answer_that_is_yet_to_be_accepted(self):
        saved = json.loads((Path(__file__).parent / "fixtures" / "exchange-2.json").read_bytes())
        exchange = Exchange.from_dict(saved, profile_of(card_with()))
        self.assertEqual(exchange.to_dict()["remote"], saved["remote"])
        # As the release that stored it would have sent it, so that an agent knows a repeat.
        self.assertEqual(
            exchange.reply("Ada")["message"]["messageId"], "b2548dc0-2ccc-5e59-a831-79c98d4c5c97"
        )
        *_, done = feed_all(exchange, [chunk("Ada"), status("COMPLETED")])
        self.assertEqual(text_in(done), "Dear Ada")

    def test_version_one_goes_on_from_its_question_to_its_end(self):
        saved = json.loads((Path(__file__).parent / "fixtures" / "exchange-1.json").read_bytes())
        exchange = Exchange.from_dict(saved, profile_of(card_with()))
        self.assertEqual(exchange.feed(snapshot("INPUT_REQUIRED", said="To whom?")), ())
        self.assertEqual(exchange.reply("Ada")["message"]["taskId"], "remote")
        done = feed_all(exchange, [chunk("Ada"), status("COMPLETED")])[-1]
        self.assertEqual(text_in(done), "Dear Ada")
