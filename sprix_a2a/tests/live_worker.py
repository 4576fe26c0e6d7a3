"""A worker with no engine, for the live tests to kill: `live_worker.py JOURNAL URL [URL ...]`.

Each line of its input is a task's id and its text. It prints each id with how the task ended.
"""

import asyncio
import json
import sys
from dataclasses import replace

from sprix_a2a import Dispatcher
from sprix_sage import Journal, JournaledRouter, Requirement, RouterWeights, Task

STEPS = [Requirement("draft"), Requirement("edit", depends_on=["draft"])]


async def main(journal, urls):
    dispatcher, pool = Dispatcher.from_urls(urls), journal.pool("acme", 3.0, period="month")
    agents = [replace(agent, cost=0.1, max_concurrent=2) for agent in dispatcher.agents]
    router = JournaledRouter(agents, journal, weights=RouterWeights.in_money())

    async def job(task_id, text):
        task = Task(task_id, STEPS, value=5)
        run = await dispatcher.run(router, task, text, lambda start, output: 1.0, pool=pool)
        ending = {
            "status": run.status,
            "code": run.blocked_code,
            "memo": run.outputs.get("edit"),
        }
        print(json.dumps([task_id, ending]), flush=True)

    jobs = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        jobs.append(asyncio.create_task(job(*line.strip().split(" ", 1))))
    await asyncio.gather(*jobs)


if __name__ == "__main__":
    with Journal(sys.argv[1], lease_ms=10_000) as shared:
        asyncio.run(main(shared, sys.argv[2:]))
