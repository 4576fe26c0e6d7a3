"""One answer, cut in many ways. Nothing that the user sees or stores may depend on the cut."""

import asyncio
import json
import random
import unittest
from itertools import pairwise

from sprix_a2a import Dispatcher
from sprix_sage import SAGERouter, Task
from sprix_sage.tests.tiers import sized

from .loopback import served
from .scripted import DRAFT
from .support import chunk, snapshot, status, text_of

KEY = "made-up-4f9a8b7c6d5e4f3a2b1c"
HEADERS = {"Authorization": f"Bearer {KEY}", "Cookie": "tenant=acme-2027"}
PROMPT = "Report on acme-2027."
ANSWER = f"{KEY}: ha ha, acme-2027 made\n  à made-up key {KEY}{KEY}, and {KEY[:20]}"
EXPECTED = "[withheld]: ha ha, acme-2027 made\n  à made-up key [withheld][withheld], and [withheld]"
PINGS = b": ping\n\n", b"event: ping\ndata: 12:00\n\n", b'event: tick\ndata: {"n": 1}\n\n'


def as_artifact(artifact_id, text, **fields):
    return {"artifactId": artifact_id, "parts": [{"text": text, **fields}]}


def appended(pieces):
    return [chunk(piece, append=n > 0) for n, piece in enumerate(pieces)]


def growing(pieces):
    return [chunk("".join(pieces[: n + 1]), append=False) for n in range(len(pieces))]


def snapshots(pieces):
    return [{"task": snapshot("WORKING", *pieces[: n + 1])} for n in range(len(pieces))]


def an_artifact_each(pieces):
    artifacts = [as_artifact(f"a{n}", piece) for n, piece in enumerate(pieces)]
    return [{"artifactUpdate": {"taskId": "remote", "artifact": each}} for each in artifacts]


def numbered_parts(pieces):
    artifacts = [as_artifact("report", piece, metadata={"n": n}) for n, piece in enumerate(pieces)]
    return [
        {"artifactUpdate": {"taskId": "remote", "artifact": each, "append": True}}
        for each in artifacts
    ]


def statuses(pieces):
    return [*(status("WORKING", piece) for piece in pieces), chunk(ANSWER, append=False)]


def bare_messages(pieces):
    about = {"taskId": "remote", "messageId": "m"}
    return [{"message": about | {"parts": [{"text": piece}]}} for piece in pieces]


STYLES = appended, growing, snapshots, an_artifact_each, numbered_parts, statuses, bare_messages


def script(rng):
    """The bytes of a stream, and the task as its server stores it."""
    cuts = sorted(rng.sample(range(1, len(ANSWER)), rng.choice([0, 1, 5, 25, len(ANSWER) - 1])))
    pieces, style = [ANSWER[a:b] for a, b in pairwise([0, *cuts, len(ANSWER)])], rng.choice(STYLES)
    events, stored = [status("WORKING"), *style(pieces)], snapshot("COMPLETED", *pieces)
    if style is an_artifact_each:
        stored["artifacts"] = [event["artifactUpdate"]["artifact"] for event in events[1:]]
    if style is bare_messages:
        stored = snapshot("COMPLETED") | {"history": [{"parts": [{"text": ANSWER}]}]}
    written = []
    for event in [*events, status("COMPLETED")]:
        # To repeat an append, or a piece of a message, would be to say its text twice.
        may_repeat = not (event.get("artifactUpdate", {}).get("append") or "message" in event)
        data = f"data: {json.dumps({'result': event}, ensure_ascii=False)}\n\n".encode()
        written += [data] * (rng.choice([1, 1, 2]) if may_repeat else 1)
        written += rng.choices(PINGS, k=rng.random() < 0.2)
    stream = b"".join(written)
    is_dropped = rng.random() < 0.4
    return stream[: rng.randrange(len(written[0]), len(stream))] if is_dropped else stream, stored


def without_times(record):
    """Times and a run's random id differ from run to run, as does whatever holds them."""
    names = "kind", "attempt_id", "ending", "spent", "cost", "score", "reason"
    return [record.get(name) for name in names]


class Chunkings(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        def answer(got):
            if "message" in got.call["params"]:
                cls.sends += 1
                got.reply(cls.stream, **{"Content-Type": "text/event-stream"})
            else:
                got.reply(cls.stored)

        async def outcome(dispatcher, seed):
            (cls.stream, cls.stored), cls.sends = script(random.Random(seed)), 0
            seen = {"judged": [], "log": [], "pieces": []}
            run = await dispatcher.run(
                SAGERouter(dispatcher.agents),
                Task("t", [DRAFT]),
                PROMPT,
                lambda start, output: seen["judged"].append(text_of(output)) or 1,
                on_text=lambda start, text: seen["pieces"].append(text),
                log=seen["log"].append,
            )
            return seen | {"run": run, "saved": dispatcher.saved(run), "sends": cls.sends}

        with served(answer, capabilities={"streaming": True}) as server:
            entry = {"url": server.url, "headers": HEADERS, "cost": 0.1}
            dispatcher = Dispatcher.connect({"writer": entry})
            cls.outcomes = [asyncio.run(outcome(dispatcher, s)) for s in range(sized(60, 400))]

    def assert_always(self, expected, read):
        for seed, outcome in enumerate(self.outcomes):
            self.assertEqual(read(outcome), expected, f"seed {seed}")

    def test_the_output_is_whole_with_each_key_withheld(self):
        self.assert_always(EXPECTED, lambda seen: text_of(seen["run"].outputs["draft"]))

    def test_the_message_is_sent_once(self):
        self.assert_always(1, lambda seen: seen["sends"])

    def test_the_judge_sees_the_result_once(self):
        self.assert_always([EXPECTED], lambda seen: seen["judged"])

    def test_the_pieces_that_the_caller_sees_add_up_to_the_output(self):
        self.assert_always(EXPECTED, lambda seen: "".join(seen["pieces"]))

    def test_the_records_are_the_same(self):
        def records(seen):
            return list(map(without_times, seen["log"]))

        self.assert_always(records(self.outcomes[0]), records)

    def test_no_key_is_logged_or_saved(self):
        self.assert_always(
            False, lambda seen: KEY[8:16] in json.dumps([seen["log"], seen["saved"]])
        )
