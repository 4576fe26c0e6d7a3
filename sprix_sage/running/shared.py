"""The limits that workers share, as one run deals with them.

A run does no I/O. So it plans by what it last read, and each reservation and settlement waits here
for the run's next commit. That commit checks the limits again, in SQL, and has the last word.
"""

from collections.abc import Collection

from ..limits.budget import Balance, Budget
from ..limits.health import SlotClaim
from ..limits.memory import MemoryLimits
from ..limits.pool import Holder
from ..limits.protocol import Usage, View, admits
from ..model.agent import Agent
from .changes import SharedState


class JournalLimits:
    """It implements `Limits`. A start must pass this process's own limits first."""

    def __init__(self, local: MemoryLimits, budget: Budget | None, shares_slots: bool) -> None:
        self._local, self._shares_slots = local, shares_slots
        self.shared_budget, self.budget = budget, budget or local.budget
        self.holder = Holder()
        self.seen = SharedState()
        # For the next commit.
        self.settled: dict[str, tuple[Usage, Usage]] = {}  # before and after, by attempt id
        self.reserved: dict[str, int | None] = {}  # by key, with the agent's `max_concurrent`
        self.allowed_trials: set[str] = set()

    def see(self, state: SharedState) -> None:
        self.seen = state._replace(balances={**self.seen.balances, **state.balances})

    def view(self, day: int) -> View:
        trials = dict(self.seen.trials)
        budget, spent, reserved = self.shared_budget, 0.0, 0.0
        for before, after in self.settled.values():  # which the journal does not know of yet
            is_new = after.key in self.reserved
            if is_new and after.is_trial:
                trials[after.agent_id] = True
            if budget and budget.span(after.day) == budget.span(day):
                spent += after.spend.total - before.spend.total
                reserved += after.reserved - (0.0 if is_new else before.reserved)
        if budget:
            seen = self.seen.balances.get(budget.span(day), Balance())
            balance = Balance(seen.spent + spent, seen.estimated, seen.reserved + reserved)
        else:
            balance = self._local.view(day).balance
        return View(balance, trials, self.seen.disabled)

    def reserve(self, usage: Usage, claim: SlotClaim, agent: Agent, now_ms: float) -> bool:
        if not admits(self.budget, self.view(usage.day), usage):
            self._local.leave_queue(claim)
            return False
        if not self._local.reserve(_for_this_process(usage), claim, agent, now_ms):
            return False
        self.reserved[usage.key] = agent.max_concurrent if self._shares_slots else None
        self.settled[usage.attempt_id] = usage, usage
        return True

    def settle(self, before: Usage, after: Usage) -> None:
        self._local.settle(_for_this_process(before), _for_this_process(after))
        if after.has_ended:  # if it was never committed, it no longer needs the room
            self.reserved.pop(after.key, None)
        if before.has_slot and after.is_trial and not after.has_slot:
            # The last look at the journal may have come while it was live.
            self.seen = self.seen._replace(trials={**self.seen.trials, after.agent_id: False})
        if after.has_ended or after != before:
            self.stage(before, after)

    def stage(self, before: Usage, after: Usage) -> None:
        """Have the next commit write this attempt's row."""
        committed, _ = self.settled.get(after.attempt_id, (before, after))
        self.settled[after.attempt_id] = committed, after

    def release(self) -> None:
        self._local.release()
        self.holder = Holder()

    def adopt(self, usage: Usage, claim: SlotClaim) -> None:
        """The journal hears of it only once the run acts, as it may be restored just to be read."""
        self._local.adopt(_for_this_process(usage), claim)

    def withdraw(self, usage: Usage) -> None:
        self._local.withdraw(_for_this_process(usage))
        self.reserved.pop(usage.key, None)
        self.settled.pop(usage.attempt_id, None)

    def allow_trials(self, agent_ids: Collection[str]) -> None:
        self.allowed_trials.update(agent_ids)


def _for_this_process(usage: Usage) -> Usage:
    """Trials are the journal's alone to count."""
    return usage._replace(is_trial=False) if usage.is_trial else usage
