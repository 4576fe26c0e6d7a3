"""The router and its rivals, each choosing who tries a recorded task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean

from sprix_sage import (
    Agent,
    ExecutionOutcome,
    ExecutionState,
    Observation,
    Requirement,
    RouterWeights,
    SAGERouter,
    Task,
)

from . import rules
from .records import Record, Run
from .rules import PASS_MARK, Lineup, Setting

ROUTER, NEVER_REROUTED = "Router", "Best so far, never rerouted"

# Records hold no claims and no times, so all agents get the same.
_CLAIM, _LATENCY_MS = 0.7, 1_000.0

Try = tuple[Run, float | None]  # a run, and the score that was forecast for it
Policy = Callable[[Record], Iterator[Try]]


def policies(
    known: Sequence[Record], unseen: Sequence[Record], setting: Setting
) -> dict[str, Policy]:
    ranking = rules.ranking(known, setting.value)
    ranking_for = rules.ranking_by_skill(known, setting.value)
    hindsight = rules.best_in_hindsight(unseen, setting)
    means = {agent: fmean(record.runs[agent].score for record in known) for agent in ranking}
    skills = sorted({record.skill for record in (*known, *unseen)})
    attempts = setting.attempts
    return {
        ROUTER: _routing(_informed_router(known, skills), setting),
        NEVER_REROUTED: _following(lambda _: ranking[:1], means),
        "Best so far, then second best": _following(lambda _: ranking[:attempts], means),
        "The same, skill by skill": _following(lambda skill: ranking_for(skill)[:attempts], {}),
        "Best agent or pair in hindsight": _following(lambda _: hindsight, {}),
    }


def _following(lineup_for: Callable[[str], Lineup], forecasts: Mapping[str, float]) -> Policy:
    def policy(record: Record) -> Iterator[Try]:
        for agent_id in rules.in_turn(record, lineup_for(record.skill)):
            yield record.runs[agent_id], forecasts.get(agent_id)

    return policy


def _informed_router(known: Sequence[Record], skills: Sequence[str]) -> SAGERouter:
    """A router that has seen every known run, and is quoted each agent's mean cost."""
    claims = dict.fromkeys(skills, _CLAIM)
    agents = [
        Agent(agent_id, claims, fmean(record.runs[agent_id].cost for record in known), _LATENCY_MS)
        for agent_id in sorted(known[0].runs)
    ]
    router = SAGERouter(agents, weights=RouterWeights.in_money())
    router.observe(
        [
            Observation(agent_id, record.skill, run.score, cost=run.cost)
            for record in known
            for agent_id, run in sorted(record.runs.items())
        ]
    )
    return router


def _routing(router: SAGERouter, setting: Setting) -> Policy:
    def policy(record: Record) -> Iterator[Try]:
        task = Task(record.task_id, [Requirement(record.skill)], value=setting.value)
        failures: dict[str, Run] = {}
        for _ in range(setting.attempts):
            decision = router.route(task, state=_after(failures, record.skill))
            agent_id = decision.assignments[record.skill]
            run = record.runs[agent_id]
            router.record_outcome(decision, ExecutionOutcome(run.score, actual_cost=run.cost))
            yield run, decision.success_probability
            if run.score >= PASS_MARK:
                return
            failures[agent_id] = run

    return policy


def _after(failures: Mapping[str, Run], step: str) -> ExecutionState | None:
    """An agent that failed is barred, since the record holds no second run of it."""
    if not failures:
        return None
    return ExecutionState(
        active_agents=list(failures)[-1:],
        failed_agents=list(failures),
        failure_count=len(failures),
        past_attempts={step: {agent_id: run.score for agent_id, run in failures.items()}},
        spent=sum(run.cost for run in failures.values()),
    )
