"""The router as a contestant: a `TaskRun` for each task, with default settings."""

from collections.abc import Mapping

from sprix_sage import (
    Agent,
    Completed,
    Observation,
    Requirement,
    RouterWeights,
    SAGERouter,
    Start,
    Task,
    TaskRun,
)
from sprix_sage.history.results import PASS_MARK

from .stage import Ask, Brief

# Time has no price here, so any figure would do.
_TRY_MS = 1_000.0


class Routed:
    def __init__(self, brief: Brief) -> None:
        self._brief, self._router = brief, SAGERouter([], weights=RouterWeights.in_money())
        self._last: tuple[TaskRun, str] | None = None
        self.welcome(brief.quotes)
        self._router.observe(
            Observation(agent, case.skill, score, cost=cost, task_id=case.task_id)
            for case in brief.known
            for agent, (score, cost) in case.results.items()
        )

    def welcome(self, quotes: Mapping[str, float]) -> None:
        for agent, quote in quotes.items():
            self._router.upsert_agent(Agent(agent, self._brief.skills, quote))

    def serve(self, task_id: str, skill: str, ask: Ask) -> None:
        value, tries = self._brief.setting
        # A recorded try began from nothing, and an agent that was asked again would repeat itself.
        task = Task(f"{skill}/{task_id}", [Requirement(skill)], value, context_transferability=0)
        tries = min(tries, len(self._router.agents))
        run = TaskRun(self._router, task, accept_score=PASS_MARK * (tries > 1), max_attempts=tries)
        self._last, now_ms = (run, skill), 0.0
        while starts := [action for action in run.advance(now_ms) if isinstance(action, Start)]:
            now_ms += _TRY_MS
            run.report(Completed(starts[0].attempt_id, *ask(starts[0].agent_id)), now_ms)

    def hear(self, score: float) -> None:
        if self._last and self._last[0].status == "done":
            self._last[0].record_verdict(self._last[1], score)
