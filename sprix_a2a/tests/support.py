"""Cards, responses and the checks that several test files share."""

import asyncio
import copy
import dataclasses
import importlib.util
import json
import os
import pickle
import subprocess
import sys
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

from sprix_a2a import METADATA_KEY, Exchange, profile_from_agent_card
from sprix_sage import Start

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HAS_SDK = all(map(importlib.util.find_spec, ("a2a", "cryptography", "httpx2", "jwt", "uvicorn")))
needs_sdk = unittest.skipUnless(HAS_SDK, 'needs the A2A SDK: pip install ".[dev]"')

# One agent's card as the official Python SDK serves it: in 0.3, in 1.0, and in both at once.
SDK_FORMS = ("0.3", "1.0", "merged")
# The extension that those cards require, and the one that they only offer.
AUDIT = "https://example.com/ext/audit/v1"
PROGRESS = "https://example.com/ext/progress/v1"


def sdk_card(form):
    return json.loads((Path(__file__).parent / "fixtures" / f"card_{form}.json").read_bytes())


def card_with(**fields):
    """A card that gives no warning, with these fields replaced."""
    return {"name": "Writer", "url": "https://writer.example", "skills": [{"id": "write"}]} | fields


def profile_of(card, **options):
    usual = {"agent_id": "writer", "skill_scores": {"write": 0.8}, "cost": 0.1, "latency_ms": 500}
    return profile_from_agent_card(card, **usual | options)


def copies(value):
    """The value after each trip that it must survive."""
    return [
        type(value).from_dict(json.loads(json.dumps(value.to_dict(), allow_nan=False))),
        pickle.loads(pickle.dumps(value)),
        copy.deepcopy(value),
        dataclasses.replace(value),
    ]


def recording(protocol, name):
    """What a server of the official SDK sent, with its progress moved under our key."""
    text = (Path(__file__).parent / "fixtures" / protocol / f"{name}.jsonl").read_text("utf-8")
    return [json.loads(line) for line in text.replace(PROGRESS, METADATA_KEY).splitlines()]


def start_of(inputs=(), partial=None):
    return Start("t#1", "t", "draft", "write", "writer", dict(inputs), partial)


def exchange_of(protocol=None, **start):
    return Exchange(start_of(**start), profile_of(card_with()), protocol)


def feed_all(exchange, responses):
    return [event for response in responses for event in exchange.feed(response)]


def status(state, text=None, report=None, task_id="remote"):
    """A status update of protocol 1.0."""
    message = {"message": {"parts": [{"text": text}]}} if text else {}
    update = {"taskId": task_id, "contextId": "talk"}
    update["status"] = {"state": f"TASK_STATE_{state}", **message}
    return {"statusUpdate": update | ({"metadata": {METADATA_KEY: report}} if report else {})}


def chunk(text, append=True):
    artifact = {"artifactId": "report", "parts": [{"text": text}]}
    return {"artifactUpdate": {"taskId": "remote", "artifact": artifact, "append": append}}


def snapshot(state, *texts, report=None, said=None):
    """The bare task that answers a get in protocol 1.0."""
    task = {"id": "remote", "status": {"state": f"TASK_STATE_{state}"}}
    if said:
        task["status"]["message"] = {"parts": [{"text": said}]}
    if texts:
        task["artifacts"] = [{"artifactId": "report", "parts": [{"text": t} for t in texts]}]
    return task | ({"metadata": {METADATA_KEY: report}} if report else {})


def text_in(event):
    return text_of(event.output)


def text_of(output):
    return "".join(p.get("text", "") for a in output["artifacts"] for p in a["parts"])


def endings(log):
    return [record["ending"] for record in log if record.get("ending")]


async def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up, "it never came about"
        await asyncio.sleep(0.01)


@contextmanager
def process_of(*arguments, **settings):
    paths = os.pathsep.join(map(str, (EXAMPLES.parent, EXAMPLES)))
    environment = os.environ | {"PYTHONPATH": paths, "NO_PROXY": "127.0.0.1"} | settings
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def exchanges_in(saved):
    """Those of a saved run, or of None, whose remote tasks may still need a call."""
    checkpoints = [attempt["checkpoint"] for attempt in (saved or {}).get("attempts", ())]
    return [each for each in checkpoints if each and "remote" in each]
