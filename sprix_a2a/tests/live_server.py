"""Agents on the official SDK for the live tests, on a free loopback port that is printed.

There is one at /1.0-stream, /1.0-poll, /0.3-stream and /0.3-poll. Each echoes its prompt, and acts
as the prompt's first word says. /begun/TEXT counts the tasks begun; /open/TEXT lets one go on.
"""

import asyncio
import os
import socket
import sys
from collections import Counter, defaultdict

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route

BEGUN, CANCELED, GATES = Counter(), Counter(), defaultdict(asyncio.Event)


class Echo(AgentExecutor):
    async def execute(self, context, event_queue):
        text = context.message.parts[0].text
        word, updater = (
            text.split()[0],
            TaskUpdater(event_queue, context.task_id, context.context_id),
        )
        BEGUN[text] += 1
        if word == "message":
            return await event_queue.enqueue_event(new_text_message(text))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        if word == "ask":
            question = ParseDict({"data": {"need": "language"}}, Part())
            return await updater.requires_input(updater.new_agent_message([question]))
        if word == "auth":
            await updater.requires_auth(updater.new_agent_message([Part(text="Sign in.")]))
            await GATES[text].wait()
        await updater.start_work()
        await updater.add_artifact([Part(text=word, media_type="text/markdown")], "echo")
        if word == "die" and "mortal" in sys.argv:
            await asyncio.sleep(0.3)
            os._exit(1)
        if word == "hold":
            await GATES[text].wait()
        rest = Part(text=text.removeprefix(word), media_type="text/markdown")
        await updater.add_artifact([rest], "echo", append=True)
        await updater.complete()

    async def cancel(self, context, event_queue):
        CANCELED[context.current_task.history[0].parts[0].text] += 1
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def agent(address, version, way):
    url = f"{address}/{version}-{way}/"
    fields = {
        "name": "Echo",
        "description": "Echoes.",
        "version": "1.0.0",
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}
        ],
        "capabilities": {"streaming": way == "stream"},
        "defaultInputModes": ["text"],
        "defaultOutputModes": ["text"],
        "skills": [{"id": s, "name": s, "description": s, "tags": [s]} for s in ("draft", "edit")],
    }
    card = ParseDict(fields, AgentCard())
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card, validate_input_modes=True)
    (rpc,) = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=version == "0.3")

    async def limited(request):
        message = (await request.json())["params"].get("message")
        text = message["parts"][0]["text"] if message else ""
        if text.startswith("busy") and not GATES[text].is_set():
            GATES[text].set()
            return Response("Slow down.", 429, {"Retry-After": "0"})
        return await rpc.endpoint(request)

    routes = [*create_agent_card_routes(card), Route("/", limited, methods=["POST"])]
    return Mount(f"/{version}-{way}", routes=routes)


async def control(request):
    verb, text = request.path_params["verb"], request.path_params["text"]
    if verb == "open":
        GATES[text].set()
    return JSONResponse((CANCELED if verb == "canceled" else BEGUN)[text])


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    agents = [agent(address, v, way) for v in ("1.0", "0.3") for way in ("stream", "poll")]
    app = Starlette(routes=[*agents, Route("/{verb}/{text}", control)])
    print(address, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
