"""The limits that workers share, in SQL: agents' slots, pools' money, and agents that are off.

A run plans by what `read` told it. The `guards` then repeat those checks inside the transaction
that reserves, where no other worker can come between the check and the write.
"""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..limits.budget import Balance, Budget
from ..limits.health import Occupancy
from ..limits.periods import Span
from ..running.changes import Changes, Question, SharedState
from .attempts import OF_RUN, number_of, row_key
from .database import Database
from .lease import ALIVE, Lease
from .rows import TASKS_AT_ONCE, among, in_parts, key_column, name_column, name_in
from .schema import ATTEMPTS, SHARING
from .store import Rows, Statement

# A worker that has waited this long for a slot joins a queue, which a busy one cannot overtake.
# Shorter waits are left to chance, which costs no writes.
_QUEUE_AFTER_S = 1.0
# It says again that often that it is waiting, and loses its place after two silences.
_PLACE_KEPT_MS = 2_500
# Answers that are kept for other runs of this worker: one for each pool and agent in a queue.
_ANSWERS_KEPT = 1_000
# Sums in floating point leave less than this share of the costs, once all estimates are replaced.
_RESIDUE = 1e-12
_MOST_SLOTS = 2**62  # that a column holds

_TAKEN_SLOTS = f"sprix_attempts WHERE is_live = 1 AND has_slot = 1 AND worker IN {ALIVE}"
_AHEAD_OF_ME = f"""sprix_waiters other
    WHERE worker <> :me AND written_ms > :now - {_PLACE_KEPT_MS} AND worker IN {ALIVE}
    AND NOT EXISTS (SELECT 1 FROM sprix_waiters mine WHERE mine.worker = :me
        AND mine.agent = other.agent AND mine.queued_ms <= other.queued_ms)"""
_IN_PERIOD = "pool = :pool AND day BETWEEN :first AND :last"


def _sum_of(what: str) -> str:
    return f"(SELECT COALESCE(SUM({what}), 0) FROM sprix_spend WHERE {_IN_PERIOD})"


def _balance_of(reservations: str) -> str:
    """The reservations of a worker whose lease has run out count as spent."""
    return f"""
        SELECT 'balance' AS kind, '' AS name,
            {_sum_of("billed")} AS billed, {_sum_of("estimated")} AS estimated,
            COALESCE(SUM(CASE WHEN worker IN {ALIVE} THEN 0 ELSE reserved END), 0) AS lapsed,
            COALESCE(SUM(CASE WHEN worker IN {ALIVE} THEN reserved ELSE 0 END), 0) AS reserved
        FROM {reservations} AND {_IN_PERIOD}"""


_RESERVATIONS = "sprix_attempts WHERE is_live = 1"
_AGENTS = f"""
    SELECT 'slots', agent, COUNT(*), AVG(expected_ms), MAX(is_trial), 0
    FROM {_TAKEN_SLOTS} GROUP BY agent
    UNION ALL SELECT 'queued', agent, COUNT(*), 0, 0, 0 FROM {_AHEAD_OF_ME} GROUP BY agent
    UNION ALL SELECT 'agent', agent, is_disabled, CASE WHEN trial IS NULL THEN 0 ELSE 1 END, 0, 0
    FROM sprix_agents WHERE is_disabled = 1 OR trial IS NOT NULL"""
_AGENTS_AND_BALANCE = f"{_AGENTS} UNION ALL {_balance_of(_RESERVATIONS)}"

_IS_ENABLED = """NOT EXISTS (SELECT 1 FROM sprix_agents
    WHERE key = :agent_key AND (is_disabled = 1 OR :is_trial = 1 AND trial <> :key))"""
_HAS_SLOTS = f"""
    (SELECT COUNT(*) FROM {_TAKEN_SLOTS} AND agent = :agent AND {{others}})
    + (SELECT COUNT(*) FROM {_AHEAD_OF_ME} AND agent = :agent) <= :most_others"""
# This is `Budget.has_room`.
_HAS_MONEY = f"""EXISTS (SELECT 1 FROM ({_balance_of(_RESERVATIONS + " AND {others}")}) AS pool
    WHERE billed + estimated + lapsed + :more_spent < :exhausted_at
    AND billed + estimated + lapsed + :more_spent + reserved + :own_reserved <= :most_committed)"""

_BEGIN_TRIAL = """
    INSERT INTO sprix_agents (key, agent, trial) SELECT :agent_key, :agent, :key WHERE :allowed
    ON CONFLICT (key) DO UPDATE SET trial = excluded.trial"""
_ALLOW_TRIAL = "UPDATE sprix_agents SET trial = NULL WHERE key = :agent_key AND :allowed"
_SWITCH = """
    INSERT INTO sprix_agents (key, agent, is_disabled, switched_by, switched_ms)
    VALUES (:agent_key, :agent, :is_disabled, :by, :now)
    ON CONFLICT (key) DO UPDATE SET is_disabled = excluded.is_disabled,
        switched_by = excluded.switched_by, switched_ms = excluded.switched_ms"""
_NAME_POOL = """
    INSERT INTO sprix_pools SELECT :pool, :cap, :period WHERE :allowed
    ON CONFLICT (pool) DO UPDATE SET cap = excluded.cap, period = excluded.period"""
_JOIN_QUEUE = """
    INSERT INTO sprix_waiters VALUES (:place, :me, :agent, :now, :now)
    ON CONFLICT (key) DO UPDATE SET written_ms = excluded.written_ms"""
_LEAVE_QUEUE = "DELETE FROM sprix_waiters WHERE key = :place AND :allowed"


def _agent_values(agent_id: str) -> dict[str, object]:
    return {"agent": name_column(agent_id), "agent_key": key_column(agent_id)}


class SqlLimits:
    """One worker's dealings. What it remembers is changed only in the database's turn."""

    def __init__(self, database: Database, lease: Lease) -> None:
        self._database, self._lease, self._me = database, lease, lease.worker
        self._waits: dict[str, tuple[float, bool]] = {}  # by agent: last noted, and whether queued
        self._answers: dict[Question, tuple[float, SharedState]] = {}  # each with its time
        self._named: dict[str | None, Budget] = {}  # as this worker last stored each pool's terms

    # In a run's commit

    def guards(self, changes: Changes, run: Mapping[str, object]) -> Iterator[Statement]:
        """The conditions for its starts. Its own changes count as if they were already stored."""
        rows = changes.attempts
        starts = [row.after for row in rows if row.after.key in changes.reservations]
        numbers = ", ".join(str(number_of(row.after.attempt_id)) for row in rows)
        others = f"NOT ({OF_RUN} AND number IN ({numbers}))"
        own_slots = Counter(row.after.agent_id for row in rows if row.after.has_slot)
        for usage in starts:
            values = {**run, **_agent_values(usage.agent_id), "key": row_key(usage.key)}
            yield _IS_ENABLED, values | {"is_trial": int(usage.is_trial)}
            if (slots := changes.reservations[usage.key]) is not None:
                most_others = min(slots, _MOST_SLOTS) - own_slots[usage.agent_id]
                yield _HAS_SLOTS.format(others=others), values | {"most_others": most_others}
        if starts and (budget := changes.budget):
            span = budget.span(starts[0].day)
            own = [row for row in rows if budget.span(row.after.day) == span]
            money = {
                "more_spent": math.fsum(a.spend.total - b.spend.total for b, a, *_ in own),
                "own_reserved": math.fsum(row.after.reserved for row in own),
                "exhausted_at": budget.exhausted_at,
                "most_committed": budget.most_committed,
            }
            yield (
                _HAS_MONEY.format(others=others),
                {**run, **_pool_values(budget.name, span), **money},
            )

    def statements(self, changes: Changes) -> Iterator[Statement]:
        """What it stores besides the attempts' rows."""
        if (budget := changes.budget) and self._named.get(budget.name) != budget:
            terms = {"cap": budget.limit, "period": budget.period}
            yield _NAME_POOL, {"pool": name_column(budget.name or ""), **terms}
        for agent_id in changes.allowed_trials:
            yield _ALLOW_TRIAL, _agent_values(agent_id)
        for before, usage, *_ in changes.attempts:
            if usage.key in changes.reservations:
                if usage.is_trial:
                    yield _BEGIN_TRIAL, _agent_values(usage.agent_id) | {"key": row_key(usage.key)}
                if self._waits.get(usage.agent_id, (0, False))[1]:
                    yield _LEAVE_QUEUE, {"place": self._place(usage.agent_id)}
            elif before.is_trial and not usage.is_trial:
                yield _ALLOW_TRIAL, _agent_values(usage.agent_id)

    def committed(self, changes: Changes) -> None:
        if changes.budget:
            self._named[changes.budget.name] = changes.budget
        if changes.attempts or changes.allowed_trials:
            self._answers.clear()
        for row in changes.attempts:
            if row.after.key in changes.reservations:
                self._waits.pop(row.after.agent_id, None)

    # The off switch

    def switch(self, agent_id: str, is_disabled: bool, by: str | None) -> None:
        values = {"is_disabled": int(is_disabled), "by": by and name_column(by)}
        self._database.transaction([(_SWITCH, _agent_values(agent_id) | values)], locks_runs=True)

    # Reading

    def read(self, question: Question) -> SharedState:
        """Call it in the database's turn."""
        for agent_id in question.waiting_for:
            self._wait_for(agent_id)
        asked_s, (first, *later) = time.monotonic(), question.spans or [None]
        values = _pool_values(question.pool, first) if first else {}
        rows = self._database.query(
            _AGENTS_AND_BALANCE if first else _AGENTS, me=self._me, **values
        )
        balances = {first: _balance_in(rows)} if first else {}
        balances |= {span: self.balance(question.pool, span) for span in later if span}
        state = _state_in(rows)._replace(balances=balances)
        if len(self._answers) >= _ANSWERS_KEPT:
            self._answers.clear()
        self._answers[question] = asked_s, state
        return state

    def recent(self, question: Question, within_ms: float) -> SharedState | None:
        asked_s, state = self._answers.get(question, (-math.inf, None))
        return state if time.monotonic() - asked_s <= within_ms / 1000 else None

    def ended(self, keys: Collection[str]) -> set[str]:
        by_row_key, found = {row_key(key): key for key in keys}, set[str]()
        for part in in_parts(by_row_key, TASKS_AT_ONCE):
            chosen, values = among("key", part)
            select = f"SELECT key FROM sprix_attempts WHERE {chosen} AND ending IS NOT NULL"
            found.update(by_row_key[key] for (key,) in self._database.query(select, **values))
        return found

    def balance(self, pool: str | None, span: Span) -> Balance:
        statement = _balance_of(self._reservations())
        return _balance_in(self._query(statement, **_pool_values(pool, span)))

    def latest_day(self, pool: str) -> int | None:
        statement = f"""SELECT MAX(day) FROM (
            SELECT MAX(day) AS day FROM sprix_spend WHERE pool = :pool
            UNION ALL SELECT MAX(day) FROM {self._reservations()} AND pool = :pool) AS days"""
        rows = self._query(statement, pool=name_column(pool))
        return rows[0][0] if rows else None

    def _reservations(self) -> str:
        """Reading a pool upgrades nothing, so it may meet the table that version 3 had."""
        return _RESERVATIONS if self._database.version() >= ATTEMPTS else "sprix_holds WHERE 1 = 1"

    def _query(self, statement: str, **values: object) -> Rows:
        has_pools = self._database.version() >= SHARING
        return self._database.query(statement, **values) if has_pools else []

    def _wait_for(self, agent_id: str) -> None:
        now_s = time.monotonic()
        noted_s, _ = self._waits.setdefault(agent_id, (now_s, False))
        if now_s - noted_s > _PLACE_KEPT_MS / 1000:  # that was an earlier wait
            self._waits[agent_id] = now_s, False
        elif now_s - noted_s >= _QUEUE_AFTER_S:
            place = {"place": self._place(agent_id), "agent": name_column(agent_id), "me": self._me}
            self._database.transaction([self._lease.renewal(), (_JOIN_QUEUE, place)])
            self._waits[agent_id] = now_s, True

    def _place(self, agent_id: str) -> str:
        return key_column(self._me + agent_id)


def _pool_values(pool: str | None, span: Span) -> dict[str, object]:
    return {"pool": name_column(pool or ""), "first": span.first, "last": span.last}


def _balance_in(rows: Rows) -> Balance:
    figures: Any = next((row[2:] for row in rows if row[0] == "balance"), [0] * 4)
    return balance_from(*map(float, figures))


def balance_from(billed: float, estimated: float, lapsed: float, reserved: float) -> Balance:
    estimated = lapsed + (estimated if estimated > _RESIDUE * billed else 0.0)
    return Balance(billed + estimated, estimated, reserved)


def _state_in(rows: Rows) -> SharedState:
    slots, on_trial, tried, disabled = dict[str, Occupancy](), set(), [], set()
    for kind, name, first, second, third, _ in rows:
        agent_id = name_in(name)
        if kind in ("slots", "queued"):
            taken, expected_ms = slots.get(agent_id, Occupancy())
            slots[agent_id] = Occupancy(taken + int(first), max(expected_ms, float(second or 0)))
            on_trial.update([agent_id] if third else [])
        elif kind == "agent":
            disabled.update([agent_id] if first else [])
            tried += [agent_id] if second else []
    return SharedState(slots, trials={a: a in on_trial for a in tried}, disabled=disabled)
