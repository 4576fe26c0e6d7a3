"""Against the official SDK: its parser, its client, and live agents."""

import subprocess
import sys
import unittest

from sprix_sage.tests.tiers import second_tier

from .support import (
    EXAMPLES,
    HAS_SDK,
    exchange_of,
    feed_all,
    needs_sdk,
    recording,
    status,
)

if HAS_SDK:
    from a2a import types
    from a2a.compat.v0_3.types import MessageSendParams
    from google.protobuf.json_format import ParseDict


@needs_sdk
class TheSdk(unittest.TestCase):
    def test_its_strict_parsers_accept_every_request(self):
        output = feed_all(exchange_of(), recording("1.0", "completed_chunked"))[-1].output
        current, legacy = (
            exchange_of(protocol, inputs={"plan": output, "count": 3}, partial="So far")
            for protocol in ("1.0", "0.3")
        )
        for exchange in (current, legacy):
            exchange.feed(status("INPUT_REQUIRED"))
        for params in (current.request("Go."), current.reply("Yes.")):
            parts = ParseDict(params, types.SendMessageRequest()).message.parts
            self.assertTrue(all(part.WhichOneof("content") for part in parts))
        self.assertEqual(ParseDict(current.get_request(), types.GetTaskRequest()).id, "remote")
        for params in (legacy.request("Go."), legacy.reply("Yes.")):
            parsed = MessageSendParams.model_validate(params)
            self.assertEqual(parsed.model_dump(mode="json", exclude_none=True), params)

    @second_tier
    def test_a_live_task_survives_poor_work_and_a_killed_agent(self):
        command = [sys.executable, EXAMPLES / "live_a2a.py"]
        printed = subprocess.check_output(command, text=True, timeout=120)
        self.assertEqual(printed.count("verified a card"), 3)
        for expected in (
            r"cancel +squares +sloppy +moved to steady",
            r"its task says TASK_STATE_CANCELED",
            r"squares: steady kept 1 of the \d terms",
            r"failed +cubes +flaky +ConnectionError",
            r"cubes: steady kept 4 of the 4 terms",
            r"done: the total is 1500",
        ):
            self.assertRegex(printed, expected)
        self.assertEqual(printed.count(" start "), 5)  # the long silence cost no attempt
