"""The limits that one process keeps: its router's slots and trials, and a `BudgetPool`."""

from collections.abc import Collection
from contextlib import nullcontext

from ..model.agent import Agent
from .budget import Balance
from .health import AgentHealth, SlotClaim
from .pool import Charges, Holder
from .protocol import Usage, View, admits


class MemoryLimits:
    """It implements `Limits`. What the run holds is referred to only from here."""

    def __init__(self, health: AgentHealth, charges: Charges | None) -> None:
        self._health, self._charges = health, charges
        self.budget = charges.budget if charges else None
        self.slots: dict[str, SlotClaim] = {}  # by key
        self._holders: dict[str, Holder | None] = {}

    def view(self, day: int) -> View:
        balance = self._charges.balance(day) if self._charges else Balance()
        return View(balance, self._health.trials())

    def reserve(self, usage: Usage, claim: SlotClaim, agent: Agent, now_ms: float) -> bool:
        with self._charges.lock if self._charges else nullcontext():
            if not admits(self.budget, self.view(usage.day), usage):
                self.leave_queue(claim)
                return False
            claim.is_trial = usage.is_trial
            if not self._health.take(claim, agent, now_ms):
                return False
            claim.key, self.slots[usage.key] = usage.key, claim
            if self._charges:
                self._charges.drop(usage.key)  # another copy of the run may have begun it too
                self._holders[usage.key] = self._charges.settle(usage, usage)
            return True

    def leave_queue(self, claim: SlotClaim) -> None:
        """A claim that could not use its turn holds up nobody."""
        self._health.release(claim)

    def settle(self, before: Usage, after: Usage) -> None:
        if self._charges and (holder := self._charges.settle(before, after)):
            self._holders[after.key] = holder
        else:
            self._holders.pop(after.key, None)
        if not after.has_slot and (claim := self.slots.pop(after.key, None)):
            self._health.release(claim)
        if before.is_trial and not after.is_trial:
            self._health.allow_trials([after.agent_id])

    def release(self) -> None:
        self.slots.clear()
        self._holders.clear()

    def adopt(self, usage: Usage, claim: SlotClaim) -> None:
        if usage.has_slot:
            claim.key, claim.is_trial = usage.key, usage.is_trial
            self.slots[usage.key] = self._health.adopt(claim)
        self.settle(usage, usage)

    def withdraw(self, usage: Usage) -> None:
        self.settle(usage, usage._replace(has_slot=False, has_ended=True, is_trial=False))

    def allow_trials(self, agent_ids: Collection[str]) -> None:
        self._health.allow_trials(agent_ids)
