"""Setting each outcome beside the decision that earned it.

A task's score goes only to the plans that held to its end. Any other is shown with what broke it.
"""

from dataclasses import dataclass

from ..journal.replay import same_plan
from ..learning.update import Example
from ..model.decision import RouteDecision
from .decisions import Details


@dataclass(eq=False)
class ShownPlan:
    decision: RouteDecision
    details: Details  # as the timeline shows them
    made_ms: float
    spent: float | None  # by then
    after: str = ""  # the last attempt that fell through before it, in words

    def is_of(self, decision: RouteDecision) -> bool:
        """The first release's decisions have no id."""
        if decision.decision_id is None:
            return same_plan(self.decision, decision)
        return self.decision.decision_id == decision.decision_id


class Outcomes:
    def __init__(self) -> None:
        self._proposed: list[ShownPlan] = []
        self._adopted: dict[str | None, ShownPlan] = {}  # by decision id; with none, the latest
        self._holding: list[ShownPlan] = []
        self._held: list[ShownPlan] = []  # when the run was done
        self._last_loss = ""
        self._started_by: dict[str, ShownPlan | None] = {}  # by attempt id

    @property
    def decisive(self) -> ShownPlan | None:
        """The earliest plan that held to the end, or else the last that was adopted."""
        return next(iter(self._holding or self._held), self._adopted.get(None))

    def proposed(self, plan: ShownPlan) -> ShownPlan:
        self._proposed.append(plan)
        return plan

    def recorded(self, decision_id: str | None, seen: Example) -> None:
        """Outside a run. In shadow mode, the plan that was acted on is none of the router's."""
        for plan in reversed(self._proposed):
            decision = plan.decision
            if decision.decision_id == decision_id and decision.agents == seen.team:
                plan.details["outcome"] = f"score {seen.success:.0%}"
                return

    def adopted(self, plan: ShownPlan) -> None:
        """In a run, from now on."""
        steps, plan.after = plan.decision.assignments, self._last_loss
        for held in self._holding:
            if any(steps.get(step, to) != to for step, to in held.decision.assignments.items()):
                held.details["outcome"] = f"replaced after {plan.made_ms - held.made_ms:,.0f} ms"
        self._holding = [held for held in self._holding if "outcome" not in held.details] + [plan]
        self._adopted[plan.decision.decision_id] = self._adopted[None] = plan

    def started(self, attempt_id: str, decision_id: str | None) -> None:
        self._started_by[attempt_id] = self._adopted.get(decision_id)

    def fell_through(self, attempt_id: str, step: str, agent_id: str, how: str) -> None:
        self._last_loss = f"{step} by {agent_id} {how}"
        counting_on = [p for p in self._holding if p.decision.assignments.get(step) == agent_id]
        for plan in filter(None, [self._started_by[attempt_id], *counting_on]):
            plan.details["outcome"] = self._last_loss
        self._holding = [held for held in self._holding if "outcome" not in held.details]

    def done(self, score: float | None, spent: float, now_ms: float) -> None:
        for plan in self._holding:
            figures = ["not judged" if score is None else f"score {score:.0%}"]
            if plan.spent is not None:
                figures.append(f"cost {spent - plan.spent:.3g}")
            plan.details["outcome"] = ", ".join([*figures, f"{now_ms - plan.made_ms:,.0f} ms"])
        self._held, self._holding = self._holding, []
