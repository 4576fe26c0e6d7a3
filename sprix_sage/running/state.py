"""A run as the router sees it: a task, or the frontier of a long one, and its state."""

from collections.abc import Collection

from ..model import checks
from ..model.frozen import FrozenMap
from ..model.state import Draft, ExecutionState, Mode, Omitted, StepProgress
from ..model.task import Task
from ..model.value import amended, builder
from .attempt import LEAST_DONE, Attempt, Phase
from .end_reasons import EndReason
from .ledger import Ledger
from .plan import CurrentPlan

# What is left out is never quite everything, however light the steps that are not.
_MOST_OMITTED = 1.0 - 1e-9


def state_of(
    ledger: Ledger, plan: CurrentPlan, retries: int, names: Collection[str], **more: object
) -> ExecutionState:
    """The state of these steps, with the money and time of the whole task, and `more` fields."""
    done = {name: ledger.completed[name] for name in names if name in ledger.completed}
    live = {name: ledger.live[name] for name in names if name in ledger.live}
    scores: dict[str, dict[str, float | None]] = {}
    costs: dict[str, dict[str, float]] = {}
    for name in names:
        for attempt in ledger.ended_at(name):
            if attempt.ending is EndReason.WORK:
                scores.setdefault(name, {})[attempt.agent_id] = attempt.quality
                if attempt.cost is not None and attempt.fraction == attempt.cost_fraction == 1.0:
                    costs.setdefault(name, {})[attempt.agent_id] = attempt.cost
            elif _was_cut_off(attempt):  # which says as much of the step as a failure does
                scores.setdefault(name, {})[attempt.agent_id] = attempt.quality
    used = {name: ledger.used[name] for name in names if retries and name in ledger.used}
    assigned = {name: plan.assignments[name] for name in names if name in plan.assignments}
    drafts = {n: d for n in names if n not in done and n not in live if (d := _draft(ledger, n))}
    return builder(ExecutionState)(
        active_agents=tuple(sorted({*ledger.workers, *[a.agent_id for a in ledger.live.values()]})),
        active_mode=plan.mode or Mode.SELF,
        completed_requirements=frozenset(done),
        active_assignments=FrozenMap(assigned | {n: a.agent_id for n, a in (done | live).items()}),
        failure_count=ledger.failure_count,
        owner_id=plan.owner_id,
        inflight=FrozenMap({name: progress_of(a, ledger.now_ms) for name, a in live.items()}),
        scores=FrozenMap({name: a.quality for name, a in done.items() if a.quality is not None}),
        past_attempts=FrozenMap({name: FrozenMap(each) for name, each in scores.items()}),
        past_bills=FrozenMap({name: FrozenMap(each) for name, each in costs.items()}),
        drafts=FrozenMap(drafts),
        spent=min(ledger.spend.total, checks.MAX_AMOUNT),
        elapsed_ms=ledger.elapsed_ms,
        retries_left=retries,
        retries_by_step=FrozenMap({name: max(retries - count, 0) for name, count in used.items()}),
        **more,
    )


def _was_cut_off(attempt: Attempt) -> bool:
    cutoff_ms = attempt.estimate.cutoff_ms
    is_late = cutoff_ms is not None and attempt.heard_ms >= attempt.started_ms + cutoff_ms
    return is_late and attempt.rule.is_cut_short


def _draft(ledger: Ledger, name: str) -> Draft | None:
    """The output that the next attempt will be handed, unless the work has since been found bad."""
    for attempt in reversed(ledger.ended_at(name)):
        if attempt.ending is EndReason.WORK:
            break
        if attempt.output is not None:
            done = min(attempt.fraction or 0.0, 1.0 - LEAST_DONE)  # starting up is still to do
            return Draft(attempt.agent_id, done, attempt.quality) if done else None
    return None


def progress_of(attempt: Attempt, now_ms: float) -> StepProgress:
    elapsed_ms = min(attempt.worked_ms(now_ms), checks.MAX_AMOUNT)
    if attempt.fraction is not None and elapsed_ms <= attempt.estimate.latency_ms:
        elapsed_ms = min(attempt.fraction_ms, elapsed_ms)  # it may just be sparing with reports
    spent = attempt.cost
    if spent and attempt.cost_fraction is not None:  # its pace is that at the time of the report
        spent *= max((attempt.fraction or 0.0) / max(attempt.cost_fraction, LEAST_DONE), 1.0)
        spent = min(spent, checks.MAX_AMOUNT)
    is_timed = attempt.is_timed and attempt.phase is Phase.WORKING
    return StepProgress(
        attempt.fraction, attempt.quality, spent=spent, elapsed_ms=elapsed_ms if is_timed else None
    )


def part_of(ledger: Ledger, plan: CurrentPlan, names: Collection[str]) -> tuple[Task, Omitted]:
    """A task of just these open steps, and what the rest will need."""
    within = set(names)
    steps = [
        amended(step, depends_on=tuple([need for need in step.depends_on if need in within]))
        for step in map(ledger.steps.__getitem__, names)
    ]
    share = 1.0 - sum(step.weight for step in steps) / ledger.total_weight
    reserve = (min(each, checks.MAX_AMOUNT) for each in plan.reserve_beyond(names))
    omitted = Omitted(min(max(share, 0.0), _MOST_OMITTED), *reserve)
    return amended(ledger.task, requirements=tuple(steps)), omitted
