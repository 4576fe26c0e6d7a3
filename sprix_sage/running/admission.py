"""What a start must wait for: a slot at its agent, the end of a cooldown, and money in the pool."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from random import Random

from ..core import Core
from ..limits.health import LONGEST_COOLDOWN_MS, SlotClaim, cooldown_ms
from ..limits.periods import day_of
from ..limits.protocol import Limits, Usage, admits
from ..model.checks import MAX_AMOUNT
from ..model.decision import StepEstimate
from ..model.state import AT_REST, Condition
from ..model.value import amended
from .attempt import Attempt
from .ledger import Ledger
from .obstacles import Code, Obstacle
from .triggers import TIMEOUT_MS, timeout_ms
from .usage import RunUsage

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
class _QueuedStep:
    """A step that is ready, and cannot start yet."""

    claim: SlotClaim
    wanted: Usage
    since_ms: float  # for this agent or another
    timeout_ms: float = 0.0
    races_lost: int = 0  # to other workers
    lost_at_ms: float = -math.inf  # the last of them
    forecast_ms: float = math.nan  # of the wait, which changes as the queue moves
    moved_ms: float = 0.0


class Admission:
    """One run's queue of steps. A restored run joins any agent's queue afresh."""

    def __init__(self, core: Core, ledger: Ledger, usage: RunUsage) -> None:
        self._core, self._health, self._ledger, self.usage = core, core.health, ledger, usage
        self._limits: Limits = usage.limits
        self._queued: dict[str, _QueuedStep] = {}  # by step
        self._admitted: dict[str, _QueuedStep] = {}  # by step, in case its commit loses a race
        self._full: set[str] = set()  # agents that had a wait at the last decision
        self._review_ms = math.inf
        self.wake_ms: float | None = None

    def leave_queues(self) -> None:
        self._queued.clear()
        self._admitted.clear()

    # Before a decision

    def waiting_for_slots(self) -> tuple[str, ...]:
        """The agents at which a step lacks nothing but a slot."""
        queued = self._queued.values()
        return tuple(sorted({q.claim.agent_id for q in queued if self._lacks_only_a_slot(q)}))

    def conditions(self, skills: Collection[str]) -> dict[str, Condition]:
        now_ms, agents = self._ledger.now_ms, self._core.roster.agents
        with self._core.lock:
            found = self._health.conditions(agents, self._claims(), now_ms)
            for agent_id in self._ledger.not_before_ms.keys() & agents.keys():
                now = found.get(agent_id, AT_REST)
                wait_ms = max(now.wait_ms, self._backoff_left(agent_id))
                found[agent_id] = amended(now, wait_ms=wait_ms)
            found = {
                agent_id: now
                for agent_id, now in sorted(found.items())
                if now != AT_REST and not agents[agent_id].skills.keys().isdisjoint(skills)
            }
        for name, queued in self._queued.items():
            if (now := found.get(queued.claim.agent_id, AT_REST)).wait_ms:
                # A wait that has outlasted its forecast may well go on as long again.
                wait_ms = max(now.wait_ms, now_ms - queued.claim.due_to_start_ms)
                health = now.health if now_ms < self._gives_up_ms(name) else 0.0
                found[queued.claim.agent_id] = amended(now, wait_ms=wait_ms, health=health)
        self._full = {agent_id for agent_id, now in found.items() if now.wait_ms}
        return found

    def needs_decision(self) -> bool:
        """Whether a waiting step can start now, or might do better with another agent."""
        if not self._queued:
            return False
        if self._ledger.now_ms >= self._review_ms:
            return True
        waited_for = {queued.claim.agent_id for queued in self._queued.values()}
        return any(map(self._is_worth_deciding, self._queued.values())) or any(
            not self._wait_for(agent_id) for agent_id in self._full - waited_for
        )

    def _is_worth_deciding(self, queued: _QueuedStep) -> bool:
        if self.usage.is_out_of_reach(queued.wanted):
            return True  # so that the run finds another plan, or stops
        can_start = self._can_start(queued)
        if queued.lost_at_ms != self._ledger.now_ms:
            return can_start
        # It has just lost a race. If it cannot see why, trying again at once could go on for ever.
        if not can_start:
            queued.lost_at_ms = -math.inf
        return not can_start

    # After one

    def admit(self, name: str, estimate: StepEstimate, is_trial: bool) -> bool:
        """Reserve what the next attempt needs. If that cannot be had, keep its place in line."""
        now_ms, wanted = self._ledger.now_ms, self.usage.wanted(name, estimate, is_trial)
        agent_id, claim = wanted.agent_id, SlotClaim(wanted.agent_id, 0.0, now_ms)
        queued = self._queued.pop(name, None) or _QueuedStep(claim, wanted, now_ms)
        if queued.claim.agent_id != agent_id:
            self._health.release(queued.claim)
            claim.ticket, queued.claim = queued.claim.ticket, claim
        claim, queued.wanted = queued.claim, wanted
        claim.expected_ms = estimate.latency_ms

        agent = self._core.roster.agents.get(agent_id)
        if not agent or agent.max_concurrent == 0 or self._backoff_left(agent_id):
            self._health.release(claim)  # it cannot use its turn, so it holds up nobody
        elif self.usage.reserve(name, wanted, claim, agent):
            self._admitted[name] = queued
            return True
        self._keep_waiting(name, queued)
        return False

    def _keep_waiting(self, name: str, queued: _QueuedStep) -> None:
        self._queued[name], claim, now_ms = queued, queued.claim, self._ledger.now_ms
        claim.due_to_start_ms = min(claim.due_to_start_ms, now_ms + self._wait_for(claim.agent_id))
        forecast_ms = self._shared_wait_for(claim.agent_id) or claim.expected_ms  # else for money
        queued.timeout_ms = max(queued.timeout_ms, timeout_ms(forecast_ms))

    def requeue(self, attempt: Attempt) -> None:
        """Another worker was quicker to the room, so this attempt's step is back to waiting."""
        self.usage.withdraw(attempt)
        if queued := self._admitted.pop(attempt.requirement, None):
            queued.races_lost, queued.lost_at_ms = queued.races_lost + 1, self._ledger.now_ms
            self._keep_waiting(attempt.requirement, queued)

    def starts_are_final(self) -> None:
        self._admitted.clear()

    def keep_only(self, names: Collection[str]) -> None:
        """Leave the queue for every other step, and set when the waits are to be weighed again."""
        for name in self._queued.keys() - set(names):
            self._health.release(self._queued.pop(name).claim)
        now_ms, self._review_ms = self._ledger.now_ms, math.inf
        for name, queued in self._queued.items():
            waited_ms = now_ms - queued.claim.since_ms
            wait_ms = max(self._wait_for(queued.claim.agent_id), waited_ms, _SOONEST_MS)
            review_ms = min(now_ms + _OVERDUE * wait_ms, self._gives_up_ms(name))
            self._review_ms = min(self._review_ms, review_ms)

    def set_alarm(self) -> None:
        waits = list(map(self._next_look, self._queued.values()))
        self.wake_ms = self._ledger.now_ms + min(waits) if waits else None
        for queued in self._queued.values():
            queued.claim.due_ms = self.wake_ms or 0.0

    @property
    def is_waiting(self) -> bool:
        return bool(self._queued)

    @property
    def waited_ms(self) -> float:
        """The shortest time that any step has been queued."""
        now_ms = self._ledger.now_ms
        return min((now_ms - queued.since_ms for queued in self._queued.values()), default=0.0)

    @property
    def expects_to_start(self) -> bool:
        now_ms = self._ledger.now_ms
        return any(now_ms - queued.claim.since_ms < _STUCK_MS for queued in self._queued.values())

    # Giving up. It takes a start that has just failed, so a run that slept gets its try first.

    def refused_for_too_long(self) -> Obstacle | None:
        for name in sorted(self._ledger.unaccepted - self._ledger.live.keys()):
            refusals = self._ledger.refusals_at(name)
            last = refusals[0] if refusals else None
            if last and last.rule.backs_off and last.heard_ms >= _last_try_ms(refusals):
                return self._nobody_accepts(name)
        return None

    def queued_for_too_long(self) -> Obstacle | None:
        overdue = (name for name in self._queued if self._ledger.now_ms >= self._gives_up_ms(name))
        return next(map(self._nobody_accepts, overdue), None)

    def _gives_up_ms(self, name: str) -> float:
        """After refusals it allows for one more cooldown, which its last try may have to wait."""
        queued, refusals = self._queued[name], self._ledger.refusals_at(name)
        if refusals and refusals[0].rule.backs_off:
            return _last_try_ms(refusals) + max(queued.timeout_ms - TIMEOUT_MS, LONGEST_COOLDOWN_MS)
        return queued.since_ms + queued.timeout_ms

    def _nobody_accepts(self, name: str) -> Obstacle:
        code: Code = "refused"
        if refusals := self._ledger.refusals_at(name):
            cause = f"last {refusals[0].agent_id!r}: {refusals[0].reason!r}"
        else:
            wanted = self._queued[name].wanted
            code = "no_agent" if wanted.is_trial or self._wait_for(wanted.agent_id) else "pool"
            cause = f"it waits for {'the pool' if code == 'pool' else repr(wanted.agent_id)}"
        return Obstacle(code, f"nobody has accepted the step {name!r} for an hour or more; {cause}")

    def not_before(self, attempt: Attempt, retry_after_ms: float | None) -> float:
        """When this run may ask again of an agent that has just turned it away."""
        refusals = self._ledger.refusals_at(attempt.requirement)
        count = 1 + sum(refusal.agent_id == attempt.agent_id for refusal in refusals)
        wait_ms = retry_after_ms or cooldown_ms(count)
        most_jitter_ms = min(_JITTER * wait_ms, _LONGEST_JITTER_MS)
        jitter_ms = Random(ascii(attempt.attempt_id)).random() * most_jitter_ms
        return min(attempt.heard_ms + wait_ms + jitter_ms, MAX_AMOUNT)

    # Waits

    def _claims(self) -> Mapping[str, list[SlotClaim]]:
        claims: dict[str, list[SlotClaim]] = {}
        for claim in (*self.usage.slots(), *(queued.claim for queued in self._queued.values())):
            claims.setdefault(claim.agent_id, []).append(claim)
        return claims

    def _backoff_left(self, agent_id: str) -> float:
        now_ms = self._ledger.now_ms
        return min(max(self._ledger.not_before_ms.get(agent_id, now_ms) - now_ms, 0.0), MAX_AMOUNT)

    def _wait_for(self, agent_id: str) -> float:
        return max(self._shared_wait_for(agent_id), self._backoff_left(agent_id))

    def _shared_wait_for(self, agent_id: str) -> float:
        agent, own = self._core.roster.agents.get(agent_id), self._claims().get(agent_id, ())
        return self._health.condition(agent, own, self._ledger.now_ms).wait_ms if agent else 0.0

    def _next_look(self, queued: _QueuedStep) -> float:
        agent_id = queued.claim.agent_id
        if (backoff := self._backoff_left(agent_id)) and self._full <= {agent_id}:
            return max(backoff, _SOONEST_MS)
        wait_ms = self._wait_for(agent_id) or (_LATEST_MS if self._limits.budget else 0.0)
        if queued.lost_at_ms == self._ledger.now_ms:
            wait_ms = 0.0
        if wait_ms != queued.forecast_ms:
            queued.forecast_ms, queued.moved_ms = wait_ms, self._ledger.now_ms
        standing_ms = _LOOK_AFTER_STANDING * (self._ledger.now_ms - queued.moved_ms)
        soonest_ms = max(_SOONEST_MS * (1 + queued.races_lost), standing_ms)
        # Far back in a queue, it need not look before the queue could have moved at its fastest.
        agent = self._core.roster.agents.get(agent_id)
        turns = self._health.turns_ahead(queued.claim, agent) if agent else 0.0
        latest_ms = _SOONEST_MS * turns
        latest_ms -= (self._ledger.now_ms + latest_ms) % _LATEST_MS  # so such runs wake together
        return min(max(_LOOK_AFTER * wait_ms, soonest_ms), max(_LATEST_MS, latest_ms))

    def _can_start(self, queued: _QueuedStep) -> bool:
        agent = self._core.roster.agents.get(queued.claim.agent_id)
        return (
            agent is not None
            and self._lacks_only_a_slot(queued)
            and self._health.has_turn(queued.claim, agent, self._ledger.now_ms)
        )

    def _lacks_only_a_slot(self, queued: _QueuedStep) -> bool:
        view = self._limits.view(day_of(self._ledger.now_ms))
        has_room = admits(self._limits.budget, view, queued.wanted)
        return has_room and not self._backoff_left(queued.claim.agent_id)


def _last_try_ms(refusals: list[Attempt]) -> float:
    """An hour after the first refusal, or whatever later time an agent named within that hour."""
    hour_ms = refusals[-1].started_ms + TIMEOUT_MS
    return max([hour_ms, *(r.not_before_ms or hour_ms for r in refusals if r.heard_ms < hour_ms)])
