"""What a start must wait for: a seat at its agent, the end of a backoff, and money in the pool."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from random import Random

from ..core import Core
from ..limits.health import LONGEST_BACKOFF_MS, Claim, backoff_ms
from ..limits.periods import day_of
from ..model.agent import Agent
from ..model.checks import MAX_AMOUNT
from ..model.decision import RouteDecision, StepEstimate
from ..model.state import AT_REST, Condition
from ..model.value import amended
from .attempt import NO_SPEND, Attempt, Spend
from .end_reasons import EndReason, Learns
from .ledger import Ledger
from .obstacles import Code, Obstacle
from .pool import Reservation
from .sharing import Hold, Posting, Sharing
from .triggers import TIMEOUT_MS, timeout_ms

# A waiting run looks again after this share of its expected wait, within these bounds.
_LOOK_AFTER, _SOONEST_MS, _LATEST_MS = 0.125, 10.0, 1_000.0
# With no forecast, or a wrong one, it is at least this share of the time that it has stood still.
# A larger share lets more of the later runs overtake it.
_LOOK_AFTER_STANDING = 1 / 24
# Runs that were refused together come back spread over up to this share more, or this long.
_JITTER, _LONGEST_JITTER_MS = 0.5, 5_000.0
# A wait is worth a new decision each time that it has lasted this many times as long as before.
_OVERDUE = 2.0
# A queue that has not moved in this long may be held up by an attempt that waits for a person.
_STUCK_MS = 10_000.0


@dataclass(slots=True)
class _Wait:
    """A step that is ready, and cannot start yet."""

    claim: Claim
    decision: RouteDecision
    estimate: StepEstimate
    since_ms: float  # for this agent or another
    timeout_ms: float = 0.0
    hold: Hold | None = None  # it has all that this worker can give, and has asked the journal
    races_lost: int = 0  # to other workers
    forecast_ms: float = math.nan  # of the wait, which changes as the queue moves
    moved_ms: float = 0.0


class Admission:
    """One run's claims. A restored run takes its seats again, and joins any queue afresh."""

    def __init__(self, core: Core, ledger: Ledger, sharing: Sharing) -> None:
        self._core, self._traffic, self._ledger = core, core.traffic, ledger
        self._sharing, self.account = sharing, sharing.account
        self._seats: dict[str, Claim] = {}  # by attempt
        self._holds: dict[str, Hold] = {}  # by attempt
        self._begun: Counter[str] = Counter()  # attempts, by step
        self._queued: dict[str, _Wait] = {}  # by step
        self._full: set[str] = set()  # agents that had a wait at the last decision
        self._review_ms = math.inf
        self.wake_ms: float | None = None
        for attempt in ledger.attempts.values():
            agent, name = core.roster.agents.get(attempt.agent_id), attempt.requirement
            hold = self._hold(name, attempt.estimate, agent, attempt.started_ms)
            self._holds[attempt.attempt_id] = hold
            self._begun[name] += 1
            if attempt.is_open:
                claim = Claim(attempt.agent_id, attempt.estimate.latency_ms, attempt.started_ms)
                claim.key = hold.key
                self._seats[attempt.attempt_id] = self._traffic.adopt(claim)
            if not attempt.ending:
                self._charge(self._posting(attempt, attempt), attempt)
        # A run may be restored only to be read, so it takes nothing from its worker until it acts.
        self.must_take_over = True

    def act(self) -> None:
        """Call it before the run's ledger changes."""
        if self.must_take_over:
            self.must_take_over = False
            postings = [self._posting(each, each) for each in self._ledger.attempts.values()]
            self._sharing.take_over([each for each in postings if each.hold.is_shared])

    def forget(self) -> None:
        """Keep mere copies of what is held weakly. Another copy of the run may still hold it."""
        self._seats = {attempt_id: replace(claim) for attempt_id, claim in self._seats.items()}
        self._holds = {attempt_id: replace(hold) for attempt_id, hold in self._holds.items()}
        self._queued.clear()
        if self.account:
            self.account.forget()

    # Before a decision

    def look(self, is_deciding: bool, overruns: Collection[Attempt]) -> bool:
        """Have the outbox look at what other workers hold, if anything may turn on it."""
        waits = [wait for wait in self._queued.values() if not wait.hold]
        if not (is_deciding or waits or overruns):
            return False
        waiting_for = {wait.claim.agent_id for wait in waits if self._lacks_only_a_seat(wait)}
        times_ms = [self._ledger.now_ms, *(attempt.started_ms for attempt in overruns)]
        self._sharing.look(waiting_for, times_ms, is_routine=not (is_deciding or overruns))
        return True

    def conditions(self, skills: Collection[str]) -> dict[str, Condition]:
        now_ms, agents = self._ledger.now_ms, self._core.roster.agents
        with self._core.lock:
            found = self._traffic.conditions(agents, self._claims(), now_ms)
            for agent_id in self._ledger.not_before_ms.keys() & agents.keys():
                now = found.get(agent_id, AT_REST)
                wait_ms = max(now.wait_ms, self._backoff_left(agent_id))
                found[agent_id] = amended(now, wait_ms=wait_ms)
            found = {
                agent_id: now
                for agent_id, now in sorted(found.items())
                if now != AT_REST and not agents[agent_id].skills.keys().isdisjoint(skills)
            }
        for name, wait in self._queued.items():
            if (now := found.get(wait.claim.agent_id, AT_REST)).wait_ms:
                # A wait that has outlasted its forecast may well go on as long again.
                wait_ms = max(now.wait_ms, now_ms - wait.claim.due_to_start_ms)
                health = now.health if now_ms < self._gives_up_ms(name) else 0.0
                found[wait.claim.agent_id] = amended(now, wait_ms=wait_ms, health=health)
        self._full = {agent_id for agent_id, now in found.items() if now.wait_ms}
        return found

    def has_news(self) -> bool:
        """Whether a waiting step can start now, or might do better with another agent."""
        if not self._queued:
            return False
        if self._ledger.now_ms >= self._review_ms:
            return True
        waited_for = {wait.claim.agent_id for wait in self._queued.values()}
        return any(self._can_start(wait) for wait in self._queued.values() if not wait.hold) or any(
            not self._wait_for(agent_id) for agent_id in self._full - waited_for
        )

    # After one

    def admit(self, name: str, decision: RouteDecision) -> bool:
        """Take what the next attempt needs. If that cannot be had yet, keep its place in line."""
        estimate, now_ms = decision.steps[name], self._ledger.now_ms
        agent_id = estimate.agent_id or ""
        agent, claim = self._core.roster.agents.get(agent_id), Claim(agent_id, 0.0, now_ms)
        wait = self._queued.pop(name, None) or _Wait(claim, decision, estimate, now_ms)
        wanted = self._hold(name, estimate, agent, now_ms)
        if wait.claim.agent_id != agent_id:
            self._let_go(wait)
            claim.ticket, wait.claim = wait.claim.ticket, claim
        elif wait.hold and not wait.hold.serves_for(wanted):
            self._let_go(wait)
        claim, wait.decision, wait.estimate = wait.claim, decision, estimate
        claim.expected_ms = estimate.latency_ms

        if not wait.hold and self._take_here(claim, agent, wanted):
            wait.hold = wanted
            self._sharing.ask(wanted, now_ms)
        if wait.hold and wait.hold.is_granted:
            attempt_id, claim.key = self._ledger.next_id, wanted.key
            self._seats[attempt_id], self._holds[attempt_id] = claim, wait.hold
            self._begun[name] += 1
            return True
        self._queued[name] = wait
        claim.due_to_start_ms = min(claim.due_to_start_ms, now_ms + self._wait_for(agent_id))
        forecast_ms = self._shared_wait_for(agent_id) or estimate.latency_ms  # else for money
        wait.timeout_ms = max(wait.timeout_ms, timeout_ms(forecast_ms))
        return False

    def _take_here(self, claim: Claim, agent: Agent | None, hold: Hold) -> bool:
        """The seat and the money, as far as this worker has the say."""
        account, now_ms = self.account, self._ledger.now_ms
        if (
            agent
            and agent.max_concurrent != 0
            and not self._backoff_left(claim.agent_id)
            and (not account or account.reserve(hold.key, hold.wanted))
        ):
            if self._traffic.take(claim, agent, now_ms):
                return True
            if account:
                account.post(hold.key, now_ms, NO_SPEND, NO_SPEND, None)
        else:
            self._traffic.release(claim)  # it could not use its turn, so it holds up nobody
        return False

    def _let_go(self, wait: _Wait) -> None:
        self._traffic.release(wait.claim)
        if hold := wait.hold:
            wait.hold = None
            self._sharing.give_back(hold)
            if self.account:
                self.account.post(hold.key, self._ledger.now_ms, NO_SPEND, NO_SPEND, None)

    def _hold(self, name: str, estimate: StepEstimate, agent: Agent | None, at_ms: float) -> Hold:
        """Its key is by step, since an attempt gets its id only once it is sure to begin."""
        sharing, ledger = self._sharing, self._ledger
        key = ledger.key_of(ascii([ledger.task.task_id, name, self._begun[name]]))
        seats = agent.max_concurrent if agent and sharing.shares_seats else None
        seat = estimate.agent_id or "", seats, estimate.latency_ms
        return Hold(key, sharing.run, *seat, sharing.pool, day_of(at_ms), _reservation(estimate))

    def answered(self) -> dict[str, RouteDecision]:
        """The steps whose ask the journal has answered, each with the decision behind it."""
        return {
            name: wait.decision
            for name, wait in self._queued.items()
            if wait.hold and wait.hold.is_granted is not None
        }

    def lost_race(self, name: str) -> bool:
        """Whether another worker was quicker. If so, the step is back to waiting."""
        wait = self._queued[name]
        if has_lost := bool(wait.hold and not wait.hold.is_granted):
            self._let_go(wait)
            wait.races_lost += 1
        return has_lost

    def is_held_up(self, name: str) -> bool:
        """Whether the run can see why a waiting step cannot start."""
        wait, account = self._queued[name], self.account
        is_unpaid = account and not account.could_afford(wait.estimate.cost)
        return bool(is_unpaid) or not self._can_start(wait)

    def keep_only(self, names: Collection[str]) -> None:
        """Leave the queue for every other step, and set when the waits are to be weighed again."""
        for name in self._queued.keys() - set(names):
            self._let_go(self._queued.pop(name))
        now_ms, self._review_ms = self._ledger.now_ms, math.inf
        for name, wait in self._queued.items():
            wait_ms = max(
                self._wait_for(wait.claim.agent_id), now_ms - wait.claim.since_ms, _SOONEST_MS
            )
            self._review_ms = min(
                self._review_ms, now_ms + _OVERDUE * wait_ms, self._gives_up_ms(name)
            )

    def set_alarm(self) -> None:
        waits = list(map(self._next_look, self._queued.values()))
        self.wake_ms = self._ledger.now_ms + min(waits) if waits else None
        for wait in self._queued.values():
            wait.claim.due_ms = self.wake_ms or 0.0

    @property
    def is_waiting(self) -> bool:
        return bool(self._queued)

    @property
    def expects_to_start(self) -> bool:
        now_ms = self._ledger.now_ms
        return any(now_ms - wait.claim.since_ms < _STUCK_MS for wait in self._queued.values())

    # Giving up. It takes a start that has just failed, so a run that slept gets its try first.

    def refused_for_too_long(self) -> Obstacle | None:
        for name in sorted(self._ledger.unaccepted - self._ledger.live.keys()):
            refusals = self._ledger.refusals_at(name)
            if (
                refusals
                and refusals[0].rule.backs_off
                and refusals[0].heard_ms >= _last_try_ms(refusals)
            ):
                return self._nobody_accepts(name)
        return None

    def queued_for_too_long(self) -> Obstacle | None:
        failed = (name for name, wait in self._queued.items() if not wait.hold)
        overdue = (name for name in failed if self._ledger.now_ms >= self._gives_up_ms(name))
        return next(map(self._nobody_accepts, overdue), None)

    def _gives_up_ms(self, name: str) -> float:
        """After refusals it allows for one more bench, which its last try may have to wait out."""
        wait, refusals = self._queued[name], self._ledger.refusals_at(name)
        if refusals and refusals[0].rule.backs_off:
            return _last_try_ms(refusals) + max(wait.timeout_ms - TIMEOUT_MS, LONGEST_BACKOFF_MS)
        return wait.since_ms + wait.timeout_ms

    def _nobody_accepts(self, name: str) -> Obstacle:
        code: Code = "refused"
        if refusals := self._ledger.refusals_at(name):
            cause = f"last {refusals[0].agent_id!r}: {refusals[0].reason!r}"
        else:
            agent_id = self._queued[name].claim.agent_id
            code = "no_agent" if self._wait_for(agent_id) else "pool"
            cause = f"it waits for {'the pool' if code == 'pool' else repr(agent_id)}"
        return Obstacle(code, f"nobody has accepted the step {name!r} for an hour or more; {cause}")

    # As attempts go on

    def not_before(self, attempt: Attempt, retry_after_ms: float | None) -> float:
        """When this run may ask again of an agent that has just turned it away."""
        refusals = self._ledger.refusals_at(attempt.requirement)
        count = 1 + sum(refusal.agent_id == attempt.agent_id for refusal in refusals)
        wait_ms = retry_after_ms or backoff_ms(count)
        jitter_ms = Random(ascii(attempt.attempt_id)).random() * min(
            _JITTER * wait_ms, _LONGEST_JITTER_MS
        )
        return min(attempt.heard_ms + wait_ms + jitter_ms, MAX_AMOUNT)

    def post(self, before: Attempt, after: Attempt, retry_after_ms: float | None) -> None:
        """Charge the pool for an entry, and free its seat if its agent is done with it."""
        posting = self._posting(before, after)
        self._charge(posting, after)
        if posting.hold.is_shared and posting.changes(self._posting(before, before)):
            self._sharing.post(posting)
        if before.is_open and not after.is_open:
            self._traffic.release(self._seats.pop(after.attempt_id))
            agent_id, now_ms = after.agent_id, self._ledger.now_ms
            if after.rule.backs_off:
                is_down = after.ending is EndReason.UNREACHABLE
                self._traffic.refused(agent_id, is_down, retry_after_ms, now_ms)
            elif after.has_result or after.rule.learns is Learns.RESULT:
                self._traffic.delivered(agent_id, now_ms)

    def _posting(self, before: Attempt, after: Attempt) -> Posting:
        hold = self._holds[after.attempt_id]
        held = hold.wanted._replace(left=self._ledger.reserved_for(after))
        charges = self._charged(before), self._charged(after)
        return Posting(hold, *charges, None if after.ending else held, after.is_open)

    def _charge(self, posting: Posting, attempt: Attempt) -> None:
        if self.account:
            hold, before, after, held, _ = posting
            self.account.post(hold.key, attempt.started_ms, before, after, held)

    def _charged(self, attempt: Attempt) -> Spend:
        """Until it ends, its reservation stands for what it has not reported."""
        spend = self._ledger.spend_of(attempt)
        return spend if attempt.ending else Spend(spend.billed, attempt.repeated)

    # Waits

    def _claims(self) -> dict[str, list[Claim]]:
        claims: dict[str, list[Claim]] = {}
        for claim in (*self._seats.values(), *(wait.claim for wait in self._queued.values())):
            claims.setdefault(claim.agent_id, []).append(claim)
        return claims

    def _backoff_left(self, agent_id: str) -> float:
        now_ms = self._ledger.now_ms
        return min(max(self._ledger.not_before_ms.get(agent_id, now_ms) - now_ms, 0.0), MAX_AMOUNT)

    def _wait_for(self, agent_id: str) -> float:
        return max(self._shared_wait_for(agent_id), self._backoff_left(agent_id))

    def _shared_wait_for(self, agent_id: str) -> float:
        agent, own = self._core.roster.agents.get(agent_id), self._claims().get(agent_id, ())
        return self._traffic.condition(agent, own, self._ledger.now_ms).wait_ms if agent else 0.0

    def _next_look(self, wait: _Wait) -> float:
        agent_id = wait.claim.agent_id
        if (backoff := self._backoff_left(agent_id)) and self._full <= {agent_id}:
            return max(backoff, _SOONEST_MS)
        wait_ms = self._wait_for(agent_id) or (_LATEST_MS if self.account else 0.0)
        if wait_ms != wait.forecast_ms:
            wait.forecast_ms, wait.moved_ms = wait_ms, self._ledger.now_ms
        standing_ms = _LOOK_AFTER_STANDING * (self._ledger.now_ms - wait.moved_ms)
        soonest_ms = max(_SOONEST_MS * (1 + wait.races_lost), standing_ms)
        return min(max(_LOOK_AFTER * wait_ms, soonest_ms), _LATEST_MS)

    def _can_start(self, wait: _Wait) -> bool:
        claim, estimate = wait.claim, wait.estimate
        agent, account = self._core.roster.agents.get(claim.agent_id), self.account
        if account and not account.could_afford(estimate.cost):
            return True  # so that the run finds a cheaper plan, or stops
        return (
            agent is not None
            and self._lacks_only_a_seat(wait)
            and self._traffic.has_turn(claim, agent, self._ledger.now_ms)
        )

    def _lacks_only_a_seat(self, wait: _Wait) -> bool:
        has_money = not self.account or self.account.has_room(_reservation(wait.estimate))
        return has_money and not self._backoff_left(wait.claim.agent_id)


def _reservation(estimate: StepEstimate) -> Reservation:
    return Reservation(estimate.cost, not estimate.cost and estimate.cost_rate is None)


def _last_try_ms(refusals: list[Attempt]) -> float:
    """An hour after the first refusal, or whatever later time an agent named within that hour."""
    hour_ms = refusals[-1].started_ms + TIMEOUT_MS
    return max([hour_ms, *(r.not_before_ms or hour_ms for r in refusals if r.heard_ms < hour_ms)])
