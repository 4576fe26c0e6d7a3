"""A run's state machine: how news leads to decisions, and decisions to actions."""

import math
from collections.abc import Collection
from typing import Literal

from ..core import putting_off
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import NoRouteError
from ..model.value import amended, unchecked
from ..router import SAGERouter, core_of
from . import triggers
from .actions import Action
from .admission import Admission
from .approval import Approval, NeedsApproval, Stage, Status
from .attempt import Attempt, Phase
from .end_reasons import EndReason
from .handler import EventHandler, News
from .ledger import Ledger
from .obstacles import Code, Obstacle, obstacle_in
from .outbox import Log, Outbox
from .plan import CurrentPlan
from .planner import Planner, Proposal
from .pool import BudgetPool
from .records import Records
from .saved import SavedRun
from .sharing import Sharing
from .updates import Updates
from .watchdog import Watchdog

RunStatus = Literal["running", "waiting", "blocked", "done", "canceled"]


class Engine:
    """Its callers have checked what they pass. Each of its parts changes only its own state."""

    def __init__(
        self,
        router: SAGERouter,
        saved: SavedRun,
        needs_approval: NeedsApproval | None,
        log: Log | None,
        pool: BudgetPool | None,
    ) -> None:
        self._core, self.options = core_of(router), saved.options
        clock = saved.began_ms, saved.now_ms, saved.retried_at
        self.ledger = ledger = Ledger(
            saved.run_id, saved.task, self.options.judge_cost, saved.attempts, *clock
        )
        self.plan, self.outbox = CurrentPlan(saved.plan), Outbox(saved.outbox, self._core, log)
        self._sharing = Sharing(self._core, ledger, self.outbox, pool)
        self._admission = Admission(self._core, ledger, self._sharing)
        self.planner = Planner(router, self.options, ledger, self.plan, self._admission)
        self.approval = Approval(saved.approval, needs_approval, ledger, self.plan, self.planner)
        self.records = Records(
            ledger, self.outbox, self._sharing.pool.name if self._sharing.pool else None
        )
        self._updates = Updates(ledger, self.plan, self.outbox)
        self._news = News(saved.has_news, saved.is_routine)
        parts = self.plan, self.approval, self._admission, self.outbox, self.records, self._updates
        self.handler = EventHandler(
            self.options, ledger, *parts, self._news, saved.cancel_reason, saved.revision
        )
        self._watchdog = Watchdog(self._core, self.handler, saved.roster_digest)
        self.planner.bids, self._obstacle = saved.bids, saved.found_obstacle()
        self._halt = self._obstacle if saved.halt else None
        self._awaits_records = False  # the unsent starts do, and no error has held them back
        self._has_looked = False  # at other workers' holds, since an `advance` last got to its end
        self._is_forgotten = False
        self._has_new_pool = True  # a restored run's may have another limit

    def saved(self) -> SavedRun:
        ledger = self.ledger
        return unchecked(
            SavedRun,
            run_id=ledger.run_id,
            task=ledger.task,
            options=self.options,
            plan=self.plan.saved(),
            approval=self.approval.saved(),
            outbox=self.outbox.saved(),
            status=self.status,
            revision=self.handler.changes + self.outbox.deliveries,
            attempts=tuple(ledger.attempts.values()),
            began_ms=ledger.began_ms,
            now_ms=ledger.clock_ms,
            retried_at=ledger.retried_at,
            bids=self.planner.bids,
            roster_digest=self._watchdog.roster_digest,
            has_news=self._news.is_fresh or self._admission.is_waiting,  # queues are not saved
            is_routine=self._news.is_routine,
            obstacle=self._obstacle and self._obstacle.reason,
            obstacle_code=self._obstacle and self._obstacle.code,
            ends_with_period=bool(self._obstacle and self._obstacle.ends_with_period),
            halt=self._halt and self._halt.reason,
            cancel_reason=self.handler.cancel_reason,
        )

    # Where it stands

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
        is_busy = self._news.is_fresh or self.approval.decision or self._admission.is_waiting
        return None if is_busy or self.ledger.live or self.handler.is_over else self._obstacle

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
        account = self._admission.account
        if account and self._blocked_by and self._blocked_by.ends_with_period:
            times.append(account.span.ends_ms)
        return min((at for at in times if at is not None and at < math.inf), default=None)

    # Time passing

    def advance(self, now_ms: float) -> tuple[Action, ...]:
        ledger, outbox = self.ledger, self.outbox
        self.handler.changes += not self.handler.is_over or bool(outbox.actions)
        if self._has_new_pool and self.code == "pool":
            self._news.hear()
        self._has_new_pool = False
        self._admission.act()
        if not self.handler.is_over:
            self.handler.tick(now_ms)
            self._look_abroad()
            self._look_around()
            self._look_abroad()  # if that brought news
        if not outbox.deliver():  # so that the decision knows what was just learned
            return ()
        if self._news.is_fresh and not self._awaits_records:
            for attempt_id in outbox.unsent:  # decided before the news, so it may no longer hold
                self.handler.end(ledger.find(attempt_id), EndReason.DROPPED, "never sent")
        self._act()
        self._admission.set_alarm()
        self._awaits_records = not outbox.deliver()
        if self._awaits_records:
            return ()
        for attempt in map(ledger.find, outbox.unsent):
            if attempt.started_ms < ledger.now_ms:
                ledger.restart_clock(attempt, ledger.now_ms - attempt.started_ms)
        actions, outbox.actions, self._has_looked = tuple(outbox.actions), [], False
        return actions

    def _look_abroad(self) -> None:
        if self._has_looked or not self._sharing.has_journal:
            return
        is_deciding = self._news.is_fresh or self.approval.decision is not None
        if self._admission.look(is_deciding, self._watchdog.overruns()):
            self._has_looked = True
            self.outbox.deliver()

    def _act(self) -> None:
        """Decide if there is news, and again whenever another worker is quicker to a start."""
        outbox, admission = self.outbox, self._admission
        has_answers = self._take_answers()
        while not outbox.unsent and (self._news.is_fresh or not has_answers):
            if not self._must_decide():
                return
            with putting_off(outbox.put_off if outbox.defers else None):
                self._decide()
            if not (has_answers := admission.is_waiting and outbox.deliver()):
                return
            self._take_answers()

    def _take_answers(self) -> bool:
        """Start what the journal has granted. After news, that is for the next decision to do."""
        admission = self._admission
        answered = {} if self._news.is_fresh else admission.answered()
        for name, decision in answered.items():
            if not admission.lost_race(name):
                self._start(name, decision)
            elif admission.is_held_up(name):
                self._news.hear()
            self.approval.decided(decision, "applied", admission.is_waiting)
        return bool(answered)

    def defer_slow_writes(self, defers: bool) -> None:
        self.outbox.defers, self._awaits_records = defers, False

    def _must_decide(self) -> bool:
        if self.ledger.is_done or self.handler.cancel_reason is not None:
            return False
        if self._admission.has_news():
            self._news.hear()
        is_answered = self.approval.stage in (Stage.APPROVED, Stage.REJECTED)
        return self._news.is_fresh or (is_answered and not self._admission.is_waiting)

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

    # Deciding

    def _decide(self) -> None:
        status: Status = "declined"
        self._halt = self._halt or self._admission.refused_for_too_long()
        obstacle = self._halt or self._watchdog.hard_limit(for_starts=True) or self._exhausted()
        proposal, waiting = None, list[str]()
        if obstacle is None:
            try:
                proposal, status = self._reviewed()
            except NoRouteError as error:
                obstacle = obstacle_in(error)
        if proposal and status == "declined":
            obstacle = Obstacle("rejected", f"rejected: {proposal.decision.explanation}")
        elif proposal and (futile := self.planner.not_worth_retrying(proposal.decision)):
            why = f"another try at the step {futile[0]!r} would not pay"
            obstacle = Obstacle("not_worth_it", f"{why}. {proposal.decision.explanation}")
            status = "declined"
            self._give_up(self.ledger.ended_at(futile[0])[-1])
        elif proposal and (unpaid := self.planner.beyond_pool(proposal.decision)):
            obstacle, status = self._unpaid(unpaid[0], proposal.decision), "declined"

        if proposal and proposal.decision is not self.plan.current:
            self.records.decision(proposal, status)
        if proposal and status == "applied":
            waiting = self._apply(proposal.decision)
        else:  # it predates the news, which may have been a failure or a revoked permission
            self.plan.current = None
        self._admission.keep_only(waiting)
        if overdue := self._admission.queued_for_too_long():
            self._halt = obstacle = overdue
            self._admission.keep_only(waiting := [])
        self._news.is_fresh, self._obstacle = False, obstacle
        self.approval.decided(proposal.decision if proposal else None, status, bool(waiting))
        if blocked := self._blocked_by:
            self.records.end("blocked", reason=blocked.reason, code=blocked.code)

    def _unpaid(self, name: str, decision: RouteDecision) -> Obstacle:
        account = self._admission.account
        will_renew = account and account.renews_for(decision.steps[name].cost)
        until = " until its next period" if will_renew else ""
        return Obstacle(
            "pool", f"the pool cannot pay for the step {name!r}{until}", bool(will_renew)
        )

    def _reviewed(self) -> tuple[Proposal, Status]:
        approval, planner = self.approval, self.planner
        if approval.decision and not self._news.is_fresh:
            return approval.review(Proposal(approval.decision), has_news=False)
        if self._news.is_routine and not approval.decision and (routine := planner.routine()):
            return routine, "applied"
        return approval.review(planner.propose(), has_news=True)

    def _exhausted(self) -> Obstacle | None:
        last = triggers.exhausted(self.ledger, self.options)
        if last is None:
            return None
        self._give_up(last)
        used = self.ledger.used[last.requirement]
        return Obstacle(
            "attempts",
            f"step {last.requirement!r} has reached max_attempts ({used} used), "
            f"last with {last.agent_id!r}: {last.reason!r}",
        )

    def _give_up(self, last: Attempt) -> None:
        if last.ending is EndReason.WORK:
            self._updates.outcome(0.0)

    def _apply(self, decision: RouteDecision) -> list[str]:
        """Act on the decision, and return the steps that must wait to start."""
        ledger, starts = self.ledger, self.planner.starts_under(decision)
        for attempt in self.planner.displaced_by(decision):
            # A last try moves only if its agent may no longer have it, which is not its fault.
            ending = EndReason.DROPPED if self.planner.is_last_try(attempt) else EndReason.MOVED
            self.handler.end(
                attempt, ending, f"moved to {decision.assignments[attempt.requirement]}"
            )
        if decision is not self.plan.current:
            self.plan.adopt(decision, ledger, self.planner.is_long)
        return [name for name in starts if not self._start(name, decision)]

    def _start(self, name: str, decision: RouteDecision) -> bool:
        if is_admitted := self._admission.admit(name, decision):
            attempt = self.ledger.begin(name, decision)
            self.outbox.actions.append(self.ledger.start_of(attempt))
            self.records.attempt("start", attempt, estimate=attempt.estimate)
        return is_admitted

    # The caller's word

    def take_bids(self, bids: tuple[Bid, ...]) -> None:
        if set(bids) != set(self.planner.bids):
            self.planner.bids = bids
            self.handler.changes += 1
            self._news.hear()

    def hear_of_verdicts(self) -> Collection[str]:
        """Take in those that a journal has had from elsewhere, and name their attempts."""
        ledger, verdicts_on = self.ledger, getattr(self._core.recorder, "verdicts_on", None)
        if verdicts_on is None or self.outbox.defers:  # on an event loop, no call may wait
            return ()
        waiting = [a.attempt_id for a in ledger.completed.values() if a.late_verdict is None]
        found: dict[str, float | None] = verdicts_on(ledger.run_id, waiting)
        for attempt_id, score in found.items():
            former = ledger.score()
            ledger.store(amended(ledger.find(attempt_id), late_verdict=score))
            if (now := ledger.score()) is not None:
                self.plan.outcome(now, former)  # which was taught with the verdict
            self.handler.changes += 1
        return found

    def forget(self, now_ms: float) -> None:
        self._admission.forget()
        was_forgotten, self._is_forgotten = self._is_forgotten, True
        # With a journal, another worker may yet see its attempts to their end.
        if not (was_forgotten or self._core.recorder):
            for attempt in self.ledger.live.values():
                self._updates.given_up(attempt, self.ledger.no_earlier(now_ms))

    def retry(self) -> None:
        self.ledger.retry()
        self.approval.forget_rejections()
        self._halt = None
        self._news.hear()
        self.records.note("retry")
