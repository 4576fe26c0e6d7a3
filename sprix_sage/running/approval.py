"""Whether a decision may act, must wait for a person, or has been refused by one."""

from collections.abc import Callable
from typing import Literal

from ..model.decision import RouteDecision
from ..router import SAGERouter
from .ledger import Ledger
from .planning import assignments_in_force, stay_put

NeedsApproval = Callable[[RouteDecision], object]
Status = Literal["applied", "held", "unchanged", "declined"]

# An approval survives this much growth in the task's total cost, which the running attempts'
# reports can cause while a person thinks. More than that is another question.
_COST_LEEWAY = 1.1


class Approval:
    def __init__(
        self, ledger: Ledger, router: SAGERouter, needs_approval: NeedsApproval | None
    ) -> None:
        self._ledger, self._router = ledger, router
        self._needs_approval = needs_approval or _is_infeasible

    def hold(self, decision: RouteDecision | None) -> None:
        ledger = self._ledger
        ledger.held, ledger.approved = decision, None
        ledger.held_total = ledger.spent + decision.cost if decision else 0.0

    def answer(self, approved: bool) -> None:
        ledger = self._ledger
        ledger.approved = approved
        if ledger.held and not approved:
            rejected = dict(ledger.rejected)
            for name in self._moves(ledger.held) or ledger.ready_under(ledger.held):
                rejected[name] = rejected.get(name, frozenset()) | {ledger.held.assignments[name]}
            ledger.rejected = rejected

    def review(self, decision: RouteDecision) -> tuple[RouteDecision, Status]:
        """The decision to go by, which after a rejection may be to stay put, and its fate."""
        ledger, proposed = self._ledger, decision
        if self._was_rejected(decision):
            fallback = stay_put(self._router, ledger)
            if fallback is None or self._was_rejected(fallback):
                return proposed, "declined"
            decision = fallback
        starts = ledger.ready_under(decision)
        if not starts and not ledger.changed_by(decision):
            return (proposed, "unchanged" if decision is proposed else "declined")
        if self._was_approved(decision):
            return decision, "applied"
        is_free = ledger.spent + decision.cost == 0.0  # which even a budget of 0 allows
        budget_is_spent = ledger.spent >= ledger.task.budget and not is_free
        if not (starts and budget_is_spent) and not self._needs_approval(decision):
            return decision, "applied"
        # A person who has just said no is not asked again until something happens.
        is_nagging = ledger.approved is False and not ledger.has_news
        return (proposed, "declined") if is_nagging else (decision, "held")

    def _moves(self, decision: RouteDecision) -> list[str]:
        in_force = assignments_in_force(self._router, self._ledger)
        return [name for name, agent in decision.assignments.items() if agent != in_force.get(name)]

    def _was_approved(self, decision: RouteDecision) -> bool:
        """An approval holds after news for the same plan, at about its price and in its limits."""
        ledger, approved = self._ledger, self._ledger.held
        return (
            bool(ledger.approved)
            and approved is not None
            and decision.agents[0] == approved.agents[0]
            and decision.assignments.items() <= approved.assignments.items()
            and _limits_broken(decision) <= _limits_broken(approved)
            and ledger.spent + decision.cost <= _COST_LEEWAY * ledger.held_total
        )

    def _was_rejected(self, decision: RouteDecision) -> bool:
        rejected = self._ledger.rejected
        return bool(rejected) and any(
            decision.assignments[name] in rejected.get(name, ())
            for name in (*self._moves(decision), *self._ledger.ready_under(decision))
        )


def _is_infeasible(decision: RouteDecision) -> bool:
    return not decision.feasible


def _limits_broken(decision: RouteDecision) -> set[str]:
    return {violation.rpartition(":")[0] for violation in decision.constraint_violations}
