"""Against the official SDK: its parser, its client, and live agents."""

import asyncio
import runpy
import subprocess
import sys
import unittest

from sprix_sage import Completed, Waiting

from .support import (
    EXAMPLES,
    HAS_SDK,
    chunk,
    exchange_of,
    feed_all,
    needs_sdk,
    recording,
    snapshot,
    status,
    text_in,
)

if HAS_SDK:
    from a2a import types
    from a2a.client.errors import A2AClientError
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


class ScriptedClient:
    """Each entry of a script is a response, an error to raise, or an event to wait for."""

    def __init__(self, stream, gets=()):
        self.stream, self.gets, self.canceled = stream, list(gets), []

    async def send_message(self, request, context):
        for entry in self.stream:
            if isinstance(entry, asyncio.Event):
                await entry.wait()
            else:
                yield play(entry, types.StreamResponse())

    async def get_task(self, request):
        return play(self.gets.pop(0), types.Task())

    async def cancel_task(self, request):
        self.canceled.append(request.id)


def play(entry, message):
    if isinstance(entry, Exception):
        raise entry
    return ParseDict(entry, message)


@needs_sdk
class TheFileThatUsersCopy(unittest.IsolatedAsyncioTestCase):
    async def follow(self, client):
        follow = runpy.run_path(str(EXAMPLES / "sdk_execute.py"))["follow"]
        exchange = exchange_of("1.0")
        return [event async for event in follow(client, exchange, exchange.request("Go."))]

    async def test_a_stream_that_is_cut_or_just_ends_is_followed_by_gets(self):
        for ending in ([], [A2AClientError("cut")]):
            gets = [A2AClientError("blip"), snapshot("COMPLETED", "a", "b")]
            client = ScriptedClient([chunk("a"), *ending], gets)
            last = (await self.follow(client))[-1]
            self.assertEqual((type(last), text_in(last), client.canceled), (Completed, "ab", []))

    async def test_work_under_way_is_watched_without_sending_it_again(self):
        follow = runpy.run_path(str(EXAMPLES / "sdk_execute.py"))["follow"]
        exchange = exchange_of("1.0")
        exchange.feed(chunk("a"))
        client = ScriptedClient([AssertionError("sent again")], [snapshot("COMPLETED", "a", "b")])
        (last,) = [event async for event in follow(client, exchange, None)]
        self.assertEqual((type(last), text_in(last)), (Completed, "ab"))

    async def test_a_task_that_needs_a_person_is_left_open(self):
        client = ScriptedClient([status("INPUT_REQUIRED", "Which?")])
        self.assertEqual(await self.follow(client), [Waiting("t#1", "input-required: Which?")])
        self.assertEqual(client.canceled, [])

    async def test_a_cancel_before_the_first_event_still_reaches_the_task(self):
        gate = asyncio.Event()
        client = ScriptedClient([gate, status("WORKING")])
        following = asyncio.create_task(self.follow(client))
        await asyncio.sleep(0)
        following.cancel()
        await asyncio.sleep(0)
        gate.set()
        with self.assertRaises(asyncio.CancelledError):
            await following
        self.assertEqual(client.canceled, ["remote"])
