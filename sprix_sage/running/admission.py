"""What a start must wait for: a seat at its agent, the end of a backoff, and money in the pool."""

import math
from collections.abc import Collection
from random import Random

from ..core import Core
from ..model.checks import MAX_AMOUNT
from ..model.decision import StepEstimate
from ..model.state import AT_REST, Condition
from ..model.value import amended
from ..traffic import LONGEST_BACKOFF_MS, Claim, backoff_ms
from .attempt import Attempt, Phase
from .endings import RULES, Ending, Teaches
from .history import History
from .pool import Account
from .slowness import slowness_shown

# A waiting run looks again after this share of its expected wait, within these bounds.
_LOOK_AFTER, _SOONEST_MS, _LATEST_MS = 0.125, 10.0, 1_000.0
# Runs that were refused together come back spread over up to this much more of their wait.
_JITTER = 0.5
# A wait is worth a new decision each time that it has lasted this many times as long as before.
_OVERDUE = 2.0
# A stall shows nothing about an agent until its attempt has had this many times its forecast.
_FAIR_TRIAL = 1.5
# A queue that has not moved in this long may be held up by an attempt that waits for a person.
_STUCK_MS = 10_000.0


class Admission:
    """One run's claims. A restored run takes its seats again, and joins any queue afresh."""

    def __init__(self, core: Core, history: History, account: Account | None) -> None:
        self._core, self._traffic, self._history = core, core.traffic, history
        self.account = account
        self._seats: dict[str, Claim] = {}  # by attempt
        self._queued: dict[str, tuple[Claim, StepEstimate]] = {}  # by step
        self._full: set[str] = set()  # agents that had a wait at the last decision
        self._down_since_ms: dict[str, float] = {}  # by step
        self._review_ms = math.inf
        self.wake_ms: float | None = None
        for attempt in history.live.values():
            estimate = attempt.estimate
            if attempt.is_open:
                claim = Claim(attempt.agent_id, estimate.latency_ms, attempt.started_ms)
                claim.attempt_id = attempt.attempt_id
                self._seats[attempt.attempt_id] = self._traffic.adopt(claim)
            if account:
                left = max(estimate.cost - history.spend_of(attempt).billed, 0.0)
                account.adopt(attempt.attempt_id, left, _is_blind(estimate))

    # Before a decision

    def conditions(self, skills: Collection[str]) -> dict[str, Condition]:
        now_ms, agents = self._history.now_ms, self._core.roster.agents
        with self._core.lock:
            found = self._traffic.conditions(agents, self._claims(), now_ms)
            for agent_id in self._history.not_before_ms.keys() & agents.keys():
                now = found.get(agent_id, AT_REST)
                wait_ms = max(now.wait_ms, self._backoff_left(agent_id))
                found[agent_id] = amended(now, wait_ms=wait_ms)
            found = {
                agent_id: now
                for agent_id, now in sorted(found.items())
                if now != AT_REST and not agents[agent_id].skills.keys().isdisjoint(skills)
            }
        for claim, _ in self._queued.values():
            if (now := found.get(claim.agent_id, AT_REST)).wait_ms:
                # A wait that has outlasted its forecast may well go on as long again.
                wait_ms = max(now.wait_ms, now_ms - claim.due_to_start_ms)
                found[claim.agent_id] = amended(now, wait_ms=wait_ms)
        self._full = {agent_id for agent_id, now in found.items() if now.wait_ms}
        return found

    def has_news(self) -> bool:
        """Whether a waiting step can start now, or might do better with another agent."""
        if not self._queued:
            return False
        if self._history.now_ms >= self._review_ms:
            return True
        waited_for = {claim.agent_id for claim, _ in self._queued.values()}
        return any(self._can_start(*queued) for queued in self._queued.values()) or any(
            not self._wait_for(agent_id) for agent_id in self._full - waited_for
        )

    # After one

    def admit(self, name: str, estimate: StepEstimate, attempt_id: str) -> bool:
        """Take what this start needs. If that cannot be had yet, keep its place in the queue."""
        agent_id, now_ms = estimate.agent_id or "", self._history.now_ms
        claim, _ = self._queued.pop(name, (None, None))
        if claim is None or claim.agent_id != agent_id:
            if claim:
                self._traffic.release(claim)
            claim = Claim(agent_id, estimate.latency_ms, now_ms, claim.ticket if claim else None)
        agent, account = self._core.roster.agents.get(agent_id), self.account
        needs = attempt_id, estimate.cost, _is_blind(estimate)
        if agent and not self._backoff_left(agent_id) and (not account or account.reserve(*needs)):
            if self._traffic.take(claim, agent, now_ms):
                claim.attempt_id, self._seats[attempt_id] = attempt_id, claim
                return True
            if account:
                account.charge(attempt_id, 0.0, has_ended=True)
        else:
            self._traffic.release(claim)  # it could not use its turn, so it holds up nobody
        self._queued[name] = claim, estimate
        claim.due_to_start_ms = min(claim.due_to_start_ms, now_ms + self._wait_for(agent_id))
        return False

    def keep_only(self, names: Collection[str]) -> None:
        """Leave the queue for every other step, and set when the waits are to be weighed again."""
        self._down_since_ms = {n: ms for n, ms in self._down_since_ms.items() if n in names}
        for name in self._queued.keys() - set(names):
            claim, _ = self._queued.pop(name)
            self._traffic.release(claim)
        now_ms = self._history.now_ms
        waits = [
            max(self._wait_for(claim.agent_id), now_ms - claim.since_ms, _SOONEST_MS)
            for claim, _ in self._queued.values()
        ]
        self._review_ms = now_ms + _OVERDUE * min(waits, default=math.inf)

    def set_alarm(self) -> None:
        waits = [self._next_look(claim.agent_id) for claim, _ in self._queued.values()]
        self.wake_ms = self._history.now_ms + min(waits) if waits else None
        for claim, _ in self._queued.values():
            claim.due_ms = self.wake_ms or 0.0

    @property
    def is_waiting(self) -> bool:
        return bool(self._queued)

    @property
    def expects_to_start(self) -> bool:
        now_ms = self._history.now_ms
        return any(now_ms - claim.since_ms < _STUCK_MS for claim, _ in self._queued.values())

    def waiting_for_the_down(self) -> dict[str, float]:
        """Since when each step has been seen to wait for an agent that nobody can reach."""
        self._down_since_ms = {
            name: self._down_since_ms.get(name, self._history.now_ms)
            for name, (claim, _) in self._queued.items()
            if self._traffic.is_down(claim.agent_id)
        }
        return self._down_since_ms

    # As attempts go on

    def not_before(self, attempt: Attempt, retry_after_ms: float | None) -> float:
        """When this run may ask again of an agent that has just refused it."""
        refusals = self._history.refusals_at(attempt.requirement)
        count = 1 + sum(refusal.agent_id == attempt.agent_id for refusal in refusals)
        wait_ms = retry_after_ms or backoff_ms(count)
        jitter = Random(ascii(attempt.attempt_id)).uniform(0.0, _JITTER)
        return min(
            attempt.heard_ms + wait_ms + jitter * min(wait_ms, LONGEST_BACKOFF_MS), MAX_AMOUNT
        )

    def changed(self, before: Attempt, after: Attempt, retry_after_ms: float | None = None) -> None:
        """Charge the pool for an attempt's news, and free its seat if its agent is done with it."""
        if self.account:
            old, new = (self._charged(attempt) for attempt in (before, after))
            self.account.charge(after.attempt_id, new - old, after.phase is Phase.ENDED)
        if before.is_open and after.fraction != before.fraction:
            seat = self._seats[after.attempt_id]
            if slowness := slowness_shown(after, seat.slowness, self._core):
                self._traffic.slowed(seat, slowness, self._history.now_ms)
        if before.is_open and not after.is_open:
            self._traffic.release(self._seats.pop(after.attempt_id))
            self._tell_traffic(after, retry_after_ms)

    def _charged(self, attempt: Attempt) -> float:
        spend = self._history.spend_of(attempt)
        return spend.total if attempt.ending else spend.billed

    def _tell_traffic(self, attempt: Attempt, retry_after_ms: float | None) -> None:
        agent_id, now_ms = attempt.agent_id, self._history.now_ms
        rule, took_ms = RULES[attempt.ending or Ending.COMPLETED], attempt.worked_ms(now_ms)
        if rule.backs_off:
            self._traffic.refused(agent_id, rule.teaches is Teaches.HEALTH, retry_after_ms, now_ms)
        elif rule.teaches is Teaches.SKILL:
            self._traffic.delivered(agent_id, took_ms, now_ms)
        elif rule.teaches is Teaches.HEALTH and self._is_the_agents_loss(attempt, took_ms):
            self._traffic.lost(agent_id, took_ms, now_ms)

    def _is_the_agents_loss(self, attempt: Attempt, took_ms: float) -> bool:
        """Not if the stall limit was too short, and only once a step, in case the fault is ours."""
        forecast_ms = attempt.estimate.latency_ms
        if attempt.has_stalled and not took_ms >= _FAIR_TRIAL * forecast_ms > 0.0:
            return False
        earlier = self._history.ended_at(attempt.requirement)
        return not any(a.ending is Ending.LOST and a is not attempt for a in earlier)

    # Waits

    def _claims(self) -> dict[str, list[Claim]]:
        claims: dict[str, list[Claim]] = {}
        for claim in (*self._seats.values(), *(claim for claim, _ in self._queued.values())):
            claims.setdefault(claim.agent_id, []).append(claim)
        return claims

    def _backoff_left(self, agent_id: str) -> float:
        now_ms = self._history.now_ms
        return min(max(self._history.not_before_ms.get(agent_id, now_ms) - now_ms, 0.0), MAX_AMOUNT)

    def _wait_for(self, agent_id: str) -> float:
        agent, own = self._core.roster.agents.get(agent_id), self._claims().get(agent_id, ())
        shared = self._traffic.condition(agent, own, self._history.now_ms).wait_ms if agent else 0.0
        return max(shared, self._backoff_left(agent_id))

    def _next_look(self, agent_id: str) -> float:
        if (backoff := self._backoff_left(agent_id)) and self._full <= {agent_id}:
            return max(backoff, _SOONEST_MS)
        wait_ms = self._wait_for(agent_id) or (_LATEST_MS if self.account else 0.0)
        return min(max(_LOOK_AFTER * wait_ms, _SOONEST_MS), _LATEST_MS)

    def _can_start(self, claim: Claim, estimate: StepEstimate) -> bool:
        agent, account = self._core.roster.agents.get(claim.agent_id), self.account
        if account and not account.could_afford(estimate.cost):
            return True  # so that the run finds a cheaper plan, or stops
        return (
            agent is not None
            and not self._backoff_left(claim.agent_id)
            and (not account or account.has_room(estimate.cost, _is_blind(estimate)))
            and self._traffic.has_turn(claim, agent, self._history.now_ms)
        )


def _is_blind(estimate: StepEstimate) -> bool:
    return not estimate.cost and estimate.cost_rate is None
