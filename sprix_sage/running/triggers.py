"""What a run must notice: events that matter, stalls, overruns, limits and roster changes."""

import math
from collections.abc import Collection

from ..limits.budget import ROUNDING
from ..model import checks
from ..model.agent import Agent
from ..model.task import skill_of
from ..model.value import amended
from ..routing.checkpoint import demands_of
from ..routing.eligibility import meets, missing_permissions
from .attempt import LEAST_DONE, Attempt, Phase
from .ledger import Ledger
from .obstacles import Obstacle
from .options import Options

# An attempt is looked at again each time that it is this much further past its forecast.
_OVERRUN = 1.25
# Any wait is given up after an hour, or after this many times its forecast if that is longer.
TIMEOUT_MS, _TIMEOUT_IN_FORECASTS = 3_600_000.0, 20.0
# Work whose time nobody can forecast may be long, so it gets a day.
_TIMEOUT_UNFORESEEN_MS = 24 * TIMEOUT_MS
# Costs up to this many times the forecast are ordinary, and not worth losing paid work over.
_RUNAWAY = 2.0
# At a long task's frontier, a step that scores this far under its forecast is more than routine.
_DISAPPOINTMENT = 0.3


def is_news(before: Attempt, after: Attempt, ledger: Ledger, is_held: bool) -> bool:
    """Whether an event could change the plan. Progress that keeps to its forecast does not."""
    has_changed = (after.phase, after.quality) != (before.phase, before.quality)
    if has_changed and after.phase is not Phase.DELIVERED:
        return True
    if after.verdicts > before.verdicts and (after.quality or 0.0) < after.estimate.quality:
        return True  # the same poor score says more of more work
    added = ledger.spend_of(after).total - ledger.spend_of(before).total
    if not added and after.fraction == before.fraction:
        return False
    return (
        is_held or bool(after.ending) or ledger.spend.total + added > ledger.task.budget * ROUNDING
    )


def is_as_forecast(attempt: Attempt, ledger: Ledger) -> bool:
    """Whether an attempt that has completed leaves the plan as good as it was."""
    estimate, task = attempt.estimate, ledger.task
    if attempt.quality is not None and attempt.quality < estimate.quality - _DISAPPOINTMENT:
        return False
    cost, took_ms = attempt.spend(attempt.heard_ms).total, attempt.worked_ms(attempt.heard_ms)
    has_overrun = cost > _OVERRUN * estimate.cost or took_ms > _OVERRUN * estimate.latency_ms
    return not has_overrun or task.budget == task.deadline_ms == math.inf


def timeout_ms(forecast_ms: float) -> float:
    return max(TIMEOUT_MS, _TIMEOUT_IN_FORECASTS * forecast_ms)


def stalls_at(attempt: Attempt, options: Options) -> float:
    """A heartbeat resets `stall_after_ms`. Only new progress resets the longer timeout."""
    if attempt.phase is not Phase.WORKING:
        return math.inf
    forecast_ms, silence_ms = attempt.estimate.latency_ms, options.stall_after_ms
    longest_ms = timeout_ms(forecast_ms) if forecast_ms else _TIMEOUT_UNFORESEEN_MS
    left_ms = max(longest_ms, silence_ms or 0.0) - attempt.unchanged_ms
    return attempt.heard_ms + min(left_ms, silence_ms or math.inf)


def overdue_at(attempt: Attempt, is_time_priced: bool, has_deadline: bool) -> float:
    """When to weigh the attempt again: at its cut-off, or else once it is well past its forecast.

    Where time has no price and no limit, a delay with no cut-off is no reason to do so.
    """
    if not (attempt.is_timed and attempt.phase is Phase.WORKING):
        return math.inf
    forecast_ms, cutoff_ms = attempt.estimate.latency_ms, attempt.estimate.cutoff_ms
    due_ms, again_ms = math.inf, _OVERRUN * attempt.reviewed_ms
    if cutoff_ms is not None:
        is_past = attempt.started_ms + attempt.reviewed_ms >= attempt.started_ms + cutoff_ms
        due_ms = again_ms if is_past else cutoff_ms
    if forecast_ms and (has_deadline or (is_time_priced and cutoff_ms is None)):
        due_ms = min(due_ms, max(_OVERRUN * forecast_ms, again_ms))
    return attempt.started_ms + due_ms


def is_off_pace(attempt: Attempt) -> bool:
    """Whether it is heading further past its forecast than the plan knows."""
    return _heading_for(attempt) > _OVERRUN * attempt.reviewed_pace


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


def is_past_its_reservation(attempt: Attempt, options: Options) -> bool:
    """Whether it has billed so much that it must stop if its budget or its pool has no room."""
    allowed = attempt.estimate.cost * (ROUNDING if options.stop_at_limits else _RUNAWAY * ROUNDING)
    return (attempt.cost or 0.0) > allowed


def hard_limit(ledger: Ledger, for_starts: bool) -> Obstacle | None:
    """The limit that is reached. An estimate stops starts, and only a real cost stops work."""
    task, spend = ledger.task, ledger.spend
    if spend.billed > task.budget * ROUNDING or (
        for_starts and spend.total and ledger.is_budget_spent
    ):
        return Obstacle("budget", budget_spent(ledger))
    if ledger.now_ms >= ledger.deadline_at_ms:
        return Obstacle("deadline", f"the deadline of {task.deadline_ms:,.0f} ms has passed")
    return None


def budget_spent(ledger: Ledger) -> str:
    return f"the budget of {ledger.task.budget:g} is spent ({ledger.spend.total:g})"


def exhausted(ledger: Ledger, options: Options) -> Attempt | None:
    """The last failure of a step that has no attempts left."""
    names = [name for name, used in ledger.used.items() if used >= options.max_attempts]
    return ledger.ended_at(min(names))[-1] if names else None


def has_lost_permission(attempt: Attempt, agent: Agent | None, ledger: Ledger) -> bool:
    """An agent that has been removed holds no permission."""
    demands = demands_of(ledger.steps[attempt.requirement], ledger.task)
    return bool(missing_permissions(agent or Agent(attempt.agent_id, {}), demands))


def could_matter(changed: Collection[Agent], ledger: Ledger, owner_id: str | None) -> bool:
    """Whether any of these agents owns the task, is at work on it, or may take an open step."""
    involved = {owner_id, *(attempt.agent_id for attempt in ledger.live.values())}
    if any(agent.agent_id in involved for agent in changed):
        return True
    skills = {skill for agent in changed for skill in agent.skills}
    open_steps = (step for name, step in ledger.steps.items() if name not in ledger.completed)
    steps = (step for step in open_steps if skill_of(step) in skills)
    return any(meets(agent, demands_of(step, ledger.task)) for step in steps for agent in changed)
