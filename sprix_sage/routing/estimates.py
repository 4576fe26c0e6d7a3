"""What each shortlisted agent would make of each open step. The search reads nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from ..learning.beliefs import beta_deviation
from ..learning.learner import Learner
from ..learning.success import OnlineSuccessModel
from ..model import checks
from ..model.agent import Agent, Bid, slowdown
from ..model.decision import StepEstimate
from ..model.fields import Count, Fraction, Id, Total
from ..model.frozen import EMPTY, FrozenMap
from ..model.settings import Settings
from ..model.task import skill_of
from ..model.value import Value, unchecked
from .checkpoint import Checkpoint, Step
from .eligibility import allowed_steps, meets
from .reuse import Trust, WorkSoFar
from .utility import Scales

# An agent that is already at work has paid most of its start-up.
_ACTIVE_FEE = 0.25
# For unjudged work by an agent that is not known: ordinary, acceptable work.
_UNKNOWN_QUALITY = 0.7


class Offer(NamedTuple):
    """One agent on one step, for the work that it would have left. The fee is apart."""

    claim: Fraction
    trust: Fraction
    uncertainty: Fraction
    confidence: Fraction | None
    quality: Fraction
    quoted_cost: Total
    cost: Total
    quoted_latency_ms: Total
    latency_ms: Total


@dataclass(frozen=True, slots=True)
class Candidate(Value):
    """An agent's offers by step, its fee for joining the team, and its synergy with others."""

    offers: Mapping[str, Offer]
    quoted_fee: Total
    fee: Total
    synergy: Mapping[str, Annotated[float, checks.number(-1.0, 1.0, "a number from -1 to 1")]]


@dataclass(frozen=True, slots=True)
class Estimates(Value):
    """All that a decision takes from the roster, the bids and what has been learned.

    The owner is among the `candidates` if it may keep the task, even with no step to offer.
    """

    owner_id: Id | None
    candidates: Mapping[str, Candidate]
    completed: Mapping[str, StepEstimate]
    cost_scale: Annotated[float, checks.divisor]
    latency_scale: Annotated[float, checks.divisor]
    success_model: OnlineSuccessModel
    results_seen: Count  # on the open skills; it varies the draw when a task is routed again


def estimate(
    shortlist: Iterable[str],
    checkpoint: Checkpoint,
    scales: Scales,
    roster: Mapping[str, Agent],
    learner: Learner,
    settings: Settings,
) -> Estimates:
    allowed = {agent_id: allowed_steps(roster[agent_id], checkpoint) for agent_id in shortlist}
    allowed = {agent_id: steps for agent_id, steps in allowed.items() if steps}
    owner = roster.get(checkpoint.owner or "")
    if owner and owner.agent_id not in allowed and meets(owner, checkpoint.demands):
        allowed[owner.agent_id] = allowed_steps(owner, checkpoint)

    usual = _usual_quality(roster, learner)
    begun = {
        s.name: WorkSoFar(s, usual) for s in checkpoint.steps if s.attempts or s.progress.fraction
    }
    candidates = {}
    for agent_id in sorted(allowed):
        agent, own_bids = roster[agent_id], checkpoint.bids.get(agent_id, EMPTY)
        # A bid for one step is its whole price, so no fee is taken out of it or added to it.
        bids_by_step = own_bids and any(step.name in own_bids for step in allowed[agent_id])
        fee = 0.0 if bids_by_step else settings.cost_activation_fraction
        offers, quote, ratio = _offers(agent, allowed[agent_id], own_bids, begun, learner, fee)
        if agent_id in checkpoint.active:
            fee *= _ACTIVE_FEE
        candidates[agent_id] = unchecked(
            Candidate,
            offers=offers,
            quoted_fee=fee * quote,
            fee=fee * quote * ratio,
            synergy=learner.synergies(agent_id, allowed),
        )
    return unchecked(
        Estimates,
        owner_id=checkpoint.owner,
        candidates=FrozenMap(candidates),
        completed=_completed(checkpoint, roster, usual),
        cost_scale=scales.cost,
        latency_scale=scales.latency,
        success_model=learner.success_model,
        results_seen=learner.results_seen(checkpoint.by_skill),
    )


def _offers(
    agent: Agent,
    steps: list[Step],
    bids: Mapping[str | None, Bid],
    begun: Mapping[str, WorkSoFar],
    learner: Learner,
    fee: float,
) -> tuple[Mapping[str, Offer], float, float]:
    """The agent's offers, the quote that its fee is a part of, and its usual ratio of cost."""
    agent_id, slow, whole = agent.agent_id, slowdown(agent), bids.get(None)
    whole_cost = whole.quoted_cost if whole else agent.cost
    whole_latency = whole.promised_latency_ms if whole else agent.latency_ms
    beliefs, cost_ratios, latency_ratios, fidelity = learner.outlook(
        agent, [s.skill for s in steps]
    )

    offers, quoted, expected = {}, 0.0, 0.0
    for step, (trust, strength), cost_ratio, latency_ratio in zip(
        steps, beliefs, cost_ratios, latency_ratios
    ):
        bid = bids.get(step.name)
        if bid:
            cost, latency = bid.quoted_cost, bid.promised_latency_ms
        else:
            cost, latency, bid = whole_cost * step.share, whole_latency * step.share, whole
        quoted, expected = quoted + cost, expected + cost * cost_ratio

        quality = trust + fidelity * (bid.confidence - trust) if bid else trust
        reused = 0.0
        if step.name in begun:
            quality, reused = begun[step.name].continued_by(agent_id, quality)
        cost *= (1.0 - reused) * (1.0 - fee)
        latency *= (1.0 - reused) * slow
        offers[step.name] = Offer(
            agent.skills[step.skill],
            trust,
            beta_deviation(trust, strength),
            bid.confidence if bid else None,
            quality,
            cost,
            cost * cost_ratio,
            latency,
            latency * latency_ratio,
        )
    ratio = expected / quoted if quoted else learner.standing(agent).cost_ratio
    return FrozenMap(offers), whole_cost, ratio


def _usual_quality(roster: Mapping[str, Agent], learner: Learner) -> Trust:
    """Trust in those behind earlier work, read once for each agent however many steps it did."""
    known: dict[str, dict[str, tuple[float, float]]] = {}

    def usual(agent_id: str | None, skill: str) -> float:
        agent = roster.get(agent_id or "")
        if agent is None or skill not in agent.skills:
            return _UNKNOWN_QUALITY
        if agent.agent_id not in known:
            beliefs = learner.outlook(agent, agent.skills).beliefs
            known[agent.agent_id] = dict(zip(agent.skills, beliefs))
        return known[agent.agent_id][skill][0]

    return usual


def _completed(
    checkpoint: Checkpoint, roster: Mapping[str, Agent], usual: Trust
) -> Mapping[str, StepEstimate]:
    state, completed = checkpoint.state, {}
    for name in sorted(state.completed_requirements):
        requirement = checkpoint.requirements[name]
        skill, score = skill_of(requirement), state.scores.get(name)
        trust = usual(checkpoint.worker(name), skill)
        producer = roster.get(checkpoint.worker(name) or "")
        completed[name] = unchecked(
            StepEstimate,
            agent_id=state.active_assignments.get(name),
            skill=skill,
            share=requirement.weight / checkpoint.total_weight,
            completed=True,
            retry=bool(state.past_attempts.get(name)),
            score=score,
            claim=producer.skills.get(skill, trust) if producer else trust,
            trust=trust,
            confidence=None,
            quality=trust if score is None else score,
            quoted_cost=0.0,
            cost=0.0,
            quoted_latency_ms=0.0,
            latency_ms=0.0,
        )
    return FrozenMap(completed)
