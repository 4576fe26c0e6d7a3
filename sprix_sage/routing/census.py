"""Who was searched, who was passed over, and who was not allowed and why."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from ..model.agent import Agent
from ..model.frozen import FrozenMap
from .checkpoint import Checkpoint
from .eligibility import listed_steps, meets, reasons
from .estimates import Estimates
from .index import Order
from .roster import Roster

# Accounting for every agent of a roster up to this size adds about a millisecond.
_FULL_CENSUS = 500
# In a larger one, the reader of a trace will still ask after the best few claims to each skill.
_CLAIMS_EXAMINED = 3

Reasons = Mapping[str, tuple[str, ...]]


class Census(NamedTuple):
    """The fields of a trace that account for every agent."""

    eligible_agents: tuple[str, ...]
    prefiltered_agents: tuple[str, ...]
    excluded_agents: Reasons
    barred_steps: Mapping[str, Reasons]


def take_census(
    roster: Mapping[str, Agent], checkpoint: Checkpoint, estimates: Estimates, team: tuple[str, ...]
) -> Census:
    eligible, prefiltered, excluded, barred = [], [], {}, {}
    for agent_id in sorted(roster):
        agent, candidate = roster[agent_id], estimates.candidates.get(agent_id)
        listed = listed_steps(agent, checkpoint)
        # An owner with no step to offer is excluded, unless it stays on to lead the team.
        if candidate and (candidate.offers or agent_id in team):
            eligible.append(agent_id)
            if closed := [step for step in listed if step.name not in candidate.offers]:
                barred[agent_id] = FrozenMap(
                    {s.name: reasons(agent, checkpoint, [s]) for s in closed}
                )
        elif any(meets(agent, step.demands) for step in listed):
            prefiltered.append(agent_id)
        else:
            excluded[agent_id] = reasons(agent, checkpoint, listed)
    return Census(tuple(eligible), tuple(prefiltered), FrozenMap(excluded), FrozenMap(barred))


def worth_examining(
    roster: Roster, checkpoint: Checkpoint, estimates: Estimates
) -> dict[str, Agent]:
    """The agents that a census must cover, if it is not to take longer than the decision."""
    if len(roster.agents) <= _FULL_CENSUS:
        return roster.agents.copy()
    involved = {checkpoint.owner, *estimates.candidates, *checkpoint.active, *checkpoint.holders}
    involved.update(checkpoint.state.failed_agents, *checkpoint.state.barred_agents.values())
    for step, *_ in checkpoint.by_skill.values():
        best = roster.index.ranked(step.demands._replace(permissions=frozenset()), Order.CLAIM)
        involved.update(listing.agent_id for listing in islice(best, _CLAIMS_EXAMINED))
    return {name: roster.agents[name] for name in filter(None, involved) if name in roster.agents}
