"""The stored form of a run, and the way up from earlier versions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..model import checks
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError
from ..model.fields import Count, Id, Signed
from ..model.stored import ADDED_TO_MODEL_IN_4, Body, Format, Upgrade
from ..model.task import Task
from ..model.value import Value, nested
from .approval import SavedApproval
from .attempt import Attempt
from .obstacles import Obstacle, StoredCode
from .options import Options
from .outbox import SavedOutbox
from .plan import SavedPlan, forecast_of


@dataclass(frozen=True, slots=True)
class SavedRun(Value):
    task: Task
    options: Options
    plan: SavedPlan
    approval: SavedApproval
    outbox: SavedOutbox
    run_id: str = ""  # a run from before version 3 has none, so its keys and messages stay as sent
    status: str = "running"  # for whoever lists saved runs; it follows from the rest
    code: StoredCode | None = None  # likewise, why it is blocked or waiting
    revision: Count = 0  # it rises with every change
    attempts: tuple[Attempt, ...] = ()
    began_ms: Signed | None = None
    now_ms: Signed | None = None
    retried_at: Count = 0
    bids: tuple[Bid, ...] = ()
    roster_digest: str = ""  # as it was last looked at
    has_news: bool = True  # since the last decision
    is_routine: bool = False  # since then, only steps that went as forecast have ended
    obstacle: str | None = None  # found by the last decision
    obstacle_code: StoredCode | None = None
    ends_with_period: bool = False  # the obstacle is a pool whose next period could pay
    obstacle_agents: tuple[Id, ...] = ()
    halt: str | None = None  # an obstacle that stands until `retry`
    cancel_reason: str | None = None
    inbox_cursor: Count = 0  # the number of the last command that it has applied
    request: str | None = None  # a driver's digest of what was asked, which tells a repeat
    saved_by: str = ""  # a driver's id for its copy of the run, so that no two save the same data

    _label = "saved run"

    def _reconcile(self) -> None:
        steps = {step.name: step for step in self.task.requirements}
        checks.known(self.plan.assignments, steps, "the plan", "step")
        for decision in filter(None, (self.plan.current, self.approval.decision)):
            checks.known(decision.steps, steps, "a decision", "step")

    def found_obstacle(self) -> Obstacle | None:
        if self.obstacle is None:
            return None
        code = self.obstacle_code or "no_agent"
        return Obstacle(code, self.obstacle, self.ends_with_period, self.obstacle_agents)


def _to_version_2(body: Body) -> Body:
    """Version 1 kept options, plan, approval and outbox in one flat record."""
    body = dict(body)

    def take(*names: str) -> Body:
        return {name: body.pop(name) for name in names}

    body["options"] = take("stall_after_ms", "accept_score", "max_attempts", "retry_in_place")
    body["outbox"] = take("actions", "updates", "records")
    body["attempts"] = [_attempt(dict(attempt)) for attempt in body["attempts"]]

    plan = SavedPlan(body.pop("owner_id"))
    if decision := checks.optional(nested(RouteDecision))(body.pop("plan"), "plan"):
        done = {a["requirement"] for a in body["attempts"] if a["ending"] == "completed"}
        assignments = {name: a for name, a in decision.assignments.items() if name not in done}
        is_over = len(done) == len(decision.steps)
        forecast = None if is_over else forecast_of(decision)
        plan = SavedPlan(plan.owner_id, decision.mode, assignments, forecast)
    body["plan"] = plan.to_dict()

    held, total, approved, rejected = take("held", "held_total", "approved", "rejected").values()
    stage = {None: "held", True: "approved", False: "rejected"}[approved] if held else "none"
    if held:
        held = held | {"violations": list(map(_violation, held["constraint_violations"]))}
    body["approval"] = {"stage": stage, "decision": held, "total": total, "rejected": rejected}
    return body


def _attempt(attempt: Body) -> Body:
    phase, waiting_for, failure = (attempt.pop(n) for n in ("phase", "waiting_for", "failure"))
    if phase == "live":
        phase = "working" if waiting_for is None else "waiting"
        changes = {"ending": None, "reason": waiting_for, "cost_fraction": attempt["fraction"]}
        took_ms = attempt["heard_ms"] - attempt["started_ms"]
        return attempt | changes | {"phase": phase, "fraction_ms": took_ms, "cost_ms": took_ms}
    if phase == "completed":
        attempt["fraction"] = 1.0
    ending = {"failed": "work"}.get(phase, phase)
    billed = None if attempt["cost"] is None else 1.0
    return attempt | {
        "phase": "ended",
        "ending": ending,
        "reason": failure,
        "cost_fraction": billed,
    }


def _violation(text: str) -> Body:
    """Version 1 had violations only as text, such as `minimum:sql:0.4<0.9`."""
    subject, _, figures = text.rpartition(":")
    limit, _, step = subject.partition(":")
    figure, bound = map(float, figures.replace("<", ">").split(">"))
    return {"limit": limit, "figure": figure, "bound": bound, "step": step or None}


def _to_version_3(body: Body) -> Body:
    """Two endings have gone. Each becomes the one that costs, counts and excludes as it did."""

    def upgraded(attempt: Body) -> Body:
        ending = {"lagging": "lost", "restarted": "dropped"}.get(
            attempt["ending"], attempt["ending"]
        )
        was_turned_down = ending == "work" and str(attempt["reason"]).startswith("scored ")
        has_result = was_turned_down or ending == "completed" or attempt["phase"] == "delivered"
        kept = {name: item for name, item in attempt.items() if name != "lags_after_ms"}
        return kept | {"ending": ending, "has_result": has_result}

    return body | {"attempts": list(map(upgraded, body["attempts"]))}


# How version 3 began each reason for a block, which had no code. Any other is "no_agent".
_CODES_IN_3 = {
    r"the pool cannot pay|nobody has accepted .* waits for the pool$": "pool",
    r"the budget of|no plan meets .*budget": "budget",
    r"the deadline of|no plan meets .*deadline": "deadline",
    r"step .* has reached max_attempts": "attempts",
    r"the step .* was refused by|nobody has accepted .*; last ": "refused",
    r"another try at the step": "not_worth_it",
    r"rejected: ": "rejected",
}


def _to_version_4(body: Body) -> Body:
    """An obstacle gets its code. Version 3 kept no list of the attempts that a journal lacked."""
    ended = [attempt["attempt_id"] for attempt in body["attempts"] if attempt["ending"]]
    body = body | {"outbox": body["outbox"] | {"unsettled": ended}}
    if (reason := body["obstacle"]) is not None:
        codes = (code for said, code in _CODES_IN_3.items() if re.match(said, reason))
        body["obstacle_code"] = code = next(codes, "no_agent")
        body["ends_with_period"] = code == "pool" and reason.endswith(" until its next period")
    waiting_for = "approval" if body["approval"]["stage"] == "held" else "input"
    codes_by_status = {"blocked": body.get("obstacle_code"), "waiting": waiting_for}
    return body | {"code": codes_by_status.get(body.get("status", ""))}


_ADDED_IN_2 = """
    status revision is_routine retried_at halt cancel_reason stop_at_limits judge_cost has_pool
    labels size tags decision_id propensity violations fallbacks output_modes previous
    not_before_ms has_stalled verdicts late_verdict fraction_ms cost_ms reviewed_ms reviewed_pace
    teaches rescue remaining version cost_rate latency_rate tries task_id step spent amount rate
"""
_ADDED_IN_3 = """
    run_id resends has_approval unchanged_ms is_judged taught attempt_id former_success
    delivered is_revision former_score former_cost
"""
_ADDED_IN_4 = """
    is_audit is_trial checkpoint answer is_answered obstacle_code ends_with_period obstacle_agents
    inbox_cursor request unsettled logs_to_journal code saved_by
"""
FORMAT = Format(
    "sprix-sage-router/run",
    {
        2: Upgrade(_ADDED_IN_2.split(), _to_version_2),
        3: Upgrade(_ADDED_IN_3.split(), _to_version_3),
        4: Upgrade((*_ADDED_IN_4.split(), *ADDED_TO_MODEL_IN_4), _to_version_4),
    },
)


# Up to its version 2, a dispatcher saved a run inside a format of its own.
DISPATCH = Format("sprix-sage-router/dispatch", {2: Upgrade()})


def read_saved(data: Any) -> SavedRun:
    """A run's own save, or one that holds a run under "run", with its exchanges beside it."""
    if not (isinstance(data, Mapping) and "run" in data):
        return FORMAT.read(SavedRun, data, "saved run")
    outer = DISPATCH.open(data, "saved run") if "format" in data else data
    run = FORMAT.read(SavedRun, outer["run"], "saved run")
    try:
        checkpoints = _checkpoints_in(outer, run)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"the saved run's exchanges are damaged: {error!r}") from None
    checks.known(
        checkpoints, {each.attempt_id: each for each in run.attempts}, "exchanges", "attempt"
    )
    attempts = [
        replace(a, checkpoint=checkpoints.get(a.attempt_id, a.checkpoint)) for a in run.attempts
    ]
    request = outer.get("request") or run.request or ("" if "exchanges" in outer else None)
    revision = outer.get("revision", run.revision)
    return replace(run, attempts=tuple(attempts), request=request, revision=revision)


def _checkpoints_in(outer: Mapping[str, Any], run: SavedRun) -> dict[str, Any]:
    """In the forms that `sprix_a2a` now gives them."""
    completed = {a.requirement: a.attempt_id for a in run.attempts if a.has_result}
    threads = outer.get("threads", {}).items()
    contexts = {
        completed[step]: {"context_id": t["context_id"]} for step, t in threads if step in completed
    }
    return {each["start"]["attempt_id"]: each for each in outer.get("exchanges", ())} | contexts
