"""A run's state machine: how news leads to decisions, and decisions to actions."""

import math
from collections.abc import Sequence
from typing import Literal

from ..core import putting_off
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import NoRouteError
from ..model.task import Requirement
from ..model.value import amended, unchecked
from ..router import SAGERouter, core_of
from . import watch
from .actions import Action, Cancel
from .admission import Admission
from .approval import Approval, NeedsApproval, Stage, Status
from .attempt import Attempt, Phase
from .endings import RULES, Ending
from .events import Completed, Event, Failed, Progress
from .history import History
from .lagging import lag_of, lags_after_ms
from .lessons import Lessons
from .outbox import Log, Outbox
from .plan import Plan
from .planner import Planner, Proposal
from .pool import Account, BudgetPool
from .records import Records
from .saved import SavedRun
from .state import retries_of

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
        self.history = history = History(
            saved.task, self.options.judge_cost, saved.attempts, *clock
        )
        self.plan, self.outbox = Plan(saved.plan), Outbox(saved.outbox, self._core, log)
        self._admission = Admission(self._core, history, Account(pool) if pool else None)
        self.planner = Planner(router, self.options, history, self.plan, self._admission)
        self.approval = Approval(saved.approval, needs_approval, history, self.plan, self.planner)
        self.records = Records(history, self.outbox)
        self._lessons = Lessons(self._core, history, self.plan, self.outbox)
        self.planner.bids, self._roster_digest = saved.bids, saved.roster_digest
        self._has_news, self._obstacle, self._halt = saved.has_news, saved.obstacle, saved.halt
        self.cancel_reason, self.changes = saved.cancel_reason, saved.revision
        self._is_routine = saved.is_routine
        self._awaits_records = False  # the unsent starts do, and no error has held them back

    def saved(self) -> SavedRun:
        history = self.history
        return unchecked(
            SavedRun,
            task=history.task,
            options=self.options,
            plan=self.plan.saved(),
            approval=self.approval.saved(),
            outbox=self.outbox.saved(),
            status=self.status,
            revision=self.changes + self.outbox.deliveries,
            attempts=tuple(history.attempts.values()),
            began_ms=history.began_ms,
            now_ms=history.clock_ms,
            retried_at=history.retried_at,
            bids=self.planner.bids,
            roster_digest=self._roster_digest,
            has_news=self._has_news or self._admission.is_waiting,  # queues are not saved
            is_routine=self._is_routine,
            obstacle=self._obstacle,
            halt=self._halt,
            cancel_reason=self.cancel_reason,
        )

    # Where it stands

    @property
    def is_over(self) -> bool:
        return self.history.is_done or (self.cancel_reason is not None and not self.history.live)

    @property
    def status(self) -> RunStatus:
        if self.is_over:
            return "done" if self.history.is_done else "canceled"
        return "waiting" if self.waiting_reason else "blocked" if self.blocked_reason else "running"

    @property
    def pending(self) -> RouteDecision | None:
        return self.approval.decision if self.approval.stage is Stage.HELD else None

    @property
    def waiting_reason(self) -> str | None:
        if self.pending:
            return f"approval of: {self.pending.explanation}"
        live = self.history.live.values()
        has_more_to_do = self._admission.expects_to_start or self.cancel_reason is not None
        if live and not has_more_to_do and all(a.phase is Phase.WAITING for a in live):
            return "; ".join(f"{attempt.attempt_id!r} needs {attempt.reason!r}" for attempt in live)
        return None

    @property
    def blocked_reason(self) -> str | None:
        is_busy = self._has_news or self.approval.decision or self._admission.is_waiting
        return None if is_busy or self.history.live or self.is_over else self._obstacle

    @property
    def wake_at_ms(self) -> float | None:
        history, times = self.history, [self._admission.wake_ms]
        for attempt in history.live.values():
            times += watch.stalls_at(attempt, self.options), watch.overdue_at(attempt)
        is_at_work = any(a.phase is Phase.WORKING for a in history.live.values())
        is_bound = self.options.stop_at_limits and (history.live or self.pending)
        if (
            is_at_work or is_bound or self._admission.is_waiting
        ) and history.now_ms < history.deadline_at_ms:
            times.append(history.deadline_at_ms)
        return min((at for at in times if at is not None and at < math.inf), default=None)

    # Time passing

    def advance(self, now_ms: float) -> tuple[Action, ...]:
        history, outbox = self.history, self.outbox
        self.changes += not self.is_over or bool(outbox.actions)
        if not self.is_over:
            self.tick(now_ms)
            self._look_around()
        if not outbox.deliver():  # so that the decision knows what was just learned
            return ()
        if self._has_news and not self._awaits_records:
            for attempt_id in outbox.unsent:  # decided before the news, so it may no longer hold
                self.end(history.find(attempt_id), Ending.DROPPED, "never sent")
        if not outbox.unsent and self._must_decide():
            with putting_off(outbox.put_off if outbox.defers else None):
                self._decide()
        self._admission.set_alarm()
        self._awaits_records = not outbox.deliver()
        if self._awaits_records:
            return ()
        for attempt in map(history.find, outbox.unsent):
            history.restart_clock(attempt, history.now_ms - attempt.started_ms)
        actions, outbox.actions = tuple(outbox.actions), []
        return actions

    def defer_slow_writes(self, defers: bool) -> None:
        self.outbox.defers, self._awaits_records = defers, False

    def tick(self, now_ms: float) -> None:
        history = self.history
        was_in_time = history.now_ms < history.deadline_at_ms
        history.tick(now_ms)
        if was_in_time and history.now_ms >= history.deadline_at_ms:
            self._hear_news()

    def _hear_news(self, is_routine: bool = False) -> None:
        self._is_routine = is_routine and (self._is_routine or not self._has_news)
        self._has_news = True

    def _must_decide(self) -> bool:
        if self.history.is_done or self.cancel_reason is not None:
            return False
        if self._admission.has_news():
            self._hear_news()
        is_answered = self.approval.stage in (Stage.APPROVED, Stage.REJECTED)
        return self._has_news or (is_answered and not self._admission.is_waiting)

    def _look_around(self) -> None:
        history, account = self.history, self._admission.account
        if self.cancel_reason is not None:
            for attempt in list(history.live.values()):
                self.end(attempt, Ending.DROPPED, self.cancel_reason)
            return
        self._notice_roster()
        limit = watch.hard_limit(history) if self.options.stop_at_limits else None
        if account and account.must_stop():
            limit = limit or "the pool is spent"
        unsent = set(self.outbox.unsent)
        for attempt in [attempt for attempt in history.live.values() if attempt.is_open]:
            if limit:
                self.end(attempt, Ending.STOPPED, limit)
            elif attempt.attempt_id in unsent:
                continue
            elif watch.stalls_at(attempt, self.options) <= history.now_ms:
                self.end(amended(attempt, has_stalled=True), Ending.LOST, "stalled")
            elif watch.is_overrunning(attempt, history.now_ms):
                history.store(watch.reviewed(attempt, history.now_ms))
                self._hear_news()
        halt = limit or watch.unreachable(history, self._admission.waiting_for_the_down())
        if halt and not self._halt:
            self._halt = halt
            self._hear_news()

    def _notice_roster(self) -> None:
        history, roster = self.history, self._core.roster
        with self._core.lock:
            digest, earlier = roster.digest(), self._roster_digest
            if digest == earlier:
                return
            changed, self._roster_digest = roster.changed_since(earlier), digest
            agents = {a.agent_id: roster.agents.get(a.agent_id) for a in history.live.values()}
        owner_id = self.plan.owner_id or self._core.incumbent_id
        if changed is not None and not watch.could_matter(changed, history, owner_id):
            return
        if self.blocked_reason:  # with nothing else left to try, it is worth asking again
            self.approval.forget_rejections()
        self._hear_news()
        # Work without permission stops at once. That is no choice, so it waits for no approval.
        for attempt in list(history.live.values()):
            if attempt.is_open and watch.has_lost_permission(
                attempt, agents[attempt.agent_id], history
            ):
                self.end(attempt, Ending.DROPPED, "permission revoked")

    # Deciding

    def _decide(self) -> None:
        status: Status = "declined"
        proposal, obstacle, waiting = None, self._halt or self._exhausted(), list[str]()
        if obstacle is None:
            try:
                proposal, status = self._reviewed()
            except NoRouteError as error:
                obstacle = str(error)
        if proposal and status == "declined":
            obstacle = f"rejected: {proposal.decision.explanation}"
        elif proposal and (unpaid := self.planner.beyond_pool(proposal.decision)):
            obstacle, status = f"the pool cannot pay for the step {unpaid[0]!r}", "declined"

        if proposal and proposal.decision is not self.plan.current:
            self.records.decision(proposal, status)
        if proposal and status == "applied":
            waiting = self._apply(proposal.decision)
        else:  # it predates the news, which may have been a failure or a revoked permission
            self.plan.current = None
        self._has_news, self._obstacle = False, obstacle
        self._admission.keep_only(waiting)
        self.approval.decided(proposal.decision if proposal else None, status, bool(waiting))
        if self.blocked_reason:
            self.records.end("blocked", reason=obstacle)

    def _reviewed(self) -> tuple[Proposal, Status]:
        approval, planner = self.approval, self.planner
        if approval.decision and not self._has_news:
            return approval.review(Proposal(approval.decision), has_news=False)
        if self._is_routine and not approval.decision and (routine := planner.routine()):
            return routine, "applied"
        proposal = planner.propose()
        for attempt, restart in planner.restarts(proposal):
            if approval.is_needless(restart.decision):
                self.end(attempt, Ending.RESTARTED, "its draft slipped")
                return restart, "applied"
        return approval.review(proposal, has_news=True)

    def _exhausted(self) -> str | None:
        last = watch.exhausted(self.history, self.options)
        if last is None:
            return None
        if last.ending is Ending.WORK:
            self._lessons.outcome(0.0)
        failures = self.history.used[last.requirement]
        return (
            f"step {last.requirement!r} has reached max_attempts ({failures} failed), "
            f"last with {last.agent_id!r}: {last.reason!r}"
        )

    def _apply(self, decision: RouteDecision) -> list[str]:
        """Act on the decision, and return the steps that must wait to start."""
        history, starts, waiting = self.history, self.planner.starts_under(decision), []
        for attempt in self.planner.displaced_by(decision):
            self._move(attempt, decision.assignments[attempt.requirement])
        if decision is not self.plan.current:
            self.plan.adopt(decision, history, self.planner.is_long)
        for name in starts:
            if self._admission.admit(name, decision.steps[name], history.next_id):
                patience_ms = lags_after_ms(self._core, name, decision.steps[name])
                attempt = history.begin(name, decision, patience_ms)
                self.outbox.actions.append(history.start_of(attempt))
                self.records.attempt("start", attempt, estimate=attempt.estimate)
            else:
                waiting.append(name)
        return waiting

    def _move(self, attempt: Attempt, agent_id: str) -> None:
        """Moving an attempt that lags only brings its retry forward, so it uses that retry."""
        has_retry = self.history.used[attempt.requirement] < retries_of(self.options)
        lags = has_retry and lag_of(self._core, attempt, self.history.now_ms)
        self.end(attempt, Ending.LAGGING if lags else Ending.MOVED, f"moved to {agent_id}")

    # News from outside

    def take_bids(self, bids: tuple[Bid, ...]) -> None:
        if set(bids) != set(self.planner.bids):
            self.planner.bids = bids
            self.changes += 1
            self._hear_news()

    def report(self, event: Event, now_ms: float) -> None:
        history, before = self.history, self.history.find(event.attempt_id)
        after = before.after(event, history.no_earlier(now_ms), self.options.accept_score)
        if after is before:
            return
        has_ended, retry_after_ms = after.ending and not before.ending, None
        if has_ended and isinstance(event, Failed) and RULES[Ending(event.cause)].backs_off:
            retry_after_ms = event.retry_after_ms
            after = amended(after, not_before_ms=self._admission.not_before(after, retry_after_ms))
            self.approval.refused()
        self._update(before, after, now_ms, retry_after_ms)
        self.records.event(event, after, is_late=before.phase is Phase.ENDED)
        if has_ended:
            self._settle(after, has_delivered=isinstance(event, Completed))

    def await_verdict(self, event: Completed, now_ms: float) -> None:
        before = self.history.find(event.attempt_id)
        if not before.is_open:
            return self.report(Progress(event.attempt_id, cost=event.cost), now_ms)
        after = before.delivered(event, self.history.no_earlier(now_ms))
        self._update(before, after, now_ms)
        self.records.attempt("delivered", after, cost=event.cost)

    def _update(
        self, before: Attempt, after: Attempt, now_ms: float, retry_after_ms: float | None = None
    ) -> None:
        history = self.history
        self.changes += 1
        if not self.is_over:
            self.tick(now_ms)
        history.store(after)
        self._admission.changed(before, after, retry_after_ms)
        if after.ending is Ending.COMPLETED and not before.ending:
            self._hear_news(is_routine=watch.is_as_forecast(after, history))
        elif watch.is_news(before, after, bool(self.approval.decision) or history.is_over_budget):
            self._hear_news()

    def cancel(self, reason: str) -> None:
        self.cancel_reason = reason
        self.approval.close()
        self._admission.keep_only(())
        if not self.history.live:
            self._close("canceled", reason=reason)

    def add_steps(self, steps: Sequence[Requirement]) -> None:
        self.history.add_steps(steps)
        self._hear_news()
        self.records.note("steps_added", steps=[step.name for step in steps])

    def retry(self) -> None:
        self.history.retry()
        self.approval.forget_rejections()
        self._halt = None
        self._hear_news()
        self.records.note("retry")

    def record_verdict(self, attempt: Attempt, score: float) -> None:
        attempt = amended(attempt, late_verdict=score)
        self.history.store(attempt)
        self.records.attempt("verdict", attempt, score=score)
        self._lessons.verdict(attempt)
        self._lessons.outcome(self.history.score())

    # Ending attempts

    def end(self, attempt: Attempt, ending: Ending, reason: str) -> None:
        """End an attempt on the run's own account, and tell its agent if it has it."""
        after = attempt.ended(ending, reason, self.history.now_ms)
        if self.outbox.withdraw(attempt.attempt_id):  # its Start never reached the caller
            after = amended(after, ending=Ending.DROPPED, cost=0.0, cost_fraction=1.0)
        elif attempt.is_open:
            self.outbox.actions.insert(0, Cancel(attempt.attempt_id, attempt.agent_id, reason))
        self.history.store(after)
        self._admission.changed(attempt, after)
        self._hear_news()
        self.records.attempt("cancel", after, reason=reason)
        self._settle(after, has_delivered=False)

    def _settle(self, attempt: Attempt, has_delivered: bool) -> None:
        """Teach the router about an attempt that has just ended, and the task if that ends it."""
        self._lessons.attempt(attempt, has_delivered)
        if attempt.ending is Ending.COMPLETED:
            self.plan.complete(attempt.requirement)
        else:  # an earlier "no" was to another question
            self.approval.forget_rejections(attempt.requirement)
        if self.history.is_done:
            score = self.history.score()
            self._close("done", score=score)
            self._lessons.outcome(score)
        elif self.is_over:
            self._close("canceled", reason=self.cancel_reason)

    def _close(self, kind: str, **fields: object) -> None:
        self.approval.close()
        self._admission.keep_only(())
        self._admission.set_alarm()
        self.records.end(kind, **fields)
