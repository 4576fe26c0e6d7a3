"""A live handoff among three A2A agents, each a process of its own on loopback.

It needs the official SDK: pip install ".[dev]". The task is that of run_in_process.py. One agent
gets its sums wrong and is canceled mid-stream, one is killed, and the third finishes their work.
Then live_fleet.py shares one pool among 45 tasks, on a fleet with four kinds of fault.
"""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

try:
    import httpx
    from a2a.client import A2ACardResolver, Client, ClientConfig, create_client
    from a2a.types import AgentCard, ListTasksRequest, TaskState
    from a2a.utils.signing import create_signature_verifier
    from google.protobuf.json_format import MessageToDict
    from jwt import PyJWK
except ImportError as error:
    sys.exit(f'This example needs the A2A SDK ({error}). In the clone, run: pip install ".[dev]"')

import live_fleet
import run_in_process as sums
from sdk_transport import transport

from sprix_a2a import AgentCardProfile, Dispatcher, profile_from_agent_card
from sprix_sage import Agent, SAGERouter, Start, Task, TaskRun

LATENCY_MS = 4_000  # about what one agent would take for the whole task
STALL_AFTER_MS = 30_000  # far more than any pause in this story
KILL_AT = 0.5  # the share of its step that the flaky agent lives to do

Process = subprocess.Popen[str]


async def connect(
    agent: Agent, process: Process, http: httpx.AsyncClient
) -> tuple[AgentCardProfile, Client]:
    """Fetch an agent's card, and check its signature against a key that came another way."""
    assert process.stdout is not None
    hello = json.loads(process.stdout.readline())
    verify = create_signature_verifier(lambda kid, jku: PyJWK.from_json(hello["key"]), ["ES256"])
    card = await A2ACardResolver(http, hello["address"]).get_agent_card(signature_verifier=verify)
    print(f"{agent.agent_id}: verified a card that offers {', '.join(s.id for s in card.skills)}")
    profile = profile_from_agent_card(
        MessageToDict(card),
        agent_id=agent.agent_id,
        skill_scores=agent.skills,
        cost=agent.cost,
        latency_ms=LATENCY_MS,
    )
    return profile, await create_client(at(hello["address"], card), ClientConfig(httpx_client=http))


def at(address: str, card: AgentCard) -> AgentCard:
    """Call the address that we know, wherever the card says to go."""
    for interface in card.supported_interfaces:
        interface.url = address
    return card


def parts(output: Any) -> list[dict[str, Any]]:
    return [part for artifact in output["artifacts"] for part in artifact["parts"]]


def numbers(output: Any) -> list[int]:
    return [int(word) for part in parts(output) for word in part.get("text", "").split()]


def judge(start: Start, output: Any) -> float | None:
    inputs = [number for each in start.inputs.values() for number in numbers(each)]
    return sums.share_right(numbers(output), sums.right_answer(start.skill, inputs))


async def main(processes: dict[str, Process]) -> None:
    async with httpx.AsyncClient(trust_env=False) as http:
        profiles, clients = {}, {}
        for agent in sums.AGENTS:
            name = agent.agent_id
            profiles[name], clients[name] = await connect(agent, processes[name], http)

        def prompt(start: Start) -> str:
            return f"Work out the {start.requirement}."

        def show(record: dict[str, Any]) -> None:
            if (record.get("agent_id"), record.get("fraction")) == ("flaky", KILL_AT):
                processes["flaky"].kill()
            if line := sums.describe(record):
                print(f"{time.monotonic() - began:5.1f} s  {line}", flush=True)

        router = SAGERouter([profile.agent for profile in profiles.values()], "steady")
        task, began = Task("sums", sums.STEPS, budget=1.0), time.monotonic()
        run = TaskRun(router, task, stall_after_ms=STALL_AFTER_MS, log=show)
        send = partial(transport, clients)
        dispatcher = Dispatcher(profiles.values(), send, prompt, reconnect_ms=1000)
        await dispatcher.drive(run, judge, draft_judge=judge)  # it can score half a list, too

        for remote in (await clients["sloppy"].list_tasks(ListTasksRequest())).tasks:
            print(f"sloppy's own record of its task says {TaskState.Name(remote.status.state)}")
    for step, output in run.outputs.items():
        for note in (part["data"] for part in parts(output) if "data" in part):
            print(f"{step}: steady kept {note['kept']:g} of the {note['handed']:g} terms handed on")
    print(f"{run.status}: the total is {numbers(run.outputs['total'])[0]}")


if __name__ == "__main__":
    with ExitStack() as stack:
        started = {}
        for name in (agent.agent_id for agent in sums.AGENTS):
            command = [sys.executable, str(Path(__file__).with_name("live_agent.py")), name]
            started[name] = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            stack.enter_context(started[name])
            stack.callback(started[name].kill)
        asyncio.run(main(started))
    print("\nA fleet with faults, and one pool")
    live_fleet.main()
