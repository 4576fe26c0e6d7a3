"""Routers that change their minds less often.

A baseline is a `TaskRun` on one of these. So every policy has the same bookkeeping, retries and
lessons, and they differ only in when the plan may change.
"""

from collections.abc import Iterable
from dataclasses import replace

from sprix_sage import Bid, ExecutionState, RouteDecision, SAGERouter, Task


class NeverReroute(SAGERouter):
    """Keeps each task's first plan, so a failed step goes back to the same agent."""

    _task_id: str | None = None  # tasks come one at a time
    _plan: dict[str, str]
    _failures = 0

    def route(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RouteDecision:
        state = state or ExecutionState()
        failed, self._failures = state.failure_count > self._failures, state.failure_count
        if task.task_id != self._task_id:
            decision = super().route(task, bids, state)
        elif failed and (replanned := self._after_failure(task, bids, state)):
            decision = replanned
        else:
            done = state.completed_requirements
            plan = {step: agent for step, agent in self._plan.items() if step not in done}
            decision = self.evaluate(task, plan, bids, replace(state, barred_agents={}))
        self._task_id, self._plan = task.task_id, dict(decision.assignments)
        return decision

    def _after_failure(
        self, task: Task, bids: Iterable[Bid] | None, state: ExecutionState
    ) -> RouteDecision | None:
        return None


class OnFailure(NeverReroute):
    """Plans again only when an attempt fails or stalls."""

    def _after_failure(
        self, task: Task, bids: Iterable[Bid] | None, state: ExecutionState
    ) -> RouteDecision:
        return SAGERouter.route(self, task, bids, state)
