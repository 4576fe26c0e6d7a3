"""What a run's attempts take of its limits. Each is worked out from the attempt's ledger entry."""

import math
from collections import defaultdict
from collections.abc import Iterable

from ..core import Core
from ..limits.budget import Spend
from ..limits.health import SlotClaim
from ..limits.memory import MemoryLimits
from ..limits.periods import day_of
from ..limits.pool import Charges
from ..limits.protocol import Limits, Usage, View
from ..model.agent import Agent
from ..model.decision import StepEstimate
from .attempt import Attempt
from .changes import RunStore, store_of
from .end_reasons import EndReason, Learns
from .ledger import Ledger
from .shared import JournalLimits


class RunUsage:
    """It keeps the limits in step with the ledger, and answers what the pool could pay for."""

    def __init__(
        self, core: Core, ledger: Ledger, charges: Charges | None, store: RunStore | None
    ) -> None:
        self._health, self._ledger, self._charges = core.health, ledger, charges
        is_shared = store_of(charges) is not None
        self._local = MemoryLimits(core.health, None if is_shared else charges)
        self.shared: JournalLimits | None = None
        if store:
            budget = charges.budget if charges and is_shared else None
            self.shared = JournalLimits(self._local, budget, core.recorder is not None)
        self.limits: Limits = self.shared or self._local
        self._begun: dict[str, int] = defaultdict(int)  # attempts, by step
        self._places: dict[str, tuple[str, int]] = {}  # by attempt: its key, and its day
        for attempt in ledger.attempts.values():
            name = attempt.requirement
            self._places[attempt.attempt_id] = self._next_key(name), day_of(attempt.started_ms)
            self._begun[name] += 1
            if not attempt.ending:
                claim = SlotClaim(attempt.agent_id, attempt.estimate.latency_ms, attempt.started_ms)
                self.limits.adopt(self.of(attempt), claim)

    def of(self, attempt: Attempt) -> Usage:
        """Until an attempt ends, its reservation stands for what it has not reported."""
        ledger, (key, day) = self._ledger, self._places[attempt.attempt_id]
        spend, has_ended = ledger.spend_of(attempt), attempt.ending is not None
        # An agent that was turned away, or never reached, has not had its chance to show a cost.
        had_chance = attempt.was_accepted and attempt.ending is not EndReason.CALLER
        return Usage(
            key,
            attempt.attempt_id,
            attempt.agent_id,
            attempt.estimate.latency_ms,
            day,
            reserved=ledger.reserved_for(attempt),
            spend=spend if has_ended else Spend(spend.billed, attempt.repeated),
            has_slot=attempt.is_open,
            has_ended=has_ended,
            is_trial=attempt.is_trial and attempt.cost is None and had_chance,
        )

    def wanted(self, name: str, estimate: StepEstimate, is_trial: bool) -> Usage:
        """What the next attempt at this step would take."""
        about = self._ledger.next_id, estimate.agent_id or "", estimate.latency_ms
        return Usage(self._next_key(name), *about, self._today, estimate.cost, is_trial=is_trial)

    def _next_key(self, name: str) -> str:
        return attempt_key(self._ledger.run_id, self._ledger.task.task_id, name, self._begun[name])

    # Changing it

    def reserve(self, name: str, wanted: Usage, claim: SlotClaim, agent: Agent) -> bool:
        if is_reserved := self.limits.reserve(wanted, claim, agent, self._ledger.now_ms):
            self._places[wanted.attempt_id] = wanted.key, wanted.day
            self._begun[name] += 1
        return is_reserved

    def withdraw(self, attempt: Attempt) -> None:
        self.limits.withdraw(self.of(attempt))
        self._begun[attempt.requirement] -= 1
        del self._places[attempt.attempt_id]

    def settle(self, before: Attempt, after: Attempt, retry_after_ms: float | None) -> None:
        """Charge the pool for a revised entry. If its agent is done with it, say how that went."""
        self.limits.settle(self.of(before), self.of(after))
        if before.is_open and not after.is_open:
            agent_id, now_ms = after.agent_id, self._ledger.now_ms
            if after.rule.backs_off:
                is_down = after.ending is EndReason.UNREACHABLE
                self._health.start_cooldown(agent_id, is_down, retry_after_ms, now_ms)
            elif after.has_result or after.rule.learns is Learns.RESULT:
                self._health.delivered(agent_id, now_ms)

    def tell_time(self, was_ms: float) -> bool:
        """Whether the pool has begun a new period since then, and so has new money."""
        if not self._charges:
            return False
        self._charges.reach(self._today)
        return self._charges.budget.span(self._today) != self._charges.budget.span(day_of(was_ms))

    # Reading it

    @property
    def _today(self) -> int:
        return day_of(self._ledger.now_ms)

    def slots(self) -> Iterable[SlotClaim]:
        return self._local.slots.values()

    def view(self) -> View:
        return self.limits.view(self._today)

    @property
    def funds(self) -> float:
        """The most that the pool could pay for now."""
        budget = self.limits.budget
        return max(budget.most_committed - self.view().balance.spent, 0.0) if budget else math.inf

    def could_pay(self, cost: float) -> bool:
        budget = self.limits.budget
        return not budget or budget.could_pay(self.view().balance, cost)

    def renewal_ms(self, cost: float = 0.0) -> float | None:
        """When the pool's next period begins, if that one could pay for this."""
        budget = self.limits.budget
        renews = budget and budget.renews_for(self._today, cost)
        return budget.span(self._today).ends_ms if budget and renews else None

    def is_overdrawn_by(self, attempt: Attempt) -> bool:
        """Whether the pool could not honour every reservation of this attempt's period."""
        budget, day = self.limits.budget, self.day_of(attempt)
        return bool(budget and budget.is_overdrawn(self.limits.view(day).balance))

    def day_of(self, attempt: Attempt) -> int:
        return self._places[attempt.attempt_id][1]

    def is_out_of_reach(self, wanted: Usage) -> bool:
        """Whether no amount of waiting would make room for this start."""
        budget, view = self.limits.budget, self.view()
        is_tried = wanted.is_trial and view.trials.get(wanted.agent_id) is False
        is_unpaid = budget and not budget.could_pay(view.balance, wanted.reserved)
        return bool(is_tried or is_unpaid or wanted.agent_id in view.disabled)


def attempt_key(run_id: str, task_id: str, step: str, earlier_attempts: int) -> str:
    """Journals of version 3 keep pools' charges under this key, so it must not change."""
    return run_id + ascii([task_id, step, earlier_attempts])
