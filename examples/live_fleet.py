"""The end of live_a2a.py: 45 tasks share one pool, on a fleet in which most agents have a fault.

One refuses its key, one crashes, one hangs and one bills late. But for a short stall limit, every
setting is the default. The runs, the pool and the report must all agree with the agents' own books.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from sprix_a2a import Dispatcher
from sprix_sage import (
    BudgetPool,
    Completed,
    Journal,
    JournaledRouter,
    Requirement,
    RouterWeights,
    Task,
    TaskRun,
)

# The faulty ones are the cheapest, so that each is tried.
QUOTES = {"locked": 0.05, "crashing": 0.06, "hanging": 0.07, "late": 0.09, "sound": 0.10}
TASKS, AT_ONCE, POOL = 45, 6, 3.00  # the pool cannot pay for them all
STALL_AFTER_MS = 3_000
ROOT = Path(__file__).resolve().parents[1]


def jobs_at(address: str) -> Any:
    with build_opener(ProxyHandler({})).open(f"{address}/books") as reply:
        return json.load(reply)["jobs"]


async def work(address: str, journal: Journal, pool: BudgetPool) -> dict[str, TaskRun]:
    costs = {f"{address}/{name}": cost for name, cost in QUOTES.items()}
    headers = {f"{address}/locked": {"Authorization": "Bearer last-years-key"}}
    dispatcher = Dispatcher.from_urls(list(costs), headers=headers)
    agents = [replace(agent, cost=costs[agent.agent_id]) for agent in dispatcher.agents]
    router = JournaledRouter(agents, journal, weights=RouterWeights.in_money())
    turns = asyncio.Semaphore(AT_ONCE)

    async def one(name: str) -> TaskRun:
        task = Task(name, [Requirement("draft")], value=5)
        async with turns:
            return await dispatcher.run(
                router,
                task,
                f"Write {name}.",
                judge=lambda start, output: name in str(output),
                pool=pool,
                stall_after_ms=STALL_AFTER_MS,
            )

    names = [f"memo-{n}" for n in range(TASKS)]
    return dict(zip(names, await asyncio.gather(*map(one, names))))


def story(address: str, path: str) -> None:
    with Journal(path) as journal:
        runs = asyncio.run(work(address, journal, pool := BudgetPool(POOL)))
        print(f"before the late bills, {pool.estimated:.2f} of {pool.spent:.2f} is an estimate")
        for job in (jobs := jobs_at(address)):
            if job["agent"] == "late":
                bill = Completed(job["attempt"], cost=job["bill"])
                runs[job["task"]].report(bill, time.time() * 1000)
        ended = {r["attempt_id"]: r for r in journal.records() if r.get("ending")}

    endings = Counter((r["agent_id"].rpartition("/")[-1], r["ending"]) for r in ended.values())
    for (name, ending), count in sorted(endings.items()):
        print(f"{name:<9} {ending:<10} {count:>2}")
    for fate, count in Counter(run.blocked_reason or run.status for run in runs.values()).items():
        print(f"{count} tasks: {fate}")

    command = [sys.executable, "-m", "sprix_sage", "report", path, "--json"]
    report = json.loads(subprocess.check_output(command, cwd=ROOT))
    spends = [run.spent for run in runs.values()]
    print(f"{'':7} billed  estimated")
    for name, (billed, estimated) in {
        "agents": (sum(job["bill"] for job in jobs), 0.0),
        "runs": (sum(each.billed for each in spends), sum(each.estimated for each in spends)),
        "pool": (pool.spent - pool.estimated, pool.estimated),
        "report": (report["spend"] - report["estimated"], report["estimated"]),
    }.items():
        print(f"{name:<7} {billed:6.2f} {estimated:10.2f}")


def main() -> None:
    command = [sys.executable, str(Path(__file__).with_name("fleet_agents.py"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as agents:
        assert agents.stdout is not None
        try:
            with tempfile.TemporaryDirectory() as folder:
                story(agents.stdout.readline().strip(), f"{folder}/sage.db")
        finally:
            agents.kill()


if __name__ == "__main__":
    main()
