"""Tasks on Temporal, with the journal in PostgreSQL. It needs: pip install ".[dev]"

    temporal server start-dev --ip 127.0.0.1 --headless
    export SPRIX_JOURNAL=postgresql://localhost/sage
    python examples/temporal_worker.py URL [URL ...]     # as many workers as you like
    temporal workflow execute --task-queue memos --type Memo --workflow-id memo-1 \\
        --input '{"tenant": "acme", "text": "Write about tides."}'

The agents must offer "draft" and "edit". Temporal decides which worker has a task, and hands it on
when that worker dies. The journal lets the next one go on where the last had got to.
"""

import asyncio
import os
import sys
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import psycopg

    from sprix_a2a import Dispatcher
    from sprix_sage import Journal, JournaledRouter, Requirement, RouterWeights, Start, Task

COST, SEATS, MONTHLY_CAP = 0.10, 2, 3.00  # of a step; at each agent; of each tenant
# Temporal must hand a task on before its worker's lease runs out. Then the task keeps its seat,
# which would otherwise be given away while the agent is still at work.
HEARTBEAT_TIMEOUT, LEASE_MS = timedelta(seconds=4), 10_000


@dataclass
class Order:
    tenant: str
    text: str


@workflow.defn
class Memo:
    @workflow.run
    async def run(self, order: Order) -> Any:
        return await workflow.execute_activity(
            "write",
            order,
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(non_retryable_error_types=["InputError"]),
        )


def judge(start: Start, output: Any) -> bool:
    return bool(output["artifacts"])


async def keep_beating() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() / 4)


async def main(urls: list[str], journal: Journal) -> None:
    dispatcher = Dispatcher.from_urls(urls)
    agents = [replace(agent, cost=COST, max_concurrent=SEATS) for agent in dispatcher.agents]
    router = JournaledRouter(agents, journal, weights=RouterWeights.in_money())

    @activity.defn
    async def write(order: Order) -> Any:
        steps = [Requirement("draft"), Requirement("edit", depends_on=["draft"])]
        task = Task(
            str(activity.info().workflow_id), steps, value=5, labels={"tenant": order.tenant}
        )
        pool = journal.pool(order.tenant, MONTHLY_CAP, period="month")
        beating = asyncio.create_task(keep_beating())
        try:
            run = await dispatcher.run(router, task, order.text, judge, pool=pool)
        finally:
            beating.cancel()
        reason = run.blocked_reason or run.waiting_reason
        return {"status": run.status, "reason": reason, "memo": run.outputs.get("edit")}

    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    await Worker(
        client,
        task_queue="memos",
        workflows=[Memo],
        activities=[write],
        max_heartbeat_throttle_interval=HEARTBEAT_TIMEOUT / 4,  # the default leaves little slack
    ).run()


if __name__ == "__main__":
    address = os.environ["SPRIX_JOURNAL"]
    with Journal(lambda: psycopg.connect(address, autocommit=True), lease_ms=LEASE_MS) as shared:
        asyncio.run(main(sys.argv[1:], shared))
