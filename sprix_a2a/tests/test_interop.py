"""Against the official SDK: its parser, its client, and live agents."""

import re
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
    def test_a_live_task_survives_poor_work_and_a_killed_agent_and_a_fleets_books_agree(self):
        command = [sys.executable, EXAMPLES / "live_a2a.py"]
        printed = subprocess.check_output(command, text=True, timeout=240)
        printed, fleet = printed.split("A fleet with faults")
        self.check_the_books(fleet)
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

    def check_the_books(self, printed):
        ended = set(re.findall(r"^(\w+) +([a-z]+) +\d+$", printed, re.M))
        faults = {("locked", "refused"), ("crashing", "lost"), ("late", "completed")}
        self.assertLessEqual(faults, ended, printed)
        # A faulty agent is given up, or its step is moved. No other attempt is cut short.
        hung = {("hanging", "lost"), ("hanging", "moved")}
        self.assertTrue(hung & ended, printed)
        others = {("crashing", "moved"), ("sound", "completed")}
        self.assertLessEqual(ended, faults | hung | others, printed)

        rows = re.findall(r"^(\w+) +(\d+\.\d\d) +(\d+\.\d\d)$", printed, re.M)
        books = {name: (float(billed), float(estimated)) for name, billed, estimated in rows}
        self.assertEqual([books["pool"], books["report"]], [books["runs"]] * 2, printed)
        self.assertEqual(books["runs"][0], books["agents"][0], printed)

        fates = {fate: int(n) for n, fate in re.findall(r"^(\d+) tasks: (.*)", printed, re.M)}
        self.assertEqual(sum(fates.values()), 45)
        self.assertTrue(all(fate == "done" or "pool" in fate for fate in fates), printed)
        # What is left of the pool would not pay the dearest agent for one more task.
        self.assertTrue(2.89 <= sum(books["pool"]) <= 3.01, printed)
