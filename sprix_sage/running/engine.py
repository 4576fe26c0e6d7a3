"""A run's state machine: how events lead to decisions, and decisions to actions."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Literal
from weakref import ref

from ..core import Core, collecting_decisions
from ..limits.periods import day_of
from ..limits.pool import Charges
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError
from ..model.unchanging import Saves, Unchanging
from ..model.value import Json, unchecked
from ..router import SAGERouter, core_of
from . import triggers
from .actions import Action
from .admission import Admission
from .approval import Approval, NeedsApproval, Stage
from .attempt import Attempt, Phase
from .changes import Question, RunStore, store_appended_to, store_of
from .commands import Command
from .commits import Committer, Refresh, Write
from .decider import Decider
from .end_reasons import EndReason
from .handler import EventHandler, Replan
from .ledger import Ledger
from .obstacles import Code, Obstacle
from .outbox import Log, Outbox
from .plan import CurrentPlan, SavedPlan
from .planner import Planner
from .records import Records
from .saved import FORMAT, SavedRun
from .steering import Steering
from .updates import Updates
from .usage import RunUsage
from .watchdog import Watchdog

RunStatus = Literal["running", "waiting", "blocked", "done", "canceled"]

# A queued run may use a look at the limits that is this share of its wait old, within these
# bounds. That delays its start by little, and spares the journal a read for each run of a queue.
_STALENESS, _FRESH_MS, _STALEST_MS = 0.02, 10.0, 250.0


def _store_for(core: Core, charges: Charges | None, log: Log | None) -> RunStore | None:
    """The one journal that the run commits to: its router's, or else its pool's or its log's."""
    of_router, of_pool = store_of(core.recorder), store_of(charges)
    if charges and of_router and of_pool and of_router.journal_id != of_pool.journal_id:
        raise InputError(
            f"the pool {charges.budget.name!r} is of another journal than the router, "
            "so a slot and its money could not be taken together"
        )
    return of_router or of_pool or store_appended_to(log)


class Engine:
    """Its callers have checked what they pass. Each of its parts changes only its own state."""

    def __init__(
        self,
        router: SAGERouter,
        saved: SavedRun,
        needs_approval: NeedsApproval | None,
        log: Log | None,
        charges: Charges | None,
    ) -> None:
        self._core = core = core_of(router)
        self.options, self.request = saved.options, saved.request
        clock = saved.began_ms, saved.now_ms, saved.retried_at
        self.ledger = ledger = Ledger(
            saved.run_id, saved.task, self.options.judge_cost, saved.attempts, *clock
        )
        store = _store_for(core, charges, log)
        self._usage = usage = RunUsage(core, ledger, charges, store)
        self.committer: Committer | None = None
        if store and usage.shared:
            self.committer = Committer(store, core, ledger, usage.shared, saved.inbox_cursor)
            self.committer.run, self.committer.known_revision = ref(self), saved.revision
            for attempt in map(ledger.find, saved.outbox.unsettled):
                usage.shared.stage(usage.of(attempt), usage.of(attempt))
                self.committer.has_own_changes = True
        self.plan, self.outbox = (
            CurrentPlan(saved.plan),
            Outbox(saved.outbox, core, log, self.committer),
        )
        self._admission = Admission(core, ledger, usage)
        self.planner = Planner(router, self.options, ledger, self.plan, self._admission)
        self.planner.bids = saved.bids
        self.approval = Approval(saved.approval, needs_approval, ledger, self.plan, self.planner)
        self.records = Records(ledger, self.outbox, charges.budget.name if charges else None)
        self._updates = Updates(ledger, self.plan, self.outbox)
        self._replan = Replan(saved.has_news, saved.is_routine)
        parts = self.plan, self.approval, self._admission, self.outbox, self.records, self._updates
        self.handler = EventHandler(
            self.options, ledger, *parts, self._replan, saved.cancel_reason, saved.revision
        )
        self.steering = Steering(self.handler, saved.found_obstacle(), saved.halt is not None)
        self._watchdog = Watchdog(core, self.handler, saved.roster_digest)
        self._decider = Decider(self.handler, self.planner, self.steering, self._watchdog)
        self._saves = Saves(SavedRun, SavedPlan)
        self._awaits_commit = False  # the unsent starts do, and no error has held them back
        self._has_refreshed = False  # since an `advance` last got to its end
        self._has_lost_race = self._is_forgotten = self._is_newly_attended = False
        self.on_command: Callable[[], object] | None = None  # tells a driver
        self._has_new_pool = True  # a restored run's may have another limit

    # Saving

    def saved(self, is_being_committed: bool = False) -> SavedRun:
        ledger, obstacle, committer = self.ledger, self.steering.obstacle, self.committer
        return unchecked(
            SavedRun,
            run_id=ledger.run_id,
            task=ledger.task,
            options=self.options,
            plan=self.plan.saved(),
            approval=self.approval.saved(),
            outbox=self.outbox.saved(is_being_committed),
            status=self.status,
            code=self.code,
            revision=self.revision,
            attempts=tuple(ledger.attempts.values()),
            began_ms=ledger.began_ms,
            now_ms=ledger.clock_ms,
            retried_at=ledger.retried_at,
            bids=self.planner.bids,
            roster_digest=self._watchdog.roster_digest,
            has_news=self._replan.is_needed or self._admission.is_waiting,  # queues are not saved
            is_routine=self._replan.is_routine,
            obstacle=obstacle and obstacle.reason,
            obstacle_code=obstacle and obstacle.code,
            ends_with_period=bool(obstacle and obstacle.ends_with_period),
            obstacle_agents=obstacle.agents if obstacle else (),
            halt=obstacle.reason if obstacle and self.steering.is_halted else None,
            cancel_reason=self.handler.cancel_reason,
            inbox_cursor=committer.inbox_cursor if committer else 0,
            request=self.request,
            saved_by="",
        )

    @property
    def revision(self) -> int:
        return self.handler.changes + self.outbox.deliveries

    def shared_json(self, saved: SavedRun) -> Json:
        """It has the very same objects as the last for all that has not changed."""
        return Unchanging(FORMAT.stamp(self._saves.json_of(saved)))

    # What its committer needs

    @property
    def may_have_another_holder(self) -> bool:
        return self.handler.is_restored and not self.handler.is_over

    def save_for_commit(self) -> Json:
        self.handler.changes += 1  # past any save that the caller has
        save = self.shared_json(self.saved(is_being_committed=True))
        self.handler.changes += bool(self.outbox.actions)  # which the caller's next save would hold
        return save

    def apply_command(self, command: Command) -> None:
        self.handler.changes += 1  # the inbox's cursor is saved, whatever the command does
        self.steering.apply(command)
        if self.on_command:
            self.on_command()

    def undo_starts(self, attempt_ids: Sequence[str]) -> bool:
        ledger = self.ledger
        attempts = [ledger.attempts[attempt_id] for attempt_id in attempt_ids]
        self._has_lost_race, self._has_refreshed = True, False
        self.approval.refused()
        if not set(attempt_ids) <= set(self.outbox.unsent):  # so the ledger has gone on since
            for attempt in (each for each in attempts if each.is_open):
                self.handler.end(attempt, EndReason.DROPPED, "never sent")
            return False
        for attempt in reversed(attempts):
            # The caller's own log has had its start. The journal has not.
            never_sent = attempt.ended(EndReason.DROPPED, "never sent", attempt.started_ms)
            self.records.attempt("cancel", never_sent, to_journal=False, reason="never sent")
            self.outbox.withdraw(attempt.attempt_id)
            self._admission.requeue(attempt)
            ledger.undo_begin(attempt)
        self._refresh_shared_state()
        return True

    # Where it stands

    @property
    def live(self) -> Iterable[Attempt]:
        return self.ledger.live.values()

    @property
    def status(self) -> RunStatus:
        if self.handler.is_over:
            return "done" if self.ledger.is_done else "canceled"
        return "waiting" if self.waiting_reason else "blocked" if self.blocked_reason else "running"

    @property
    def pending(self) -> RouteDecision | None:
        return self.approval.decision if self.approval.stage is Stage.HELD else None

    @property
    def waiting_reason(self) -> str | None:
        if self.pending:
            return f"approval of: {self.pending.explanation}"
        live = self.ledger.live.values()
        has_more_to_do = self._admission.expects_to_start or self.handler.cancel_reason is not None
        if live and not has_more_to_do and all(a.phase is Phase.WAITING for a in live):
            return "; ".join(f"{attempt.attempt_id!r} needs {attempt.reason!r}" for attempt in live)
        return None

    @property
    def code(self) -> Code | None:
        if self.status == "waiting":
            return "approval" if self.pending else "input"
        return self._blocked_by and self._blocked_by.code

    @property
    def blocked_reason(self) -> str | None:
        return self._blocked_by and self._blocked_by.reason

    @property
    def _blocked_by(self) -> Obstacle | None:
        is_busy = self._replan.is_needed or self.approval.decision or self._admission.is_waiting
        return (
            None if is_busy or self.ledger.live or self.handler.is_over else self.steering.obstacle
        )

    @property
    def wake_at_ms(self) -> float | None:
        ledger, times = self.ledger, [self._admission.wake_ms]
        for attempt in ledger.live.values():
            times += triggers.stalls_at(attempt, self.options), self._watchdog.overdue_at(attempt)
        is_at_work = any(a.phase is Phase.WORKING for a in ledger.live.values())
        is_bound = self.options.stop_at_limits and (ledger.live or self.pending)
        if (
            is_at_work or is_bound or self._admission.is_waiting
        ) and ledger.now_ms < ledger.deadline_at_ms:
            times.append(ledger.deadline_at_ms)
        if (blocked := self._blocked_by) and blocked.ends_with_period:
            times.append(self._usage.renewal_ms())
        return min((at for at in times if at is not None and at < math.inf), default=None)

    @property
    def may_have_changed(self) -> bool:
        """By the roster, a command, or what other runs have left in the pool for an overrun."""
        with self._core.lock:
            has_new_roster = self._core.roster.digest() != self._watchdog.roster_digest
        has_commands = self.committer and self.committer.store.has_commands_for(self.committer.name)
        return bool(has_new_roster or has_commands or self._watchdog.overruns())

    # Time passing

    def advance(self, now_ms: float) -> tuple[Action, ...]:
        ledger, outbox, handler = self.ledger, self.outbox, self.handler
        handler.changes += not handler.is_over or bool(outbox.actions)
        if self._has_new_pool and self.code == "pool":
            self._replan.request()
        self._has_new_pool = False
        handler.take_over()
        if not handler.is_over:
            handler.tick(now_ms)
            self._refresh_shared_state()
            self._deliver()
            self._look_around()
            self._refresh_shared_state()  # if that found something to decide
        if not self._deliver():  # so that the decision knows what was just learned
            return ()
        if self._replan.is_needed and not self._awaits_commit:
            for attempt_id in outbox.unsent:  # decided before an event, so it may no longer hold
                handler.end(ledger.find(attempt_id), EndReason.DROPPED, "never sent")
        self._decide_if_needed()
        self._admission.set_alarm()
        self._awaits_commit = not self._deliver()
        if self._awaits_commit:
            return ()
        for attempt in map(ledger.find, outbox.unsent):
            if attempt.started_ms < ledger.now_ms:
                ledger.restart_clock(attempt, ledger.now_ms - attempt.started_ms)
        self._admission.starts_are_final()
        actions, outbox.actions, self._has_refreshed = tuple(outbox.actions), [], False
        return actions

    def _deliver(self) -> bool:
        if self.committer:
            self.committer.take_replies()
        is_delivered = self.outbox.deliver()
        self.raise_if_stale()
        return is_delivered

    def raise_if_stale(self) -> None:
        if self.committer and self.committer.stale:
            raise self.committer.stale

    def _refresh_shared_state(self) -> None:
        """Have the journal read for whatever may turn on other workers, once for each `advance`."""
        committer, admission, usage = self.committer, self._admission, self._usage
        if not committer or self._has_refreshed:
            return
        is_answered = self.approval.stage in (Stage.APPROVED, Stage.REJECTED)
        is_deciding = self._replan.is_needed or is_answered or self._has_lost_race
        overruns, blocked = self._watchdog.overruns(), self._blocked_by
        # The worker watches the inboxes of the runs that are being driven. Any other must ask.
        is_unwatched = self._is_newly_attended or not (
            self.outbox.defers or self.status == "running"
        )
        self._is_newly_attended = False
        has_been_saved = committer.known_revision > 0
        reads_inbox = committer.store.has_commands_for(committer.name) or (
            has_been_saved and (is_deciding or is_unwatched)
        )
        if is_deciding or reads_inbox or overruns or admission.is_waiting or blocked:
            budget = usage.shared.shared_budget if usage.shared else None
            days = {day_of(self.ledger.now_ms), *map(usage.day_of, overruns)}
            spans = tuple(sorted({budget.span(day) for day in days})) if budget else ()
            question = Question(budget and budget.name, spans, admission.waiting_for_slots())
            within_ms = min(max(_STALENESS * admission.waited_ms, _FRESH_MS), _STALEST_MS)
            is_routine = self.outbox.defers and not (is_deciding or reads_inbox or overruns)
            if not (is_routine and committer.see_recent(question, within_ms)):
                # It learns what others have, or a start could reserve an old price.
                learns = bool(is_deciding or reads_inbox or overruns)
                committer.refresh(Refresh(question, learns, reads_inbox))
            self._has_refreshed = True

    def _decide_if_needed(self) -> None:
        """Decide, and again whenever another worker is quicker to a start."""
        while not self.outbox.unsent and self._must_decide():
            self._has_lost_race, committer = False, self.committer
            keeping = committer and collecting_decisions(self._core, committer.entries.append)
            with keeping or nullcontext():
                self._decider.decide()
            if blocked := self._blocked_by:
                self.records.end("blocked", reason=blocked.reason, code=blocked.code)
            if not (committer and self._deliver() and self._has_lost_race):
                break
        self._has_lost_race = False

    def defer_slow_writes(self, defers: bool) -> None:
        self.outbox.defers, self._awaits_commit = defers, False
        self._is_newly_attended = defers

    def next_slow_write(self) -> Write | None:
        write = self.outbox.next_slow_write()
        self.raise_if_stale()
        return write

    def _must_decide(self) -> bool:
        if self.ledger.is_done or self.handler.cancel_reason is not None:
            return False
        if self._admission.needs_decision() or self._has_agent_back():
            self._replan.request()
        is_answered = self.approval.stage in (Stage.APPROVED, Stage.REJECTED)
        return self._replan.is_needed or (is_answered and not self._admission.is_waiting)

    def _has_agent_back(self) -> bool:
        """Whether an agent that blocked the run has been enabled, or has shown a cost."""
        if not ((blocked := self._blocked_by) and blocked.agents):
            return False
        view = self._usage.view()
        excluded = view.trials if blocked.code == "unpriced" else view.disabled
        return any(agent_id not in excluded for agent_id in blocked.agents)

    def _look_around(self) -> None:
        handler = self.handler
        if handler.cancel_reason is not None:
            for attempt in list(self.ledger.live.values()):
                handler.end(attempt, EndReason.DROPPED, handler.cancel_reason)
            return
        was_blocked = self.blocked_reason is not None
        if self._watchdog.notice_roster() and was_blocked:
            self.approval.forget_rejections()  # with nothing else left to try, it asks again
        self._watchdog.notice_attempts()

    # The caller's word

    def take_bids(self, bids: tuple[Bid, ...]) -> None:
        if set(bids) != set(self.planner.bids):
            self.planner.bids = bids
            self.handler.changes += 1
            self._replan.request()

    def read_inbox(self) -> None:
        """Now, unless a driver is attending: on an event loop, no call may wait."""
        if self.committer and not self.outbox.defers:
            self.committer.refresh(Refresh(reads_inbox=True))
            self.outbox.deliver()

    def forget(self, now_ms: float) -> None:
        self._admission.leave_queues()
        self._usage.limits.release()
        if self.committer:
            self.committer.forget()
        was_forgotten, self._is_forgotten = self._is_forgotten, True
        # With a journal, another worker may yet see its attempts to their end.
        if not (was_forgotten or self._core.recorder):
            for attempt in self.ledger.live.values():
                self._updates.given_up(attempt, self.ledger.no_earlier(now_ms))
