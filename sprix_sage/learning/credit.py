"""Turning what the caller reports into updates, each credited to the agent that did the work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ..model import checks
from ..model.agent import Agent, slowdown
from ..model.decision import RouteDecision, StepEstimate
from ..model.evidence import ExecutionOutcome, Observation
from .quotes import billed_ratio
from .success import logit
from .update import LEAST_WEIGHT, Bill, Example, Lesson, Update

# One score for a whole team says less about each member than a score of its own would.
_TEAM_CREDIT = 0.5

_Job = tuple[str | None, str]  # an agent and a skill


def update_from_observations(
    observations: Iterable[Observation], roster: Mapping[str, Agent]
) -> Update:
    return Update(tuple([_observed(observation, roster) for observation in observations]))


def _observed(seen: Observation, roster: Mapping[str, Agent]) -> Lesson:
    checks.known([seen.agent_id], roster, "Observation.agent_id", "agent")
    agent = roster[seen.agent_id]
    checks.known([seen.skill], agent.skills, f"Observation of {agent.agent_id!r}", "skill")
    cost, latency = seen.quoted_cost, seen.quoted_latency_ms
    return Lesson(
        agent.agent_id,
        seen.skill,
        agent.skills[seen.skill],
        seen.score,
        retry=seen.retry,
        cost=bill(seen.cost, agent.cost if cost is None else cost),
        latency=bill(
            seen.latency_ms, agent.latency_ms * slowdown(agent) if latency is None else latency
        ),
        task_id=seen.task_id,
        spent=seen.cost,
    )


def update_from_outcome(decision: RouteDecision, outcome: ExecutionOutcome) -> Update:
    lessons, example = tuple(_lessons(decision, outcome)), example_of(decision, outcome.success)
    source = decision.task_id, decision.decision_id, decision.propensity, decision.labels
    return Update(lessons, outcome.pair_scores, example, *source)


def _lessons(decision: RouteDecision, outcome: ExecutionOutcome) -> Iterator[Lesson]:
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
    for (name, agent_id), step in steps.items():
        weight = step.share / max(work[agent_id], LEAST_WEIGHT)
        if name in outcome.requirement_scores:
            score, weight = outcome.requirement_scores[name], 1.0
        elif step.score is not None:
            score = step.score
        elif agent_id in outcome.agent_scores:
            score = outcome.agent_scores[agent_id]
        else:
            score, weight = outcome.success, weight * team_credit
        job = agent_id, step.skill  # billed once, however many steps share the skill
        yield lesson_of(
            agent_id, step, score, weight, costs.pop(job, None), latencies.pop(job, None)
        )


def lesson_of(
    agent_id: str,
    step: StepEstimate,
    score: float | None,
    weight: float,
    cost: Bill | None,
    latency: Bill | None,
) -> Lesson:
    weight = max(weight, LEAST_WEIGHT)
    return Lesson(
        agent_id, step.skill, step.claim, score, weight, step.retry, cost, latency, step.confidence
    )


def example_of(decision: RouteDecision, success: float) -> Example:
    steps = decision.steps.values()
    open_steps = [step for step in steps if not step.completed]
    retried = sum(step.share for step in open_steps if step.retry)
    return Example(
        team=decision.agents,
        quality=sum(step.share * logit(step.quality) for step in steps),
        weakest=logit(min(step.quality for step in open_steps)),
        retry=retried and retried / sum(step.share for step in open_steps),
        forecast=decision.success_probability,
        success=success,
    )


def _split_bills(
    decision: RouteDecision, outcome: ExecutionOutcome
) -> tuple[dict[_Job, Bill | None], dict[_Job, Bill | None]]:
    steps = [step for step in decision.steps.values() if not step.completed]
    costs = [(step, step.quoted_cost, step.cost) for step in steps]
    times = [(step, step.quoted_latency_ms, step.latency_ms) for step in steps]
    return (
        _split(billed_ratio(outcome.actual_cost, decision.cost), costs),
        _split(billed_ratio(outcome.actual_latency_ms, decision.latency_ms), times),
    )


def _split(
    overrun: float | None, parts: Iterable[tuple[StepEstimate, float, float]]
) -> dict[_Job, Bill | None]:
    """Share one bill among agents and skills, as if each overran its estimate alike."""
    if overrun is None:
        return {}
    quoted: dict[_Job, float] = defaultdict(float)
    estimated = quoted.copy()
    for step, quote, estimate in parts:
        quoted[step.agent_id, step.skill] += quote
        estimated[step.agent_id, step.skill] += estimate
    whole = max(sum(estimated.values()), checks.MIN_AMOUNT)
    return {job: bill(overrun * part, quoted[job], part / whole) for job, part in estimated.items()}


def bill(billed: float | None, quoted: float, weight: float = 1.0) -> Bill | None:
    ratio = billed_ratio(billed, quoted)
    return None if ratio is None or weight < LEAST_WEIGHT else Bill(ratio, weight)
