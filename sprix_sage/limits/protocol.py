"""What a run may ask of its limits, wherever they are kept.

An attempt passes these points. On a journal each is one transaction, which also holds the run's
log records, its evidence and its save, so a crash leaves all of a point or none of it.

    Point    What happens                         What a crash right after it leaves
    -------  -----------------------------------  ------------------------------------------------
    reserve  The attempt takes a slot, and its    A saved attempt with no remote id. The next
             forecast is set aside in the pool.   worker sends it, and allows for a second charge.
    start    The agent has the request, and its   A saved attempt with its remote id. The next
             remote id is saved.                  worker asks the agent how it is going.
    settle   Reported costs replace the           The pool, the run and the router all have that
             reservation. A result frees the      cost, or that result. A result that awaits its
             slot, and the end frees the rest.    verdict is judged by the next worker.
    release  Nobody will settle the attempt. Its  The pool has an estimate. If the run is ever
             slot is freed, and its reservation   restored, the actual cost replaces it.
             counts as spent.

A dead worker cannot release anything, so its attempts count as released once its lease runs out.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from ..model.agent import Agent
from ..model.frozen import EMPTY
from .budget import NO_SPEND, Balance, Budget, Spend
from .health import SlotClaim


class Usage(NamedTuple):
    """What one attempt takes of the limits, as it stands."""

    key: str  # names it among the attempts of all runs
    attempt_id: str
    agent_id: str
    expected_ms: float
    day: int  # on which it began, which decides the period that it is charged to
    reserved: float  # what it has yet to report of its forecast
    spend: Spend = NO_SPEND
    has_slot: bool = True
    has_ended: bool = False
    is_trial: bool = False  # it is an unpriced agent's one attempt, and has shown no cost yet

    def revised(self, later: "Usage") -> "Usage":
        """A copy of a run may be behind, so a cost never falls and an end is never undone."""
        billed, behind = self.spend.billed, self.spend.billed - later.spend.billed
        if not (self.has_ended or later.has_ended):
            spend = Spend(max(billed, later.spend.billed), later.spend.estimated)
            reserved = max(later.reserved - max(behind, 0.0), 0.0)
            return later._replace(day=self.day, spend=spend, reserved=reserved)
        is_surer = not self.has_ended or (later.has_ended and later.spend <= self.spend)
        spend = later.spend if behind < 0 or (behind == 0 and is_surer) else self.spend
        return later._replace(day=self.day, spend=spend, reserved=0.0, has_ended=True)


class View(NamedTuple):
    """The limits as a run last saw them. Slots and cooldowns are in `AgentHealth`."""

    balance: Balance = Balance()
    trials: Mapping[str, bool] = EMPTY  # the agents that have had theirs, and whether it is live
    disabled: Collection[str] = ()


class Limits(Protocol):
    """One run's way to its limits."""

    budget: Budget | None

    def view(self, day: int) -> View:
        """How things stand, with the pool's balance in the period of that day."""

    def reserve(self, usage: Usage, claim: SlotClaim, agent: Agent, now_ms: float) -> bool:
        """Take the slot and the money, or neither. A claim that lacks only a slot is queued."""

    def settle(self, before: Usage, after: Usage) -> None:
        """Revise an attempt. If nothing is known of it, `before` is taken to have been charged."""

    def release(self) -> None:
        """This copy of the run will settle nothing more."""

    def adopt(self, usage: Usage, claim: SlotClaim) -> None:
        """Take up an attempt of a restored run, whether or not there is room for it."""

    def withdraw(self, usage: Usage) -> None:
        """Undo a reservation whose attempt never began."""

    def allow_trials(self, agent_ids: Collection[str]) -> None:
        """Give these unpriced agents one more attempt."""


def admits(budget: Budget | None, view: View, usage: Usage) -> bool:
    """Whether the limits, slots aside, have room for this start."""
    if usage.agent_id in view.disabled or (usage.is_trial and usage.agent_id in view.trials):
        return False
    return budget is None or budget.has_room(view.balance, usage.reserved)
