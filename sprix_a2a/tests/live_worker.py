"""A worker for the live tests to kill: `live_worker.py JOURNAL URL TEXT`.

It takes up the journal's unfinished run, or else begins one, and prints how it ended.
"""

import asyncio
import json
import sys
from functools import partial

import httpx
from httpx_transport import transport

from sprix_a2a import Dispatcher, profile_from_agent_card
from sprix_sage import Journal, JournaledRouter, Requirement, Task, TaskRun


async def main(path, url, text):
    prompts = {"draft": f"first {text}", "edit": f"hold {text}"}
    async with httpx.AsyncClient(trust_env=False) as http:
        card = (await http.get(f"{url}/.well-known/agent-card.json")).json()
        profile = profile_from_agent_card(card, agent_id="echo")
        send = partial(transport, http, [url])
        dispatcher = Dispatcher([profile], send, lambda start: prompts[start.requirement])
        with Journal(path) as journal:
            router = JournaledRouter([profile.agent], journal)
            task = Task("t", [Requirement("draft"), Requirement("edit", depends_on=["draft"])])
            run = TaskRun(router, task, log=journal.append)
            for saved in journal.unfinished_runs():
                run = dispatcher.restore(router, saved, log=journal.append)
            await dispatcher.drive(run, lambda start, output: 1.0, save=journal.save_run)
    print(json.dumps([run.status, run.outputs]))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
