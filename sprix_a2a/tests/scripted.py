"""Agents that follow a script, and a test case that drives a run on them."""

import asyncio
import json
import unittest
from unittest import mock

from sprix_a2a import Dispatcher
from sprix_sage import Requirement, SAGERouter, Task, TaskRun

from .support import card_with, endings, profile_of, snapshot, text_of

DRAFT = Requirement("draft", skill="write")
DONE = snapshot("COMPLETED", "42")
ASKED = snapshot("INPUT_REQUIRED", said="Which?")
FOREVER = "forever"
VERBS = {"Send": "send", "mess": "send", "GetT": "get", "Canc": "cancel"}


def profile(agent_id="writer", score=0.95, streams=True, **card):
    interface = {"url": "https://writer.example", "protocolVersion": "1.0"}
    card = {"supportedInterfaces": [interface], "capabilities": {"streaming": streams}} | card
    numbers = {"skill_scores": {"write": score}, "cost": 0.01, "latency_ms": 60_000}
    return profile_of(card_with(**card), agent_id=agent_id, **numbers)


class Agents:
    """For each verb, a list of what its calls get; the last repeats. A spare agent just delivers.

    A call gets a list of responses, HTTP statuses, errors to raise, and events to wait for.
    """

    def __init__(self, **scripts):
        self.scripts, self.calls = {"cancel": [[snapshot("CANCELED")]]} | scripts, []

    async def __call__(self, call):
        verb = VERBS[call.method[:4]]
        self.calls.append((verb, call))
        script = [[DONE]] if call.agent_id == "spare" else self.scripts[verb]
        for entry in script.pop(0) if len(script) > 1 else script[0]:
            if isinstance(entry, Exception):
                raise entry
            if isinstance(entry, int):
                await anext(call.read(entry, {}, None))
            if isinstance(entry, dict):
                yield entry
            else:
                await (asyncio.Event() if entry is FOREVER else entry).wait()

    def verbs(self):
        return [verb for verb, call in self.calls if call.agent_id != "spare"]

    def messages(self):
        return [call.params["message"] for verb, call in self.calls if verb == "send"]


class Case(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)
        quick = mock.patch.multiple(
            "sprix_a2a.client.poller",
            _FIRST_PAUSE_S=0.004,
            _LONGEST_PAUSE_S=0.01,
            _LONGEST_BACKOFF_S=0.05,
        )
        quick.start()
        self.addCleanup(quick.stop)

    def prepare(self, agents, *profiles, steps=(DRAFT,), prompt=lambda start: "Go.", **options):
        self.agents, self.log, self.saves = agents, [], []
        self.profiles, self.prompt = profiles or [profile()], prompt
        self.router = SAGERouter([each.agent for each in self.profiles])
        self.dispatcher = Dispatcher(self.profiles, agents, prompt, reconnect_ms=300)
        self.job = TaskRun(self.router, Task("t", steps), log=self.log.append, **options)

    async def drive(self, judge=None, save=None):
        save = save or (lambda saved: self.saves.append(json.dumps(saved, allow_nan=False)))
        await asyncio.wait_for(self.dispatcher.drive(self.job, judge, save=save), 30)

    async def asyncTearDown(self):
        self.assertLessEqual(len(asyncio.all_tasks()), 1)

    def restart(self, saved):
        self.log, self.dispatcher = [], Dispatcher(self.profiles, self.agents, self.prompt)
        self.job = self.dispatcher.restore(self.router, json.loads(saved), log=self.log.append)

    def assert_done(self, *failures, text="42"):
        self.assertEqual((self.job.status, text_of(self.job.outputs["draft"])), ("done", text))
        self.assertEqual(endings(self.log), [*failures, "completed"])


SPARE = profile("spare", 0.6)
