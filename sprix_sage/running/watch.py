"""What a run must notice unprompted: stalls, overruns, limits, and changes to the roster."""

import math
from collections.abc import Collection, Iterable, Mapping

from ..model import checks
from ..model.agent import Agent
from ..model.value import amended
from ..routing.checkpoint import demands_of
from ..routing.eligibility import meets, missing_permissions
from .attempt import LEAST_DONE, Attempt, Phase
from .endings import Ending
from .history import History
from .options import Options

# An attempt is looked at again each time that it is this much further past its forecast.
_OVERRUN = 1.25
# A step that has found nobody reachable for this long needs a person.
_UNREACHABLE_MS = 60_000.0


def stalls_at(attempt: Attempt, options: Options) -> float:
    is_watched = options.stall_after_ms and attempt.phase is Phase.WORKING
    return attempt.heard_ms + (options.stall_after_ms or 0.0) if is_watched else math.inf


def overdue_at(attempt: Attempt) -> float:
    known_ms = max(attempt.estimate.latency_ms, attempt.reviewed_ms)
    is_watched = attempt.estimate.latency_ms and attempt.is_timed and attempt.phase is Phase.WORKING
    return attempt.started_ms + _OVERRUN * known_ms if is_watched else math.inf


def is_overrunning(attempt: Attempt, now_ms: float) -> bool:
    """Whether it is further past its forecast, or heading further, than the plan knows."""
    return now_ms >= overdue_at(attempt) or _heading_for(attempt) > _OVERRUN * attempt.reviewed_pace


def has_overrun(attempt: Attempt) -> bool:
    """Whether an attempt that has ended took much more money or time than was forecast."""
    estimate, took_ms = attempt.estimate, attempt.worked_ms(attempt.heard_ms)
    cost = attempt.spend(attempt.heard_ms).total
    return cost > _OVERRUN * estimate.cost or took_ms > _OVERRUN * estimate.latency_ms


def reviewed(attempt: Attempt, now_ms: float) -> Attempt:
    pace = min(max(_heading_for(attempt), attempt.reviewed_pace), checks.MAX_AMOUNT)
    # Never so soon that rounding could leave the next look at this very moment.
    worked_ms = max(attempt.worked_ms(now_ms), math.ulp(now_ms) / (_OVERRUN - 1.0))
    return amended(attempt, reviewed_ms=worked_ms, reviewed_pace=pace)


def _heading_for(attempt: Attempt) -> float:
    """Its total at this pace, as a multiple of its forecast, in money or else in time."""
    estimate, multiples = attempt.estimate, [0.0]
    if attempt.cost and estimate.cost:
        multiples.append(attempt.cost / estimate.cost / _done(attempt.cost_fraction))
    if attempt.fraction and estimate.latency_ms and attempt.is_timed:
        multiples.append(attempt.fraction_ms / estimate.latency_ms / _done(attempt.fraction))
    return max(multiples)


def _done(fraction: float | None) -> float:
    return min(fraction + LEAST_DONE, 1.0) if fraction else 1.0


def hard_limit(history: History) -> str | None:
    """The limit that has been passed, or that leaves nothing for the work that has yet to start."""
    task, spent = history.task, history.spend.total
    if spent > task.budget or (0.0 < spent == task.budget and not history.live):
        return f"the budget of {task.budget:g} is spent ({spent:g})"
    if history.now_ms >= history.deadline_at_ms:
        return f"the deadline of {task.deadline_ms:,.0f} ms has passed"
    return None


def exhausted(history: History, options: Options) -> Attempt | None:
    """The last failure of a step that has no attempts left."""
    for name, used in sorted(history.used.items()):
        if used >= options.max_attempts:
            return history.ended_at(name)[-1]
    return None


def unreachable(history: History, names: Iterable[str], waits: Mapping[str, float]) -> str | None:
    """`waits` says since when steps have queued for an agent that other runs cannot reach."""
    for name in names:
        since_ms, cause = waits.get(name, math.inf), "other runs cannot reach its agent"
        for attempt in reversed(history.refusals_at(name)):
            is_down = attempt.ending is Ending.UNREACHABLE
            since_ms = min(since_ms, attempt.started_ms) if is_down else math.inf
            cause = f"last {attempt.agent_id!r}: {attempt.reason!r}"
        if name not in history.live and history.now_ms - since_ms >= _UNREACHABLE_MS:
            return f"step {name!r} has found nobody reachable for a minute; {cause}"
    return None


def has_lost_permission(attempt: Attempt, agent: Agent | None, history: History) -> bool:
    """An agent that has been removed holds no permission."""
    demands = demands_of(history.steps[attempt.requirement], history.task)
    return bool(missing_permissions(agent or Agent(attempt.agent_id, {}), demands))


def could_matter(changed: Collection[Agent], history: History, owner_id: str | None) -> bool:
    """Whether any of these agents owns the task, is at work on it, or may take an open step."""
    involved = {owner_id, *(attempt.agent_id for attempt in history.live.values())}
    if any(agent.agent_id in involved for agent in changed):
        return True
    skills = {skill for agent in changed for skill in agent.skills}
    steps = (
        s for n, s in history.steps.items() if s.skill in skills and n not in history.completed
    )
    return any(meets(agent, demands_of(step, history.task)) for step in steps for agent in changed)
