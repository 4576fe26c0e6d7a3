"""Turning what the caller reports into updates, each credited to the agent that did the work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..model import checks
from ..model.agent import Agent, slowdown
from ..model.decision import RouteDecision, StepEstimate
from ..model.evidence import ExecutionOutcome, Observation
from ..model.value import builder
from ..model.work import Rate, rates_of
from .actuals import LEAST_WEIGHT, Actual, actual_ratio
from .success import logit, step_features
from .update import Example, StoredObservation, Update

# One score for a whole team says less about each member than a score of its own would.
_TEAM_CREDIT = 0.5


class Charge(NamedTuple):
    """One step's forecast in money, or in time."""

    quoted: float
    expected: float
    rate: Rate | None
    steps: float  # the part of a whole step that it covers

    def actual(self, billed: float | None, weight: float = 1.0) -> Actual | None:
        if billed is None or weight < LEAST_WEIGHT:
            return None
        ratio, amount = actual_ratio(billed, self.quoted), actual_ratio(billed, self.steps)
        return builder(Actual)(ratio, min(weight, 1.0), amount, self.rate)


def cost_of(step: StepEstimate) -> Charge:
    return Charge(step.quoted_cost, step.cost, step.cost_rate, step.remaining)


def latency_of(step: StepEstimate) -> Charge:
    return Charge(step.quoted_latency_ms, step.latency_ms, step.latency_rate, step.remaining)


# From observations


def update_from_observations(
    observations: Sequence[Observation], roster: Mapping[str, Agent]
) -> Update:
    for seen in observations:
        checks.known([seen.agent_id], roster, "Observation.agent_id", "agent")
        skills = roster[seen.agent_id].skills
        checks.known([seen.skill], skills, f"Observation of {seen.agent_id!r}", "skill")
    return Update(tuple([stored_observation(seen, roster[seen.agent_id]) for seen in observations]))


def stored_observation(seen: Observation, agent: Agent | None) -> StoredObservation:
    """The stored form of an observation, even of an agent that is in no roster."""
    cost_rate, latency_rate = rates_of(agent, seen.skill) if agent else (None, None)
    cost, latency = seen.quoted_cost, seen.quoted_latency_ms
    if cost is None:
        cost = cost_rate.at(seen.size) if cost_rate else 0.0
    if latency is None:
        latency = latency_rate.at(seen.size) * slowdown(agent) if agent and latency_rate else 0.0
    return StoredObservation(
        seen.agent_id,
        seen.skill,
        agent.skills.get(seen.skill) if agent else None,
        seen.score,
        retry=seen.retry,
        cost=Charge(cost, cost, cost_rate, 1.0).actual(seen.cost),
        latency=Charge(latency, latency, latency_rate, 1.0).actual(seen.latency_ms),
        task_id=seen.task_id,
        spent=seen.cost,
        size=seen.size,
        tags=seen.tags,
        version=agent.version if agent else None,
        words=seen.words,
    )


# From decisions


class StepResult(NamedTuple):
    """How one step of a decision turned out."""

    score: float | None
    weight: float = 1.0
    cost: Actual | None = None
    latency: Actual | None = None
    spent: float | None = None


def observation_of(
    task_id: str, name: str, step: StepEstimate, result: StepResult
) -> StoredObservation:
    return builder(StoredObservation)(
        step.agent_id or "",
        step.skill,
        step.claim,
        result.score,
        max(result.weight, LEAST_WEIGHT),
        step.retry,
        result.cost,
        result.latency,
        step.confidence,
        task_id,
        name,
        result.spent,
        step.size,
        step.tags,
        step.version,
        step.tries,
        words=step.words,
    )


def update_from_outcome(decision: RouteDecision, outcome: ExecutionOutcome) -> Update:
    observations, example = (
        tuple(_observations(decision, outcome)),
        example_of(decision, outcome.success),
    )
    source = decision.task_id, decision.decision_id, decision.propensity, decision.labels
    return Update(observations, outcome.pair_scores, example, *source)


def example_of(decision: RouteDecision, success: float, with_fallbacks: bool = False) -> Example:
    """`success` is that of the plan's first tries or, `with_fallbacks`, of the task in the end."""
    done = [step for step in decision.steps.values() if step.completed]
    steps = [step for step in decision.steps.values() if not step.completed]
    quality, weakest = step_features(
        sum(step.share * logit(step.quality) for step in done),
        [step.share for step in steps],
        [logit(step.quality + step.rescue * with_fallbacks) for step in steps],
    )
    retried = sum(step.share for step in steps if step.retry and not step.tries.scores)
    forecast = decision.success_probability
    if with_fallbacks:
        forecast = decision.diagnostics.get("success_with_fallbacks", forecast)
    retry = retried and min(retried / sum(step.share for step in steps), 1.0)
    # A run's one step says nothing of how steps make up a task. Nor may the model learn from
    # fallbacks that it will itself choose, or it would come to expect little and choose to match.
    teaches = not (with_fallbacks and (decision.fallbacks or len(decision.steps) == 1))
    return Example(decision.agents, quality, weakest, retry, forecast, success, teaches)


def _observations(
    decision: RouteDecision, outcome: ExecutionOutcome
) -> Iterator[StoredObservation]:
    """An observation for each step whose agent is known, from its most specific score."""
    steps = {(name, step.agent_id): step for name, step in decision.steps.items() if step.agent_id}
    work: dict[str, float] = defaultdict(float, dict.fromkeys(decision.agents, 0.0))
    for (_, agent_id), step in steps.items():
        work[agent_id] += step.share
    checks.known(outcome.requirement_scores, decision.steps, "requirement_scores", "step")
    checks.known(outcome.agent_scores, work, "agent_scores", "team member")
    for pair in outcome.pair_scores:
        checks.known(pair, work, "pair_scores", "team member")

    planned = {name: decision.steps[name] for name in sorted(decision.assignments)}
    costs = {name: cost_of(step) for name, step in planned.items()}
    times = {name: latency_of(step) for name, step in planned.items()}
    spent = _shared_out(outcome.actual_cost, decision.cost, planned, costs)
    took = _shared_out(outcome.actual_latency_ms, decision.latency_ms, planned, times)
    cost_actuals, time_actuals = _actuals(spent, planned, costs), _actuals(took, planned, times)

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
        result = StepResult(
            score, weight, cost_actuals.get(name), time_actuals.get(name), spent.get(name)
        )
        yield observation_of(decision.task_id, name, step, result)


def _shared_out(
    actual: float | None,
    forecast: float,
    steps: Mapping[str, StepEstimate],
    charges: Mapping[str, Charge],
) -> dict[str, float]:
    """Each step's part of one total, as if all overran alike or, with no forecast, by its share."""
    if actual is None:
        return {}
    overrun = actual_ratio(actual, forecast)
    if overrun is not None and all(charge.expected or charge.rate for charge in charges.values()):
        return {name: overrun * charge.expected for name, charge in charges.items()}
    whole = sum(step.share for step in steps.values())
    return {name: actual * step.share / whole for name, step in steps.items()}


def _actuals(
    billed: Mapping[str, float], steps: Mapping[str, StepEstimate], charges: Mapping[str, Charge]
) -> dict[str, Actual | None]:
    """One cost for all of an agent's like steps, since one total is no more than one sample."""
    alike: dict[object, list[str]] = defaultdict(list)
    for name in billed:
        step = steps[name]
        alike[step.agent_id, step.skill, step.size, step.tags, step.words].append(name)
    whole, actuals = sum(billed.values()), {}
    for names in alike.values():
        part = sum(billed[name] for name in names)
        joint = _joined(charges[name] for name in names)
        actuals[names[0]] = joint.actual(part, part / whole if whole else 1.0 / len(alike))
    return actuals


def _joined(charges: Iterable[Charge]) -> Charge:
    quoted, expected, rates, steps = zip(*charges)
    return Charge(sum(quoted), sum(expected), rates[0], sum(steps))
