"""No answer, question or reason is lost, wherever the agent puts it."""

import json
import random
import unittest

from sprix_a2a import Exchange
from sprix_sage import Completed, InputError

from .support import card_with, chunk, exchange_of, feed_all, profile_of, snapshot, status, text_in


def message(text, role="ROLE_AGENT"):
    return {"messageId": text, "role": role, "parts": [{"text": text}]}


def task(state, *history, last=None, **fields):
    task = snapshot(state) | {"history": list(history), **fields}
    task["status"]["message"] = last
    return task


def update(state, last):
    return {"statusUpdate": {"taskId": "remote", "status": task(state, last=last)["status"]}}


def artifact(*parts):
    return {"artifactId": "a", "parts": list(parts)}


class Answers(unittest.TestCase):
    def test_the_last_thing_said_is_the_output_unless_there_is_an_artifact(self):
        for seed in range(300):
            rng, exchange = random.Random(seed), exchange_of()
            history, expected, made = [message("Go.", "ROLE_USER")], "", False
            exchange.feed(task("SUBMITTED", *history))
            for turn in range(rng.randint(0, 25)):
                said, way = message(f"said {turn}"), rng.randrange(6)
                if way < 4:
                    expected = f"said {turn}"
                    history += [said] * (way != 0)  # a server need not store a bare message
                elif way == 4:
                    said = message(f"mine {turn}", rng.choice(["user", "ROLE_USER", 1]))
                    history.append(said)
                made |= (makes := way == 5 and rng.random() < 0.2)
                ways = [{"message": said}, update("WORKING", said), task("WORKING", *history)]
                ways += [task("WORKING", *history[:-1], last=said), update("WORKING", said)]
                exchange.feed([*ways, chunk("made" if makes else " ", append=not makes)][way])
                saved = json.loads(json.dumps(exchange.to_dict()))
                exchange = Exchange.from_dict(saved, profile_of(card_with()))
            if any(m["role"] == "ROLE_AGENT" for m in history[-16:]) and rng.random() < 0.5:
                (done,) = exchange.feed(task("COMPLETED", *history))
            else:
                (done,) = exchange.feed(status("COMPLETED"))
            self.assertEqual(text_in(done).strip(), "made" if made else expected, seed)

    def test_a_message_in_reply_to_an_answer_is_handed_to_the_run(self):
        exchange, question = exchange_of(), message("Which?")
        exchange.feed(update("INPUT_REQUIRED", question))
        exchange.reply("That one.")
        (progress,) = exchange.feed({"message": message("Then 42.")})
        self.assertEqual(text_in(progress), "Then 42.")
        # Its task never moves again, so that message was the result.
        (done,) = feed_all(exchange, [task("INPUT_REQUIRED", last=question)] * 10)
        self.assertEqual((type(done), text_in(done)), (Completed, "Then 42."))

    def test_parts_keep_their_metadata_and_join_only_with_their_like(self):
        thought = {"metadata": {"thought": True}}
        parts = [{"text": "H"} | thought, {"text": "m."} | thought, {"text": "4"}, {"text": "2"}]
        parts.append({"kind": "file", "file": {"uri": "urn:x"}, "metadata": {"page": 1}})
        (done,) = exchange_of().feed(task("COMPLETED", artifacts=[artifact(*parts)]))
        self.assertEqual(
            done.output["artifacts"][0]["parts"],
            [{"text": "Hm."} | thought, {"text": "42"}, {"url": "urn:x", "metadata": {"page": 1}}],
        )

    def test_a_question_or_a_reason_reaches_the_person_in_any_form(self):
        data = {"parts": [{"text": "Fill in"}, {"data": {"need": "código"}}, {"url": "urn:form"}]}
        shown = 'Fill in {"need": "código"} urn:form'
        for state in ("INPUT_REQUIRED", "AUTH_REQUIRED", "FAILED", "REJECTED"):
            for response in (update(state, data), task(state, data)):
                self.assertIn(shown, exchange_of().feed(response)[-1].reason)
        form = task("INPUT_REQUIRED", artifacts=[artifact({"data": {"need": "zip"}})])
        self.assertIn("zip", exchange_of().feed(form)[-1].reason)
        (failed,) = exchange_of().feed({"error": {"code": 1, "data": {"quota": "spent"}}})
        self.assertIn("spent", failed.reason)

    def test_a_schema_that_is_not_read_is_refused_and_never_taken_as_empty(self):
        rest = {"messageId": "m", "role": "ROLE_AGENT", "content": [{"text": "42"}]}
        for response in (
            {"message": rest},
            update("COMPLETED", rest),
            task("COMPLETED", rest),
            task("COMPLETED", artifacts=[{"artifactId": "a", "content": "42"}]),
            task("COMPLETED", artifacts=[artifact({"file": {"fileWithUri": "urn:x"}})]),
            task("COMPLETED", output="42"),
            {"id": "remote", "status": {"state": "completed", "text": "42"}},
        ):
            exchange = exchange_of()
            with self.subTest(response), self.assertRaises(InputError):
                exchange.feed(response)
            self.assertEqual(exchange.to_dict(), exchange_of().to_dict())

    def test_what_is_not_read_does_no_harm_beside_an_answer(self):
        whole = task("COMPLETED", {"content": "?"}, artifacts=[artifact({"text": "42"})], extra=1)
        self.assertEqual(text_in(exchange_of().feed(whole)[0]), "42")

    def test_a_protocol_error_is_not_bad_work(self):
        causes = {
            -32601: "unreachable",
            -32009: "unreachable",
            -32004: "unreachable",
            -32006: "lost",
        }
        causes |= {-32602: "refused", -32005: "refused", 429: "busy", -32603: "lost", None: "work"}
        for code, cause in causes.items():
            (failed,) = exchange_of().feed({"error": {"code": code, "message": "No."}})
            self.assertEqual(failed.cause, cause, code)

    def test_a_number_too_large_to_print_is_unknown_or_refused_by_name(self):
        (progress,) = exchange_of().feed(status("WORKING", report={"cost": 10**5000}))
        self.assertIsNone(progress.cost)
        with self.assertRaisesRegex(InputError, "error.code"):
            exchange_of().feed({"error": {"code": 10**5000}})

    def test_a_saved_stream_of_text_stays_one_part(self):
        exchange = exchange_of()
        feed_all(exchange, [chunk("x")] * 500)
        self.assertLess(len(json.dumps(exchange.to_dict())), 1500)
