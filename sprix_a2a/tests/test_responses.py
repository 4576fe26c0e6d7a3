import copy
import json
import random
import unittest

from sprix_a2a import METADATA_KEY, Exchange
from sprix_sage import Completed, Failed, InputError, Progress, Waiting

from .support import (
    card_with,
    chunk,
    exchange_of,
    feed_all,
    profile_of,
    recording,
    snapshot,
    status,
    text_in,
)

PROTOCOLS = ("0.3", "1.0")
ERROR = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "crashed"}}
WHOLE_OUTPUT = {
    "artifacts": [
        {
            "artifactId": "report",
            "name": "report",
            "parts": [{"text": "Part one. Part two. Part three."}],
        },
        {
            "artifactId": "attachments",
            "name": "attachments",
            "parts": [
                {"data": {"ok": True, "note": None, "rows": 3}},
                {"raw": "YSxiCjEsMgo=", "filename": "t.csv", "mediaType": "text/csv"},
                {
                    "url": "https://example.com/r.pdf",
                    "filename": "r.pdf",
                    "mediaType": "application/pdf",
                },
            ],
        },
    ]
}


class Results(unittest.TestCase):
    def test_both_versions_give_one_output_from_a_response_or_its_result(self):
        for protocol in PROTOCOLS:
            responses = recording(protocol, "completed_chunked")
            for given in (responses, [response["result"] for response in responses]):
                exchange = exchange_of()
                *progress, last = feed_all(exchange, given)
                self.assertEqual(last, Completed("t#1", output=WHOLE_OUTPUT))
                self.assertEqual([e.fraction for e in progress if e.fraction], [0.33])
                self.assertTrue(exchange.settled)

    def test_a_failure_keeps_its_reason_and_its_work(self):
        rejected = exchange_of().feed(status("REJECTED", "Not my job."))
        self.assertEqual(rejected, (Failed("t#1", "rejected: Not my job.", cause="refused"),))
        self.assertEqual(exchange_of().feed(snapshot("FAILED")), (Failed("t#1", "failed"),))
        for protocol in PROTOCOLS:
            stream = recording(protocol, "canceled_midway") + recording(protocol, "cancel_response")
            (failed,) = [e for e in feed_all(exchange_of(), stream) if isinstance(e, Failed)]
            self.assertEqual((failed.reason, text_in(failed)), ("canceled", "Part one. "))

    def test_an_answer_may_come_with_no_artifact_or_no_task(self):
        legacy = {"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": "42"}]}
        for response in (
            status("COMPLETED", "42"),
            {"message": {"parts": [{"text": "42"}]}},
            legacy,
        ):
            (event,) = exchange_of().feed(response)
            self.assertEqual((type(event), text_in(event)), (Completed, "42"))

    def test_the_end_of_a_stream_is_no_result(self):
        for protocol in PROTOCOLS:
            exchange = exchange_of()
            events = feed_all(exchange, recording(protocol, "completed_chunked")[:-1])
            self.assertEqual({type(event) for event in events}, {Progress})
            self.assertFalse(exchange.settled)

    def test_an_error_fails_the_attempt_only_before_there_is_a_task(self):
        exchange = exchange_of()
        self.assertEqual(
            exchange.feed(ERROR), (Failed("t#1", "error -32603: crashed", cause="lost"),)
        )
        self.assertTrue(exchange.settled)
        exchange = exchange_of()
        exchange.feed(status("WORKING"))
        self.assertEqual(exchange.feed(ERROR), ())
        self.assertEqual(exchange.feed({"message": {"parts": []}}), (Progress("t#1"),))
        self.assertFalse(exchange.settled)
        (failed,) = exchange.feed(snapshot("FAILED"))
        self.assertEqual((failed.reason, failed.cause), ("failed: error -32603: crashed", "lost"))

    def test_states_may_be_numbers_and_keys_may_be_snake_case(self):
        update = {"task_id": "remote", "status": {"state": 6}}
        events = exchange_of().feed({"status_update": update})
        self.assertEqual(events, (Waiting("t#1", "input-required"),))
        self.assertEqual(exchange_of().feed(status("CANCELLED")), (Failed("t#1", "canceled"),))


class Artifacts(unittest.TestCase):
    def test_an_append_to_an_artifact_that_was_never_opened_loses_nothing(self):
        done = feed_all(exchange_of(), recording("0.3", "append_without_start"))[-1]
        self.assertEqual(text_in(done), "lost?")
        done = feed_all(exchange_of(), [chunk("lost?"), snapshot("COMPLETED")])[-1]
        self.assertEqual(text_in(done), "lost?")
        exchange = exchange_of()  # here the server ends the stream with an error instead
        feed_all(exchange, recording("1.0", "append_without_start"))
        self.assertFalse(exchange.settled)

    def test_a_snapshot_or_a_fresh_chunk_replaces_what_is_held(self):
        for last, text in ((snapshot("WORKING", "a", "b", "c"), "abc"), (chunk("z", False), "z")):
            events = feed_all(exchange_of(), [chunk("a"), chunk("b"), last])
            self.assertEqual([text_in(event) for event in events], ["a", "ab", text])

    def test_a_long_stream_is_reported_seldom_and_in_the_end_whole(self):
        events = feed_all(exchange_of(), [chunk("x")] * 10_000 + [status("COMPLETED")])
        self.assertEqual(len(events), 10_001)  # each is a sign of life
        self.assertLess(sum(event.output is not None for event in events), 100)
        self.assertEqual(text_in(events[-1]), "x" * 10_000)


class SelfReports(unittest.TestCase):
    def test_progress_that_cannot_be_read_is_unknown_and_not_zero(self):
        nonsense = ["half", [0.5], {"fraction": "0.5"}, {"fraction": 7}, {"fraction": float("nan")}]
        nonsense += [{"fraction": True}, {"done": 1, "total": 0}, {"done": 4, "total": 3}]
        for report in [None, *nonsense, {"cost": -1}]:
            events = exchange_of().feed(status("WORKING", "1 of 3 done", report))
            self.assertEqual(events, (Progress("t#1"),), report)
        events = exchange_of().feed(
            status("WORKING", report={"done": 1.0, "total": 4.0, "cost": 2})
        )
        self.assertEqual(events, (Progress("t#1", 0.25, cost=2),))

    def test_a_report_may_ride_on_the_status_message(self):
        update = status("WORKING", "busy")
        update["statusUpdate"]["status"]["message"]["metadata"] = {METADATA_KEY: {"fraction": 0.5}}
        self.assertEqual(exchange_of().feed(update), (Progress("t#1", 0.5),))

    def test_a_report_from_midway_is_not_the_bill(self):
        stale = exchange_of().feed(snapshot("COMPLETED", report={"fraction": 0.3, "cost": 1}))
        nothing = {"artifacts": []}
        self.assertEqual(stale, (Progress("t#1", cost=1), Completed("t#1", output=nothing)))
        final = exchange_of().feed(snapshot("COMPLETED", report={"cost": 3}))
        self.assertEqual(final, (Completed("t#1", cost=3, output=nothing),))

    def test_an_agent_cannot_set_a_score_or_speak_for_another_attempt(self):
        report = {"score": 1, "quality": 1, "attempt": "t#2", "attempt_id": "t#2"}
        for state in ("WORKING", "COMPLETED"):
            (event,) = exchange_of().feed(status(state, json.dumps(report), report))
            self.assertEqual(event.attempt_id, "t#1")
            self.assertIsNone(event.quality if state == "WORKING" else event.score)

    def test_an_unchanged_answer_to_a_poll_is_no_sign_of_life(self):
        exchange, stuck = exchange_of(), snapshot("WORKING", "a", report={"fraction": 0.3})
        self.assertEqual([len(exchange.feed(stuck)) for _ in range(3)], [1, 0, 0])
        self.assertEqual(exchange.feed(status("WORKING")), (Progress("t#1"),))

    def test_news_from_a_task_that_is_waiting_leaves_it_waiting(self):
        events = feed_all(exchange_of(), [status("AUTH_REQUIRED", "Sign in."), chunk("a")])
        self.assertEqual([type(event) for event in events], [Waiting, Progress, Waiting])
        self.assertEqual(events[-1].reason, "auth-required: Sign in.")


class MalformedResponses(unittest.TestCase):
    def test_the_error_names_the_cause(self):
        deep = None
        for _ in range(96):
            deep = [deep]
        too_deep = {"artifactId": "a", "parts": [{"data": deep}]}
        for response, cause in [
            ("{}", "JSON object, got str"),
            ({"result": None}, "result must be a JSON object"),
            ({"kind": "news"}, "kind must be one of"),
            (status("NAPPING"), "state must be a task state, got 'TASK_STATE_NAPPING'"),
            (status("COMPLETED", task_id="other"), "about the task 'other'"),
            (chunk(5), "text in artifactUpdate.artifact.parts must be a string"),
            (chunk("a", append="yes"), "append must be True or False"),
            ({"artifactUpdate": {"taskId": "remote", "artifact": too_deep}}, "nested more than"),
            ({"message": {"role": "ROLE_USER", "parts": []}}, "user's own"),
        ]:
            exchange = exchange_of()
            exchange.feed(chunk("a"))
            with self.assertRaisesRegex(InputError, cause):
                exchange.feed(response)
            self.assertEqual(text_in(exchange.feed(status("COMPLETED"))[0]), "a")

    def test_a_damaged_response_is_read_or_refused_and_never_half_applied(self):
        refused, profile = 0, profile_of(card_with())
        for seed in range(400):
            rng, exchange = random.Random(seed), exchange_of()
            for response in recording(PROTOCOLS[seed % 2], "completed_chunked"):
                saved = json.loads(json.dumps(exchange.to_dict(), allow_nan=False))
                twin, response = Exchange.from_dict(saved, profile), damaged(response, rng)
                try:
                    events = exchange.feed(response)
                except InputError:
                    refused += 1
                    self.assertEqual(exchange.to_dict(), saved)
                else:
                    self.assertEqual(twin.feed(response), events)
        self.assertGreater(refused, 400)


def damaged(response, rng):
    """A copy with one value, at any depth, replaced."""
    response = holder = copy.deepcopy(response["result"])
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], (dict, list)) and holder[key] and rng.random() < 0.7):
            holder[key] = rng.choice([None, "", "x", 3, -1.5, float("inf"), True, [], [[]], {}])
            return response
        holder = holder[key]
