"""Turning what the caller reports into lessons, each credited to the agent that did the work."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..model import checks
from ..model.agent import Agent, slowdown
from ..model.decision import RouteDecision, StepEstimate
from ..model.evidence import ExecutionOutcome, Observation
from .quotes import billed_ratio
from .success import Features, logit

# One score for a whole team says less about each member than a score of its own would.
_TEAM_CREDIT = 0.5
# A step or bill with less say than this teaches nothing, and would only add rounding error.
_LEAST_WEIGHT = 1e-9


class Bill(NamedTuple):
    """Billed over quoted, and how much of one whole bill it is worth."""

    ratio: float
    weight: float


class Lesson(NamedTuple):
    """One result, ready to be learned. `weight` is the score's worth, up to one result."""

    agent_id: str
    skill: str
    score: float | None
    weight: float
    retry: bool
    cost: Bill | None
    latency: Bill | None
    bid: tuple[float, float] | None  # the bid's confidence, and trust at that time


def lesson_from(observation: Observation, roster: Mapping[str, Agent]) -> Lesson:
    checks.known([observation.agent_id], roster, "Observation.agent_id", "agent")
    agent = roster[observation.agent_id]
    checks.known([observation.skill], agent.skills, f"Observation of {agent.agent_id!r}", "skill")
    cost, latency = observation.quoted_cost, observation.quoted_latency_ms
    return Lesson(
        agent.agent_id,
        observation.skill,
        observation.score,
        1.0,
        observation.retry,
        _bill(observation.cost, agent.cost if cost is None else cost),
        _bill(
            observation.latency_ms,
            agent.latency_ms * slowdown(agent) if latency is None else latency,
        ),
        None,
    )


def lessons_from(decision: RouteDecision, outcome: ExecutionOutcome) -> list[Lesson]:
    """A lesson for each step whose agent is known, from the most specific score given for it."""
    steps = {(name, step.agent_id): step for name, step in decision.steps.items() if step.agent_id}
    work: dict[str, float] = defaultdict(float, dict.fromkeys(decision.agents, 0.0))
    for (_, agent_id), step in steps.items():
        work[agent_id] += step.share
    checks.known(outcome.requirement_scores, decision.steps, "requirement_scores", "step")
    checks.known(outcome.agent_scores, work, "agent_scores", "team member")
    for pair in outcome.pair_scores:
        checks.known(pair, work, "pair_scores", "team member")

    costs, latencies = _split_bills(decision, outcome)
    team_credit = _TEAM_CREDIT if len({agent_id for _, agent_id in steps}) > 1 else 1.0
    lessons = []
    for (name, agent_id), step in steps.items():
        weight = step.share / max(work[agent_id], _LEAST_WEIGHT)
        if name in outcome.requirement_scores:
            score, weight = outcome.requirement_scores[name], 1.0
        elif step.score is not None:
            score = step.score
        elif agent_id in outcome.agent_scores:
            score = outcome.agent_scores[agent_id]
        else:
            score, weight = outcome.success, weight * team_credit
        job = agent_id, step.skill
        lessons.append(
            Lesson(
                *job,
                score if weight >= _LEAST_WEIGHT else None,
                weight,
                step.retry,
                costs.pop(job, None),  # once, however many steps share the skill
                latencies.pop(job, None),
                None if step.confidence is None else (step.confidence, step.trust),
            )
        )
    return lessons


def features_of(decision: RouteDecision, synergy: float) -> Features:
    """What the success model read when it made this decision's forecast."""
    steps = decision.steps.values()
    open_steps = [step for step in steps if not step.completed]
    open_share = max(sum(step.share for step in open_steps), checks.MIN_AMOUNT**3)
    return Features(
        bias=1.0,
        quality=sum(step.share * logit(step.quality) for step in steps),
        weakest=logit(min(step.quality for step in open_steps)),
        team_size=len(decision.agents) - 1.0,
        synergy=synergy,
        retry=sum(step.share for step in open_steps if step.retry) / open_share,
    )


_Bills = dict[tuple[str | None, str], Bill | None]


def _split_bills(decision: RouteDecision, outcome: ExecutionOutcome) -> tuple[_Bills, _Bills]:
    steps = [step for step in decision.steps.values() if not step.completed]
    costs = [(step, step.quoted_cost, step.cost) for step in steps]
    times = [(step, step.quoted_latency_ms, step.latency_ms) for step in steps]
    return (
        _split(billed_ratio(outcome.actual_cost, decision.cost), costs),
        _split(billed_ratio(outcome.actual_latency_ms, decision.latency_ms), times),
    )


def _split(overrun: float | None, parts: Iterable[tuple[StepEstimate, float, float]]) -> _Bills:
    """Share one bill among agents and skills, as if each overran its estimate alike."""
    if overrun is None:
        return {}
    quoted: dict[tuple[str | None, str], float] = defaultdict(float)
    estimated = quoted.copy()
    for step, quote, estimate in parts:
        quoted[step.agent_id, step.skill] += quote
        estimated[step.agent_id, step.skill] += estimate
    whole = max(sum(estimated.values()), checks.MIN_AMOUNT)
    return {
        job: _bill(overrun * part, quoted[job], part / whole) for job, part in estimated.items()
    }


def _bill(billed: float | None, quoted: float, weight: float = 1.0) -> Bill | None:
    ratio = billed_ratio(billed, quoted)
    return None if ratio is None or weight < _LEAST_WEIGHT else Bill(ratio, weight)
