"""Writers on the official SDK, some of them faulty, for live_fleet.py and the Temporal test.

Each is at ADDRESS/NAME, on a free loopback port that is printed. ADDRESS/books has what they did.
"""

import asyncio
import logging
import socket
import sys
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

import uvicorn
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part, TaskState
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from sprix_a2a import METADATA_KEY

# What each bills for a task. The one that hangs bills when it is canceled.
BILLS = {"locked": 0.0, "crashing": 0.0, "hanging": 0.02, "late": 0.09, "sound": 0.10, "twin": 0.10}
WORK_S, SLOW_WORK_S = 0.2, 4.0  # the second is for a prompt that says "slowly"
# A prompt may also say "endlessly", "ask first", or "at length" for an edit of this many letters.
LONG = 3_000_000

jobs: dict[str, dict[str, Any]] = {}  # by the id of the agent's own task
at_work, most_at_once = Counter[str](), Counter[str]()


class Writer(AgentExecutor):
    def __init__(self, name: str) -> None:
        self.name = name

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message is not None
        name, prompt = self.name, context.get_user_input()
        task = context.current_task or new_task_from_user_message(context.message)
        if not context.current_task:  # or else the message is an answer to its question
            about = MessageToDict(context.message.metadata)[METADATA_KEY]
            jobs[task.id] = about | {"agent": name, "context": task.context_id, "bill": 0.0}
        job = jobs[task.id]
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if "ask first" in prompt and job["step"] == "draft":
            await event_queue.enqueue_event(task)
            return await updater.requires_input(updater.new_agent_message([Part(text="How long?")]))
        at_work[name] += 1
        most_at_once[name] = max(most_at_once[name], at_work[name])
        try:
            if not context.current_task:
                await event_queue.enqueue_event(task)
            await asyncio.sleep(SLOW_WORK_S if "slowly" in prompt else WORK_S)
            if name == "crashing":
                raise RuntimeError("out of memory")
            if name == "hanging" or "endlessly" in prompt:
                await asyncio.Event().wait()
        finally:
            at_work[name] -= 1
        job["bill"] = BILLS[name]
        more = "m" * LONG if "at length" in prompt and job["step"] == "edit" else ""
        await updater.add_artifact([Part(text=f"As asked: {prompt}{more}")])
        bill = None if name == "late" else {METADATA_KEY: {"cost": job["bill"]}}
        await updater.update_status(TaskState.TASK_STATE_COMPLETED, metadata=bill)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        jobs[context.task_id] |= {"bill": BILLS[self.name], "was_canceled": True}
        await TaskUpdater(event_queue, context.task_id, context.context_id).update_status(
            TaskState.TASK_STATE_CANCELED, metadata={METADATA_KEY: {"cost": BILLS[self.name]}}
        )


def agent(name: str, address: str) -> Mount:
    url = f"{address}/{name}/"
    fields = {
        "name": name,
        "description": "Writes.",
        "version": "1.0.0",
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        ],
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": s, "name": s, "description": s, "tags": [s]} for s in ("draft", "edit")],
    }
    card = ParseDict(fields, AgentCard())
    handler = DefaultRequestHandler(Writer(name), InMemoryTaskStore(), card)
    calls = create_jsonrpc_routes(handler, "/")
    if name == "locked":
        calls = [Route("/", refuse, methods=["POST"])]
    return Mount(f"/{name}", routes=[*create_agent_card_routes(card), *calls])


async def refuse(request: Request) -> JSONResponse:
    error = {"code": -32000, "message": f"unknown key {request.headers.get('Authorization')}"}
    return JSONResponse({"jsonrpc": "2.0", "id": 1, "error": error}, 401)


async def books(request: Request) -> JSONResponse:
    return JSONResponse({"jobs": list(jobs.values()), "most_at_once": most_at_once})


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    app = Starlette(routes=[Route("/books", books), *(agent(name, address) for name in BILLS)])
    print(address, flush=True)
    logging.disable()  # the crashes are meant
    uvicorn.Server(uvicorn.Config(app)).run([listener])
