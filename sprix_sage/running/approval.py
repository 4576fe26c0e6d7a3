"""Whether a decision may act, must wait for a person, or has been refused by one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from ..model.decision import RouteDecision
from ..model.errors import InputError
from ..model.fields import Names, Total
from ..model.value import Value
from .ledger import Ledger
from .plan import CurrentPlan
from .planner import Planner, Proposal

NeedsApproval = Callable[[RouteDecision], object]
Status = Literal["applied", "held", "unchanged", "declined"]
Move = Literal["hold", "approve", "reject", "act", "reopen", "close"]

# An approval survives this much growth in the task's total cost, which the running attempts'
# reports can cause while a person thinks. More than that is another question.
_COST_LEEWAY = 1.1


class Stage(str, Enum):
    NONE = "none"
    HELD = "held"
    APPROVED = "approved"  # and not yet acted on in full
    ACTED = "acted"  # on, and so used up, unless an agent refuses a start
    REJECTED = "rejected"  # and not yet acted on


# Where each move leads. Any other is a mistake.
_NEXT: dict[tuple[Stage, Move], Stage] = {
    (Stage.NONE, "hold"): Stage.HELD,
    (Stage.NONE, "close"): Stage.NONE,
    (Stage.HELD, "hold"): Stage.HELD,
    (Stage.HELD, "approve"): Stage.APPROVED,
    (Stage.HELD, "reject"): Stage.REJECTED,
    (Stage.HELD, "close"): Stage.NONE,
    (Stage.APPROVED, "hold"): Stage.HELD,
    (Stage.APPROVED, "act"): Stage.ACTED,
    (Stage.APPROVED, "close"): Stage.NONE,
    (Stage.ACTED, "hold"): Stage.HELD,
    (Stage.ACTED, "reopen"): Stage.APPROVED,
    (Stage.ACTED, "close"): Stage.NONE,
    (Stage.REJECTED, "hold"): Stage.HELD,
    (Stage.REJECTED, "close"): Stage.NONE,
}


@dataclass(frozen=True, slots=True)
class SavedApproval(Value):
    stage: Stage = Stage.NONE
    decision: RouteDecision | None = None
    total: Total = 0.0  # what the whole task was to cost under it
    rejected: Mapping[str, Names] = field(default_factory=dict)  # agents, by step

    def _reconcile(self) -> None:
        if (self.stage is Stage.NONE) != (self.decision is None):
            raise InputError(f"the stage {self.stage.value!r} does not fit its decision")


class Approval:
    def __init__(
        self,
        saved: SavedApproval,
        needs_approval: NeedsApproval | None,
        ledger: Ledger,
        plan: CurrentPlan,
        planner: Planner,
    ) -> None:
        self.stage, self._decision, self._total = saved.stage, saved.decision, saved.total
        self._rejected = {name: set(agents) for name, agents in saved.rejected.items()}
        self._needs_approval = needs_approval or _is_infeasible
        self._ledger, self._plan, self._planner = ledger, plan, planner

    def saved(self) -> SavedApproval:
        return SavedApproval(self.stage, self._decision, self._total, self._rejected)

    @property
    def decision(self) -> RouteDecision | None:
        """The decision that is held, or whose answer has yet to be acted on."""
        return None if self.stage is Stage.ACTED else self._decision

    # Its moves

    def decided(self, decision: RouteDecision | None, status: Status, is_queued: bool) -> None:
        if decision and status == "held":
            self._move("hold")
            self._decision, self._total = decision, self._ledger.spend.total + decision.cost
        elif status == "applied" and self.stage is Stage.APPROVED:
            if not is_queued:
                self._move("act")
        elif not (status == "unchanged" and self.stage is Stage.ACTED):
            self.close()

    def refused(self) -> None:
        """A start that its agent turned away has not used up what a person allowed."""
        if self.stage is Stage.ACTED:
            self._move("reopen")

    def answer(self, approved: bool) -> None:
        self._move("approve" if approved else "reject")
        if self.decision and not approved:
            for name in self._moves(self.decision) or self._planner.starts_under(self.decision):
                self._rejected.setdefault(name, set()).add(self.decision.assignments[name])

    def is_held_as(self, assignments: Mapping[str, str], total: float) -> bool:
        """Whether the held decision is still the plan that a person saw, at about its cost."""
        held = self._decision if self.stage is Stage.HELD else None
        is_same_plan = held is not None and held.assignments.items() <= assignments.items()
        return is_same_plan and self._total <= _COST_LEEWAY * total

    def close(self) -> None:
        self._move("close")
        self._decision, self._total = None, 0.0

    def _move(self, move: Move) -> None:
        if (self.stage, move) not in _NEXT:
            raise InputError(f"no decision of task {self._ledger.task.task_id!r} is pending")
        self.stage = _NEXT[self.stage, move]

    def forget_rejections(self, name: str | None = None) -> None:
        """Of one step, or of all."""
        self._rejected = {n: a for n, a in self._rejected.items() if name not in (None, n)}

    # Its judgement

    def review(self, proposed: Proposal, is_replanning: bool) -> tuple[Proposal, Status]:
        """The proposal to go by, which after a rejection may be to stay put, and its fate."""
        proposal, ledger = proposed, self._ledger
        if self._was_rejected(proposed.decision):
            kept = self._planner.stay_put()
            if kept is None or self._was_rejected(kept):
                return proposed, "declined"
            proposal = proposed.instead(kept, "The router's plan was rejected.")
        decision = proposal.decision
        starts = self._planner.starts_under(decision)
        if not starts and not self._plan.is_changed_by(decision):
            return proposed, "unchanged" if proposal is proposed else "declined"
        if self._was_approved(decision):
            return proposal, "applied"
        is_free = ledger.spend.total + decision.cost == 0.0  # which even a budget of 0 allows
        if not (starts and ledger.is_budget_spent and not is_free) and not self._needs_approval(
            decision
        ):
            return proposal, "applied"
        # A person who has just said no is not asked again until something happens.
        is_nagging = self.stage is Stage.REJECTED and not is_replanning
        return (proposed, "declined") if is_nagging else (proposal, "held")

    def _moves(self, decision: RouteDecision) -> list[str]:
        in_force = self._planner.in_force(decision.assignments)
        return [name for name, agent in decision.assignments.items() if agent != in_force.get(name)]

    def _was_approved(self, decision: RouteDecision) -> bool:
        """An approval outlasts events for the same plan, at about its price and in its limits."""
        approved = self.decision
        return (
            self.stage is Stage.APPROVED
            and approved is not None
            and decision.agents[0] == approved.agents[0]
            and decision.assignments.items() <= approved.assignments.items()
            and _limits_broken(decision) <= _limits_broken(approved)
            and self._ledger.spend.total + decision.cost <= _COST_LEEWAY * self._total
        )

    def _was_rejected(self, decision: RouteDecision) -> bool:
        return bool(self._rejected) and any(
            decision.assignments[name] in self._rejected.get(name, ())
            for name in (*self._moves(decision), *self._planner.starts_under(decision))
        )


def _is_infeasible(decision: RouteDecision) -> bool:
    return not decision.feasible


def _limits_broken(decision: RouteDecision) -> set[tuple[str, str | None]]:
    return {(violation.limit, violation.step) for violation in decision.violations}
