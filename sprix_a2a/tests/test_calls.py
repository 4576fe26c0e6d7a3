"""Reading an HTTP response, as a transport has `Call.read` do."""

import json
import random
import unittest

from sprix_a2a import AgentBusy, Call
from sprix_sage import SageError

CALL = Call("writer", "https://writer.example", "GetTask", {"id": "remote"}, {}, False)
STREAM = {"Content-Type": "text/event-stream; charset=utf-8"}


async def read(status, headers, *chunks):
    async def body():
        for chunk in chunks:
            yield chunk

    return [response async for response in CALL.read(status, headers, body())]


class Reading(unittest.IsolatedAsyncioTestCase):
    async def test_events_are_whole_however_the_bytes_are_cut(self):
        sent = [{"text": "é\u2028\x85 data: \n"}, {"n": [1, 2]}]
        for seed in range(200):
            rng, lines = random.Random(seed), [": ping", ""]
            for response in sent:
                text = json.dumps(response, ensure_ascii=False, indent=rng.choice([None, 1]))
                lines += [
                    "event: x",
                    *(rng.choice(["data:", "data: "]) + t for t in text.split("\n")),
                    "",
                ]
            stream = rng.choice(["\n", "\r\n", "\r"]).join([*lines, 'data: {"cut']).encode()
            cuts = sorted(rng.choices(range(len(stream)), k=rng.randint(0, 40)))
            chunks = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None])]
            self.assertEqual(await read(200, STREAM, *chunks), sent, seed)

    async def test_a_json_rpc_error_is_read_under_any_status(self):
        error = {"jsonrpc": "2.0", "error": {"code": -32603}}
        for status in (200, 400, 500):
            self.assertEqual(await read(status, {}, json.dumps(error).encode()), [error])

    async def test_a_status_says_whether_the_work_may_have_begun(self):
        for status, kind in {301: ConnectionError, 401: ConnectionError, 504: SageError}.items():
            with self.assertRaisesRegex(kind, f"HTTP {status}"):
                await read(status, {}, b"<html>")
        for status, after, wait_ms in ((429, "2", 2000), (503, "soon", None), (429, "²", None)):
            with self.assertRaises(AgentBusy) as caught:
                await read(status, {"Retry-After": after})
            self.assertEqual(caught.exception.retry_after_ms, wait_ms)
