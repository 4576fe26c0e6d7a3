"""Tasks on Temporal, with the journal in PostgreSQL. It needs: pip install ".[dev]"

    temporal server start-dev --ip 127.0.0.1 --headless
    export SPRIX_JOURNAL=postgresql://localhost/sage
    python examples/temporal_worker.py NAME=URL [NAME=URL ...]     # as many workers as you like
    temporal workflow execute --task-queue memos --type Memo --workflow-id memo-1 \\
        --input '{"tenant": "acme", "text": "Write about tides."}'
    sprix-sage status $SPRIX_JOURNAL

The agents must offer "draft" and "edit". Temporal decides which worker has a task, and hands it on
when that worker dies. The journal lets the next one go on where the last had got to.
"""

import asyncio
import hashlib
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ApplicationErrorCategory,
    is_cancelled_exception,
)
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    import psycopg

    from sprix_a2a import Dispatcher
    from sprix_sage import (
        InputError,
        Journal,
        JournaledRouter,
        Requirement,
        RouteDecision,
        RouterWeights,
        Start,
        Task,
    )

COST, SLOTS, MONTHLY_CAP = 0.10, 2, 3.00  # of a step; at each agent; of each tenant
STEPS = [Requirement("draft"), Requirement("edit", depends_on=["draft"])]
# Temporal must hand a task on before its worker's lease runs out, so the first two add up to less
# than the third. Otherwise the task's slot would be given away while its agent is still at work.
HEARTBEAT_TIMEOUT, LONGEST_RETRY_DELAY, LEASE_MS = (
    timedelta(seconds=4),
    timedelta(seconds=2),
    10_000,
)


@dataclass
class Order:
    tenant: str
    text: str
    needs_approval: bool = False


@workflow.defn
class Memo:
    @workflow.run
    async def run(self, order: Order) -> Any:
        try:
            return await self.call("write", order)
        except (ActivityError, asyncio.CancelledError) as error:
            # A worker's shutdown cancels its activities too, so only here is it known that the
            # task itself is no longer wanted.
            if is_cancelled_exception(error):
                await self.call("give_up", order)
            raise

    async def call(self, name: str, order: Order) -> Any:
        return await workflow.execute_activity(
            name,
            order,
            start_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(
                maximum_interval=LONGEST_RETRY_DELAY, non_retryable_error_types=["InputError"]
            ),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


def task_id_of(order: Order) -> str:
    """A workflow id may be used again: the same order is the same task, and any other is new."""
    return f"{activity.info().workflow_id}-{hashlib.sha256(ascii(order).encode()).hexdigest()[:8]}"


def judge(start: Start, output: Any) -> bool:
    return bool(output["artifacts"])


def is_for_the_draft(decision: RouteDecision) -> bool:
    return "draft" in decision.assignments


async def keep_beating() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT_TIMEOUT.total_seconds() / 4)


async def main(urls: dict[str, str], journal: Journal) -> None:
    dispatcher = Dispatcher.connect(
        {name: {"url": url, "cost": COST, "max_concurrent": SLOTS} for name, url in urls.items()}
    )
    router = JournaledRouter(dispatcher.agents, journal, weights=RouterWeights.in_money())

    @activity.defn
    async def write(order: Order) -> Any:
        task = Task(task_id_of(order), STEPS, value=5, labels={"tenant": order.tenant})
        pool = journal.pool(order.tenant, MONTHLY_CAP, period="month")
        gate = is_for_the_draft if order.needs_approval else None
        beating = asyncio.create_task(keep_beating())
        try:
            run = await dispatcher.run(
                router, task, order.text, judge, pool=pool, needs_approval=gate
            )
        finally:
            beating.cancel()
        if run.status == "waiting":  # each retry obeys any command that a person has given since
            raise ApplicationError(
                f"{run.waiting_reason}", category=ApplicationErrorCategory.BENIGN
            )
        # The memo may pass Temporal's payload limit, so it stays in `journal.saved_run(task_id)`.
        return {"task_id": task.task_id, "status": run.status, "code": run.blocked_code}

    @activity.defn
    async def give_up(order: Order) -> None:
        with suppress(InputError):  # it never began, has just ended, or has been told already
            await asyncio.to_thread(journal.cancel, task_id_of(order), by="Temporal")
        if await asyncio.to_thread(journal.saved_run, task_id_of(order)):
            await write(order)  # the run obeys, and cancels its agents' tasks

    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    await Worker(
        client,
        task_queue="memos",
        workflows=[Memo],
        activities=[write, give_up],
        max_heartbeat_throttle_interval=HEARTBEAT_TIMEOUT / 4,  # the default leaves little slack
    ).run()


if __name__ == "__main__":
    address, agents = os.environ["SPRIX_JOURNAL"], dict(arg.split("=", 1) for arg in sys.argv[1:])
    with Journal(lambda: psycopg.connect(address, autocommit=True), lease_ms=LEASE_MS) as shared:
        asyncio.run(main(agents, shared))
