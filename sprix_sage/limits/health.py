"""How each agent stands now, as one router's runs have found it: its slots and its cooldown.

Nothing here is learned or saved. Claims are held weakly, so a run that is forgotten frees its own.
The slots of other workers are as a run last saw them in the journal.
"""

import math
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from ..model.agent import Agent
from ..model.checks import MAX_AMOUNT
from ..model.state import Condition

# An agent's first cooldown is short, in case it was a blip. Each one after it is twice as long, up
# to a minute, so that an agent that is back is soon found.
FIRST_COOLDOWN_MS, LONGEST_COOLDOWN_MS = 100.0, 60_000.0
# A cooldown also ends after this many starts elsewhere, since runs need not share a clock.
_COOLDOWN_STARTS = 50
# A refusal comes quickly, so a probe that is still out after this long has got through.
_PROBE_MS = 1_000.0
# A capacity that refusals have shown may have risen. So it grows by this much with each delivery,
# and is forgotten a minute after the last refusal.
_CAPACITY_GROWTH, _CAPACITY_KEPT_MS = 0.1, 60_000.0
# A run that is this late to look for its slot does not hold up those behind it.
_GRACE_MS = 1_000.0


@dataclass(eq=False)
class SlotClaim:
    """A place in an agent's queue, which becomes a concurrency slot."""

    agent_id: str
    expected_ms: float
    since_ms: float
    ticket: int | None = None  # when its step first queued, for this agent or another
    place: int = 0  # in this queue, give or take those ahead that have left
    due_ms: float = math.inf  # when its run will look again
    due_to_start_ms: float = math.inf  # as was first forecast
    key: str | None = None  # of its attempt, once it is a slot
    is_trial: bool = False  # of an unpriced agent


class Occupancy(NamedTuple):
    """The slots that are taken at one agent, and how long each is expected to be, on average."""

    slots: int = 0
    expected_ms: float = 0.0


@dataclass
class _Timer:
    """It runs out at a time, or after a number of starts at any agent."""

    until_ms: float = -math.inf
    length_ms: float = 0.0
    until_starts: float = math.inf

    def left_ms(self, now_ms: float, starts: int) -> float:
        self.until_ms = min(self.until_ms, now_ms + self.length_ms)  # for a clock that is behind
        return max(self.until_ms - now_ms, 0.0) if starts < self.until_starts else 0.0


@dataclass
class _AgentState:
    slots: WeakSet[SlotClaim] = field(default_factory=WeakSet)
    queue: WeakKeyDictionary[SlotClaim, None] = field(default_factory=WeakKeyDictionary)
    places: Iterator[int] = field(default_factory=count)
    last_ticket: int = 0
    elsewhere: Occupancy = field(default_factory=Occupancy)  # by other routers of the journal
    capacity: float = math.inf  # as its refusals have shown
    capacity_timer: _Timer = field(default_factory=_Timer)
    cooldown: _Timer = field(default_factory=_Timer)
    refusals: int = 0  # in a row
    is_down: bool = False  # the last of them found nobody there
    probe: _Timer | None = None  # since then, an attempt has gone to see whether it is back

    def enqueue(self, claim: SlotClaim, ticket: int) -> None:
        """By ticket, so that a step which changes queues cannot be overtaken for ever."""
        behind = []
        if ticket < self.last_ticket:
            behind = [other for other in self.queue if (other.ticket or 0) > ticket]
        claim.ticket, self.last_ticket = ticket, max(ticket, self.last_ticket)
        places = chain([other.place for other in behind], self.places)
        for each, place in zip((claim, *behind), places):
            self.queue.pop(each, None)
            self.queue[each], each.place = None, place

    def catch_up(self, now_ms: float, starts: int) -> None:
        if self.probe and not self.probe.left_ms(now_ms, starts):
            self.is_down, self.probe = False, None
        if not self.capacity_timer.left_ms(now_ms, starts):
            self.capacity = math.inf

    @property
    def taken(self) -> int:
        return len(self.slots) + self.elsewhere.slots

    def room(self, agent: Agent) -> float:
        """One attempt at a time finds out whether an agent that was down is back."""
        room = min(agent.max_concurrent or math.inf, 1.0 if self.is_down else self.capacity)
        return room if room == math.inf else math.floor(room)


class AgentHealth:
    """It is safe from many threads. A copy of a router starts with every agent at rest."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._states: dict[str, _AgentState] = {}
        self._starts, self._tickets = 0, count(1)
        self._tried: set[str] = set()  # unpriced agents that have had their one attempt

    def __reduce__(self) -> tuple[Any, ...]:
        return AgentHealth, ()

    # Slots

    def take(self, claim: SlotClaim, agent: Agent, now_ms: float) -> bool:
        """Give the claim a slot if its turn has come, and otherwise keep its place in the queue."""
        with self._lock:
            state = self._state_of(claim.agent_id)
            if claim.is_trial and claim.agent_id in self._tried:  # another thread was quicker
                return False
            if self._has_turn(state, claim, agent, now_ms):
                state.queue.pop(claim, None)
                state.slots.add(claim)
                self._starts += 1
                if state.is_down:
                    state.probe = self._timer(_PROBE_MS, now_ms)
                if claim.is_trial:
                    self._tried.add(claim.agent_id)
                return True
            if claim not in state.queue:
                state.enqueue(claim, claim.ticket or next(self._tickets))
            return False

    def has_turn(self, claim: SlotClaim, agent: Agent, now_ms: float) -> bool:
        with self._lock:
            return self._has_turn(self._state_of(claim.agent_id), claim, agent, now_ms)

    def _has_turn(self, state: _AgentState, claim: SlotClaim, agent: Agent, now_ms: float) -> bool:
        state.catch_up(now_ms, self._starts)
        free = state.room(agent) - state.taken
        if free <= 0 or state.cooldown.left_ms(now_ms, self._starts):
            return False
        for ahead in state.queue if free < math.inf else ():
            if ahead is claim or free <= 0:
                break
            free -= now_ms <= ahead.due_ms + _GRACE_MS
        return free > 0

    def turns_ahead(self, claim: SlotClaim, agent: Agent) -> float:
        """About how many times each slot must change hands before it is this claim's turn."""
        with self._lock:
            state = self._state_of(claim.agent_id)
            head = next(iter(state.queue), claim) if claim in state.queue else claim
            return (claim.place - head.place) / state.room(agent)

    def adopt(self, claim: SlotClaim) -> SlotClaim:
        """The slot of a restored attempt: the one that it still has here, or else a new one."""
        with self._lock:
            slots = self._state_of(claim.agent_id).slots
            claim = next((slot for slot in slots if slot.key == claim.key), claim)
            slots.add(claim)
            if claim.is_trial:
                self._tried.add(claim.agent_id)
            return claim

    def release(self, claim: SlotClaim) -> None:
        with self._lock:
            if state := self._states.get(claim.agent_id):
                state.slots.discard(claim)
                state.queue.pop(claim, None)

    def see(self, everywhere: Mapping[str, Occupancy]) -> None:
        """Take the journal's count of each agent's slots, which includes this router's own."""
        with self._lock:
            for agent_id in self._states.keys() | everywhere.keys():
                state = self._state_of(agent_id)
                slots, expected_ms = everywhere.get(agent_id, Occupancy())
                state.elsewhere = Occupancy(max(slots - len(state.slots), 0), expected_ms)

    def slots_beyond(
        self, everywhere: Mapping[str, Occupancy], agents: Mapping[str, Agent]
    ) -> list[str]:
        """The keys of the slots at each agent that is full by our count, but not the journal's."""
        keys: list[str] = []
        with self._lock:
            for agent_id, state in self._states.items():
                most = (agent := agents.get(agent_id)) and agent.max_concurrent
                if most and len(state.slots) >= most > everywhere.get(agent_id, Occupancy()).slots:
                    keys += (slot.key for slot in state.slots if slot.key)
        return keys

    def free(self, keys: Collection[str]) -> None:
        with self._lock:
            for state in self._states.values() if keys else ():
                state.slots -= {slot for slot in state.slots if slot.key in keys}

    # Unpriced agents

    def trials(self) -> dict[str, bool]:
        """The agents that have had their one attempt, and whether it is still live."""
        with self._lock:
            return {
                agent_id: any(slot.is_trial for slot in self._state_of(agent_id).slots)
                for agent_id in self._tried
            }

    def allow_trials(self, agent_ids: Collection[str]) -> None:
        with self._lock:
            self._tried.difference_update(agent_ids)

    # Cooldowns

    def delivered(self, agent_id: str, now_ms: float) -> None:
        with self._lock:
            state = self._state_of(agent_id)
            state.capacity += _CAPACITY_GROWTH
            if state.is_down or not state.cooldown.left_ms(now_ms, self._starts):
                state.cooldown, state.refusals, state.is_down = _Timer(), 0, False

    def start_cooldown(
        self, agent_id: str, is_down: bool, retry_after_ms: float | None, now_ms: float
    ) -> None:
        """The agent was busy, or could not be reached, so every run leaves it alone for a while.

        Call it once the refused attempt's slot has been released.
        """
        with self._lock:
            state = self._state_of(agent_id)
            state.catch_up(now_ms, self._starts)
            state.is_down, state.probe = is_down, None
            if not is_down:
                state.capacity = min(state.capacity, max(state.taken, 1))
                state.capacity_timer = _Timer(now_ms + _CAPACITY_KEPT_MS, _CAPACITY_KEPT_MS)
            left_ms = state.cooldown.left_ms(now_ms, self._starts)
            state.refusals += not left_ms  # attempts that are refused together count as one
            length_ms = cooldown_ms(state.refusals) if retry_after_ms is None else retry_after_ms
            state.cooldown = self._timer(min(max(length_ms, left_ms), LONGEST_COOLDOWN_MS), now_ms)

    def _timer(self, length_ms: float, now_ms: float) -> _Timer:
        return _Timer(now_ms + length_ms, length_ms, self._starts + _COOLDOWN_STARTS)

    # Reading

    def condition(self, agent: Agent, own: Collection[SlotClaim], now_ms: float) -> Condition:
        """How the agent stands for the run that has these claims on it."""
        with self._lock:
            return self._condition(self._state_of(agent.agent_id), agent, own, now_ms)

    def conditions(
        self, agents: Mapping[str, Agent], own: Mapping[str, Collection[SlotClaim]], now_ms: float
    ) -> dict[str, Condition]:
        """The same for every agent that is not at rest."""
        found = {}
        with self._lock:
            for agent_id, state in list(self._states.items()):
                agent, is_in_use = agents.get(agent_id), state.taken or state.queue
                if agent and (is_in_use or state.refusals):
                    found[agent_id] = self._condition(state, agent, own.get(agent_id, ()), now_ms)
                elif not is_in_use:
                    del self._states[agent_id]
        return found

    def _condition(
        self, state: _AgentState, agent: Agent, own: Collection[SlotClaim], now_ms: float
    ) -> Condition:
        state.catch_up(now_ms, self._starts)
        wait_ms, health = state.cooldown.left_ms(now_ms, self._starts), 1.0
        if wait_ms and state.is_down:
            health = 0.5**state.refusals
        elif wait_ms:  # the longer it stays busy, the likelier that its quota is spent
            health = 1.0 - cooldown_ms(state.refusals - 1) / LONGEST_COOLDOWN_MS

        ahead, head = len(state.queue), next(iter(state.queue), None)
        for claim in own:
            if head and claim in state.queue:
                ahead = min(ahead, claim.place - head.place)
        load = ahead + state.taken - sum(claim in state.slots for claim in own)
        room = state.room(agent)
        if (must_end := load + 1 - room) > 0:
            claims = list(state.slots) or list(filter(None, [head]))
            usual_ms = sum(claim.expected_ms for claim in claims) / max(len(claims), 1)
            usual_ms = state.elsewhere.expected_ms if state.elsewhere.slots else usual_ms
            wait_ms += (must_end - 0.5) * max(usual_ms, 1.0) / room
        return Condition(health, min(wait_ms, MAX_AMOUNT), load, occupancy=min(load / room, 1.0))

    def _state_of(self, agent_id: str) -> _AgentState:
        if agent_id not in self._states:
            self._states[agent_id] = _AgentState()
        return self._states[agent_id]


def cooldown_ms(refusals: int) -> float:
    """How long an agent is left alone after this many refusals in a row, unless it names a time."""
    doublings = min(refusals - 1, math.ceil(math.log2(LONGEST_COOLDOWN_MS / FIRST_COOLDOWN_MS)))
    return min(FIRST_COOLDOWN_MS * math.pow(2.0, doublings), LONGEST_COOLDOWN_MS)
