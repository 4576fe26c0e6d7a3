"""From agents' URLs to a judged, finished task. It needs httpx.

    python examples/urls_to_result.py "A memo on tides" URL [URL ...]

The agents must offer the skills "draft" and "edit" between them. For the official SDK's client,
take `transport` from sdk_transport, and give it `{url: await create_client(url) for url in urls}`.
"""

import asyncio
import sys
from functools import partial

import httpx
from httpx_transport import transport

from sprix_a2a import Dispatcher, profile_from_agent_card
from sprix_sage import Requirement, SAGERouter, Task, TaskRun


async def main(topic: str, *urls: str) -> None:
    async with httpx.AsyncClient() as http:
        cards = [(await http.get(f"{url}/.well-known/agent-card.json")).json() for url in urls]
        profiles = [profile_from_agent_card(card, agent_id=url) for url, card in zip(urls, cards)]
        send = partial(transport, http, urls)
        dispatcher = Dispatcher(profiles, send, lambda start: f"Please {start.skill}: {topic}")
        task = Task("memo", [Requirement("draft"), Requirement("edit", depends_on=["draft"])])
        router = SAGERouter([profile.agent for profile in profiles])
        run = TaskRun(router, task, accept_score=0.5, stall_after_ms=60_000)
        await dispatcher.drive(run, judge=lambda start, output: topic in str(output))
        print(run.status, repr(run.waiting_reason or run.blocked_reason or run.outputs["edit"]))


asyncio.run(main(*sys.argv[1:]))
