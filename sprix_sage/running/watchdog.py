"""What comes with no event: stalls, overruns, limits that are reached, and changes of roster."""

import math

from ..core import Core
from ..model.value import amended
from . import triggers
from .attempt import Attempt
from .end_reasons import EndReason
from .handler import EventHandler
from .obstacles import Obstacle


class Watchdog:
    """What it stops is no choice of the run's, so it waits for no decision and no approval."""

    def __init__(self, core: Core, handler: EventHandler, roster_digest: str) -> None:
        self._core, self._handler, self._ledger = core, handler, handler.ledger
        self.roster_digest = roster_digest  # as it was last looked at

    def notice_roster(self) -> bool:
        """Stop work that has lost a permission, and say whether any change could matter."""
        ledger, roster = self._ledger, self._core.roster
        with self._core.lock:
            digest, earlier = roster.digest(), self.roster_digest
            if digest == earlier:
                return False
            changed, self.roster_digest = roster.changed_since(earlier), digest
            agents = {a.agent_id: roster.agents.get(a.agent_id) for a in ledger.live.values()}
        owner_id = self._handler.plan.owner_id or self._core.incumbent_id
        if changed is not None and not triggers.could_matter(changed, ledger, owner_id):
            return False
        self._handler.replan.request()
        for attempt in self._open():
            if triggers.has_lost_permission(attempt, agents[attempt.agent_id], ledger):
                self._handler.end(attempt, EndReason.DROPPED, "permission revoked")
        return True

    def notice_attempts(self) -> None:
        handler, ledger = self._handler, self._ledger
        limit = self.hard_limit(for_starts=False)
        unsent = set(handler.outbox.unsent)
        for attempt in self._open():
            if reason := limit.reason if limit else self._overrun_by(attempt):
                handler.end(attempt, EndReason.STOPPED, reason)
            elif attempt.attempt_id in unsent:
                continue
            elif triggers.stalls_at(attempt, handler.options) <= ledger.now_ms:
                handler.end(amended(attempt, has_stalled=True), EndReason.LOST, "stalled")
            elif self.overdue_at(attempt) <= ledger.now_ms or triggers.is_off_pace(attempt):
                ledger.store(triggers.reviewed(attempt, ledger.now_ms))
                handler.replan.request()

    def overdue_at(self, attempt: Attempt) -> float:
        is_time_priced = self._core.settings.weights.latency > 0.0
        has_deadline = self._ledger.task.deadline_ms < math.inf
        return triggers.overdue_at(attempt, is_time_priced, has_deadline)

    def hard_limit(self, for_starts: bool) -> Obstacle | None:
        is_hard = self._handler.options.stop_at_limits
        return triggers.hard_limit(self._ledger, for_starts) if is_hard else None

    def _overrun_by(self, attempt: Attempt) -> str | None:
        """A limit stops work only for that work's own overrun."""
        if not triggers.is_past_its_reservation(attempt, self._handler.options):
            return None
        if self._ledger.is_overdrawn:
            return triggers.budget_spent(self._ledger)
        is_spent = self._handler.admission.usage.is_overdrawn_by(attempt)
        return "the pool is spent" if is_spent else None

    def overruns(self) -> list[Attempt]:
        return [
            a for a in self._open() if triggers.is_past_its_reservation(a, self._handler.options)
        ]

    def _open(self) -> list[Attempt]:
        return [attempt for attempt in self._ledger.live.values() if attempt.is_open]
