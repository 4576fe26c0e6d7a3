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


# The one skill of agents that take any request, as a chat agent does.
_ANY_WORK = "work"

Texts = Mapping[tuple[str, str], str | None]  # each task's hashed words, by its skill and id


class Routed:
    """With `texts`, it is not told a task's skill, but only the words that it finds there."""

    def __init__(self, brief: Brief, texts: Texts | None = None) -> None:
        self._texts = texts
        self._brief, self._router = brief, SAGERouter([], weights=RouterWeights.in_money())
        self._last: tuple[TaskRun, str] | None = None
        self.welcome(brief.quotes)
        self._router.observe(
            Observation(agent, step.name, score, cost=cost, task_id=task_id, words=step.words)
            for case in brief.known
            for task_id, step in [self._told_of(case.task_id, case.skill)]
            for agent, (score, cost) in case.results.items()
        )

    def _told_of(self, task_id: str, skill: str) -> tuple[str, Requirement]:
        if self._texts is None:
            return f"{skill}/{task_id}", Requirement(skill)
        return f"{skill}/{task_id}", Requirement(_ANY_WORK, words=self._texts.get((skill, task_id)))

    def welcome(self, quotes: Mapping[str, float]) -> None:
        skills = self._brief.skills if self._texts is None else [_ANY_WORK]
        for agent, quote in quotes.items():
            self._router.upsert_agent(Agent(agent, skills, quote))

    def serve(self, task_id: str, skill: str, ask: Ask) -> None:
        (value, tries), (task_id, step) = self._brief.setting, self._told_of(task_id, skill)
        # A recorded try began from nothing, and an agent that was asked again would repeat itself.
        task = Task(task_id, [step], value, context_transferability=0)
        tries = min(tries, len(self._router.agents))
        run = TaskRun(self._router, task, accept_score=PASS_MARK * (tries > 1), max_attempts=tries)
        self._last, now_ms = (run, step.name), 0.0
        while starts := [action for action in run.advance(now_ms) if isinstance(action, Start)]:
            now_ms += _TRY_MS
            run.report(Completed(starts[0].attempt_id, *ask(starts[0].agent_id)), now_ms)

    def hear(self, score: float) -> None:
        if self._last and self._last[0].status == "done":
            self._last[0].record_verdict(self._last[1], score, audit=True)
