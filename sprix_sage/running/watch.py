"""What a run must notice: news in events, stalls, overruns, limits, and changes to the roster."""

import math
from collections.abc import Collection, Mapping
from itertools import takewhile

from ..model import checks
from ..model.agent import Agent
from ..model.task import skill_of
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
# At a long task's frontier, a step that scores this far under its forecast is more than routine.
_DISAPPOINTMENT = 0.3


def is_news(before: Attempt, after: Attempt, is_money_in_question: bool) -> bool:
    """Whether an event could change the plan. Progress that keeps to its forecast does not."""
    has_changed = (after.phase, after.quality) != (before.phase, before.quality)
    if has_changed and after.phase is not Phase.DELIVERED:
        return True
    if after.verdicts > before.verdicts and (after.quality or 0.0) < after.estimate.quality:
        return True  # the same poor score says more of more work
    has_spent = (after.cost, after.fraction) != (before.cost, before.fraction)
    return has_spent and (is_money_in_question or after.ending is not None)


def is_as_forecast(attempt: Attempt, history: History) -> bool:
    """Whether an attempt that has completed leaves the plan as good as it was."""
    estimate, task = attempt.estimate, history.task
    if attempt.quality is not None and attempt.quality < estimate.quality - _DISAPPOINTMENT:
        return False
    cost, took_ms = attempt.spend(attempt.heard_ms).total, attempt.worked_ms(attempt.heard_ms)
    has_overrun = cost > _OVERRUN * estimate.cost or took_ms > _OVERRUN * estimate.latency_ms
    return not has_overrun or task.budget == task.deadline_ms == math.inf


def stalls_at(attempt: Attempt, options: Options) -> float:
    is_watched = options.stall_after_ms and attempt.phase is Phase.WORKING
    return attempt.heard_ms + (options.stall_after_ms or 0.0) if is_watched else math.inf


def overdue_at(attempt: Attempt) -> float:
    first_ms = _OVERRUN * attempt.estimate.latency_ms
    if attempt.lags_after_ms and attempt.fraction is None:
        first_ms = min(first_ms, attempt.lags_after_ms)
    is_watched = attempt.estimate.latency_ms and attempt.is_timed and attempt.phase is Phase.WORKING
    due_ms = max(first_ms, _OVERRUN * attempt.reviewed_ms)
    return attempt.started_ms + due_ms if is_watched else math.inf


def is_overrunning(attempt: Attempt, now_ms: float) -> bool:
    """Whether it is further past its forecast, or heading further, than the plan knows."""
    return now_ms >= overdue_at(attempt) or _heading_for(attempt) > _OVERRUN * attempt.reviewed_pace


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
    if history.is_over_budget or (spent and history.is_budget_spent and not history.live):
        return f"the budget of {task.budget:g} is spent ({spent:g})"
    if history.now_ms >= history.deadline_at_ms:
        return f"the deadline of {task.deadline_ms:,.0f} ms has passed"
    return None


def exhausted(history: History, options: Options) -> Attempt | None:
    """The last failure of a step that has no attempts left."""
    names = [name for name, used in history.used.items() if used >= options.max_attempts]
    return history.ended_at(min(names))[-1] if names else None


def unreachable(history: History, down_since_ms: Mapping[str, float]) -> str | None:
    """`down_since_ms` has the steps that queue for an agent which other runs cannot reach."""
    causes = {
        name: "other runs cannot reach its agent"
        for name, since_ms in down_since_ms.items()
        if history.now_ms - since_ms >= _UNREACHABLE_MS
    }
    for name in history.unreached - history.live.keys():
        tries = list(takewhile(_found_nobody, history.refusals_at(name)))
        # Until it comes back to an agent, there may be one that it has not tried.
        has_come_back = any(earlier.agent_id == tries[0].agent_id for earlier in tries[1:])
        if has_come_back and tries[0].heard_ms - tries[-1].started_ms >= _UNREACHABLE_MS:
            causes[name] = f"last {tries[0].agent_id!r}: {tries[0].reason!r}"
    if not causes:
        return None
    return f"step {min(causes)!r} has found nobody reachable for a minute; {causes[min(causes)]}"


def _found_nobody(attempt: Attempt) -> bool:
    return attempt.ending is Ending.UNREACHABLE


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
    open_steps = (step for name, step in history.steps.items() if name not in history.completed)
    steps = (step for step in open_steps if skill_of(step) in skills)
    return any(meets(agent, demands_of(step, history.task)) for step in steps for agent in changed)
