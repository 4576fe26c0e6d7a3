"""Simple policies to compare the router with. They read what is declared, never the truth."""

from collections.abc import Callable, Iterable
from itertools import combinations
from random import Random

from sprix_sage import Agent

from .worlds.evaluator import COST_PRICE, Checkpoint
from .worlds.jobs import Job, skill_of
from .worlds.plans import MAX_PEERS, Plan
from .worlds.workers import declared

Rating = Callable[[Agent, str], float]  # how good an agent is thought to be at a skill


def claim(agent: Agent, skill: str) -> float:
    return agent.skills[skill]


def stay_put(checkpoint: Checkpoint) -> Plan:
    owner = _owner(checkpoint).agent_id
    return {step: checkpoint.held.get(step, owner) for step in checkpoint.open_steps}


def best_solo(checkpoint: Checkpoint, rating: Rating = claim) -> Plan:
    """Every open step goes to the agent with the best rating for its price."""
    return _best_alone(checkpoint, declared(checkpoint.job.roster), rating)


def hand_off(checkpoint: Checkpoint) -> Plan:
    """Every open step goes to the peer with the best claims for its price."""
    return _best_alone(checkpoint, _peers(checkpoint), claim)


def random_team(checkpoint: Checkpoint, rng: Random) -> Plan:
    team = [_owner(checkpoint), *rng.sample(_peers(checkpoint), MAX_PEERS)]
    return {step: rng.choice(team).agent_id for step in checkpoint.open_steps}


def greedy_team(checkpoint: Checkpoint) -> Plan:
    """Each step, largest first, goes to the highest claim that the team has room for."""
    job = checkpoint.job
    team = [_owner(checkpoint)]
    plan = {}
    for step in sorted(checkpoint.open_steps, key=job.shares.__getitem__, reverse=True):
        skill = skill_of(job.steps[step])
        candidates = declared(job.roster) if len(team) <= MAX_PEERS else team
        best = max(candidates, key=lambda agent: claim(agent, skill))
        if best not in team:
            team.append(best)
        plan[step] = best.agent_id
    return plan


def static_coalition(checkpoint: Checkpoint, rating: Rating = claim) -> Plan:
    """The best team for its price over the whole task, as if nothing had begun."""
    job = checkpoint.job
    merits = {
        step: {agent.agent_id: _merit(job, step, agent, rating) for agent in declared(job.roster)}
        for step in job.steps
    }
    teams = [
        [agent.agent_id for agent in (_owner(checkpoint), *peers)]
        for peers in combinations(_peers(checkpoint), MAX_PEERS)
    ]
    best = max(teams, key=lambda team: sum(max(row[a] for a in team) for row in merits.values()))
    return {step: max(best, key=merits[step].__getitem__) for step in checkpoint.open_steps}


def _owner(checkpoint: Checkpoint) -> Agent:
    assert checkpoint.owner is not None
    return checkpoint.job.roster[checkpoint.owner].agent


def _peers(checkpoint: Checkpoint) -> list[Agent]:
    agents = declared(checkpoint.job.roster)
    return [agent for agent in agents if agent.agent_id != checkpoint.owner]


def _merit(job: Job, step: str, agent: Agent, rating: Rating) -> float:
    """Baselines are told the customer's true price on cost, which the router is not."""
    price = COST_PRICE * job.roster[agent.agent_id].quoted_cost / job.task.budget
    return job.shares[step] * (rating(agent, skill_of(job.steps[step])) - price)


def _best_alone(checkpoint: Checkpoint, agents: Iterable[Agent], rating: Rating) -> Plan:
    job, steps = checkpoint.job, checkpoint.open_steps
    best = max(agents, key=lambda agent: sum(_merit(job, step, agent, rating) for step in steps))
    return dict.fromkeys(steps, best.agent_id)
