"""An A2A agent on the official SDK, which live_a2a.py starts three times. It sums powers.

It listens on a free loopback port, and prints its address and its card's public key.
"""

import asyncio
import json
import socket
import sys

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Message, Part, TaskState
from a2a.utils.signing import create_agent_card_signer
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.json_format import MessageToDict, ParseDict
from jwt import PyJWK
from jwt.algorithms import ECAlgorithm
from run_in_process import AGENTS, TERMS, correct_start, right_answer
from starlette.applications import Starlette

from sprix_a2a import METADATA_KEY

TERM_S = 0.2  # slow enough to watch
TERM_COST = 0.01  # so that a step's bill is near the quote
SILENCE_S = 6.0  # longer than the SDK's client waits by default
SLOPPY_FROM = 1  # the sloppy agent gets this many terms right, which the next one can keep
# Where each bad agent gets stuck, so that the story is the same on a slow machine.
STUCK_AT = {"flaky": TERMS // 2, "sloppy": TERMS - 1}


def numbers(message: Message, label: str) -> list[int]:
    """The numbers in the parts that the dispatcher labelled as "input", or as "partial"."""
    parts = MessageToDict(message)["parts"]
    labelled = [part for part in parts if label in part.get("metadata", {}).get(METADATA_KEY, {})]
    return [int(word) for part in labelled for word in part.get("text", "").split()]


class Summer(AgentExecutor):
    def __init__(self, name: str) -> None:
        self.name = name

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message is not None
        skill = MessageToDict(context.message.metadata)[METADATA_KEY]["skill"]
        if skill == "total":
            await asyncio.sleep(SILENCE_S)
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)

        answer = right_answer(skill, numbers(context.message, "input"))
        handed = numbers(context.message, "partial")
        kept = correct_start(handed, answer)
        if handed:
            note = ParseDict({"data": {"handed": len(handed), "kept": len(kept)}}, Part())
            await updater.add_artifact([note], "note")
        await updater.add_artifact([Part(text="".join(f"{term} " for term in kept))], "terms")
        for done in range(len(kept), len(answer)):
            if done == STUCK_AT.get(self.name):
                await asyncio.Event().wait()
            await asyncio.sleep(TERM_S)
            term = answer[done] + (self.name == "sloppy" and done >= SLOPPY_FROM)
            await updater.add_artifact([Part(text=f"{term} ")], "terms", append=True)
            cost = TERM_COST * (done + 1 - len(kept))
            report = {METADATA_KEY: {"done": done + 1, "total": len(answer), "cost": cost}}
            await updater.update_status(TaskState.TASK_STATE_WORKING, metadata=report)
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()


def card_of(name: str, address: str) -> AgentCard:
    skills = next(agent.skills for agent in AGENTS if agent.agent_id == name)
    interface = {"url": address, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    card = {
        "name": name,
        "description": "Sums powers.",
        "version": "1.0.0",
        "supportedInterfaces": [interface],
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": s, "name": s, "description": s, "tags": ["sums"]} for s in skills],
    }
    return ParseDict(card, AgentCard())


def serve(name: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    key = ec.generate_private_key(ec.SECP256R1())
    sign = create_agent_card_signer(
        PyJWK.from_json(ECAlgorithm.to_jwk(key)),
        {"kid": name, "alg": "ES256", "jku": None, "typ": "JOSE"},
    )
    card = sign(card_of(name, address))
    handler = DefaultRequestHandler(Summer(name), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
    print(json.dumps({"address": address, "key": ECAlgorithm.to_jwk(key.public_key())}), flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    serve(sys.argv[1])
