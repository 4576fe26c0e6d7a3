"""Reading an HTTP response, as a transport has `Call.read` do."""

import json
import random
import time
import unittest
from email.utils import formatdate
from itertools import product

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
        sent = [{"result": "é\u2028\x85 data: \n"}, {"result": [1, 2]}]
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

    async def test_a_byte_order_mark_is_dropped_wherever_the_bytes_are_cut(self):
        for headers, body in ((STREAM, "\ufeffdata: [1]\n\n"), ({}, "\ufeff[1]")):
            for cut in range(5):
                chunks = body.encode()[:cut], body.encode()[cut:]
                self.assertEqual(await read(200, headers, *chunks), [[1]])

    async def test_the_status_decides_whatever_body_comes_with_it(self):
        error = {"jsonrpc": "2.0", "error": {"code": -32000, "message": "bad key s3cret"}}
        self.assertEqual(await read(200, {}, json.dumps(error).encode()), [error])
        for cause, statuses in {
            "refused": (400, 401, 403, 409, 413, 422, 451),
            "unreachable": (301, 302, 307, 402, 404, 405, 410, 501, 505),
            "lost": (408, 500, 502, 504, 524),
        }.items():
            for status, body in product(statuses, (b"<html>s3cret", json.dumps(error).encode())):
                with self.assertRaises(SageError) as caught:
                    await read(status, {}, body)
                fault = caught.exception
                self.assertEqual((str(fault), fault.cause), (f"HTTP {status}", cause))

    async def test_retry_after_is_seconds_or_a_date_by_the_servers_own_clock(self):
        for after, wait_ms in {
            "2": 2000,
            "Sun, 06 Nov 1994 08:49:37 GMT": 37_000,
            "Sunday, 06-Nov-94 08:49:37 GMT": 37_000,
            "Sun Nov  6 08:49:37 1994": 37_000,
            "Sun, 06 Nov 1994 08:00:00 GMT": 0,
            **dict.fromkeys(["", "soon", "²", "-1", "Sun, 06 Nov 99999 08:49:37 GMT"]),
        }.items():
            for status in (429, 503):
                with self.assertRaises(AgentBusy) as caught:
                    await read(status, {"Retry-After": after, "Date": "6 Nov 1994 08:49:00 GMT"})
                self.assertEqual(caught.exception.retry_after_ms, wait_ms, after)
        with self.assertRaises(AgentBusy) as caught:
            await read(429, {"Retry-After": formatdate(time.time() + 600, usegmt=True)})
        self.assertAlmostEqual(caught.exception.retry_after_ms, 600_000, delta=30_000)
