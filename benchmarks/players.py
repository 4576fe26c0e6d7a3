"""Policies that meet one whole task after another, and may learn from each."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from sprix_sage import Agent, SAGERouter

from .baselines import Rating, claim
from .worlds.evaluator import Checkpoint, Result, carry_out, feedback
from .worlds.jobs import skill_of
from .worlds.plans import Plan

Player = Callable[[Checkpoint], tuple[Plan, Result]]


def fixed(policy: Callable[[Checkpoint], Plan]) -> Player:
    """A player that never learns."""

    def play(start: Checkpoint) -> tuple[Plan, Result]:
        plan = policy(start)
        return plan, carry_out(start, plan)

    return play


def averaging(policy: Callable[[Checkpoint, Rating], Plan]) -> Player:
    """The plainest learner: it rates an agent by the mean of its claim and all its scores."""
    scores: defaultdict[tuple[str, str], list[float]] = defaultdict(list)

    def rating(agent: Agent, skill: str) -> float:
        return fmean([claim(agent, skill), *scores[agent.agent_id, skill]])

    def play(start: Checkpoint) -> tuple[Plan, Result]:
        plan = policy(start, rating)
        result = carry_out(start, plan)
        for step, score in feedback(start.job, result).requirement_scores.items():
            scores[plan[step], skill_of(start.job.steps[step])].append(score)
        return plan, result

    return play


def routing(router: SAGERouter, *, learns: bool = True) -> Player:
    """The router, told after each task what a real caller could tell it."""

    def play(start: Checkpoint) -> tuple[Plan, Result]:
        decision = router.route(start.job.task)
        result = carry_out(start, decision.assignments)
        if learns:
            router.record_outcome(decision, feedback(start.job, result))
        return decision.assignments, result

    return play
