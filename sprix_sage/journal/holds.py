"""The seats and the money that workers hold, and what each pool has spent.

A hold is one live attempt's seat and reservation. A charge is what an attempt has cost, as last
told, and the spend of a pool's day is the sum of its charges. Writers of all three take turns.
"""

import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakSet

from ..limits.health import Occupancy
from ..limits.periods import Span, span_of
from ..running.ledger import ROUNDING
from ..running.pool import Balance
from ..running.sharing import Hold, Posting, RunName
from .database import Database, Statement
from .lease import ALIVE, Lease
from .rows import PAGE, key_column, name_column, name_in
from .runs import NOT_FENCED, RunTable, fence_values, taken_error
from .schema import SHARING

T = TypeVar("T")

# A worker that has waited this long for a seat joins a queue, which a busy one cannot overtake.
# Shorter waits are left to chance, which costs no writes.
_QUEUE_AFTER_S = 1.0
# It says again that often that it is waiting, and loses its place after two silences.
_PLACE_KEPT_MS = 2_500
# As often as a waiting run ever looks, so a look this recent is as good as a new one.
_RECENT_S = 0.01
# A worker that was frozen finds its holds as it left them, unless it was gone for a day.
_GONE_MS = 86_400_000
# Attempts in one transaction, when a long run is taken over: no lock is held for long.
_BATCH = 50
# Sums in floating point leave less than this share of the bills, once all estimates are replaced.
_RESIDUE = 1e-12

_TAKES_A_SEAT = f"""h.worker IN {ALIVE} AND (h.queued_ms IS NULL OR (
    h.worker <> :me AND h.written_ms > :now - {_PLACE_KEPT_MS} AND NOT EXISTS (
        SELECT 1 FROM sprix_holds mine
        WHERE mine.worker = :me AND mine.agent = h.agent AND mine.queued_ms <= h.queued_ms)))"""
_IN_PERIOD = "pool = :pool AND day BETWEEN :first AND :last"
_SUM = f"(SELECT COALESCE(SUM({{}}), 0) FROM sprix_spend WHERE {_IN_PERIOD})"

_HOLD = """
    INSERT INTO sprix_holds
        (key, run, worker, agent, expected_ms, pool, day, reserved, is_blind, written_ms)
    SELECT :key, :run, :me, :agent, :expected_ms, :pool, :day, {}, :is_blind, :now"""
_HAS_SEAT = f"""
    AND (SELECT COUNT(*) FROM sprix_holds h WHERE agent = :agent AND {_TAKES_A_SEAT}) < :seats"""
_HAS_MONEY = f"""
    AND {_SUM.format("billed + estimated")}
        + (SELECT COALESCE(SUM(reserved), 0) FROM sprix_holds WHERE {_IN_PERIOD}) <= :most_before
    AND NOT EXISTS (SELECT 1 FROM sprix_charges WHERE key = :key)"""
_IS_ONLY_BLIND = f"""
    AND NOT EXISTS (
        SELECT 1 FROM sprix_holds WHERE {_IN_PERIOD} AND is_blind = 1 AND worker IN {ALIVE})"""
_LEAVE_QUEUE = "DELETE FROM sprix_holds WHERE key = :place AND EXISTS ({})".format(
    "SELECT 1 FROM sprix_holds WHERE key = :key"
)
_JOIN_QUEUE = """
    INSERT INTO sprix_holds (key, worker, agent, queued_ms, written_ms)
    VALUES (:place, :me, :agent, :now, :now)
    ON CONFLICT (key) DO UPDATE SET written_ms = excluded.written_ms"""
_GIVE_BACK = "DELETE FROM sprix_holds WHERE key = :key AND worker = :me"

# An attempt is charged where it was reserved. If it has left no row, its run's word is taken.
_OPEN_CHARGE = """
    INSERT INTO sprix_charges
    SELECT :key, COALESCE(MAX(pool), :pool), COALESCE(MAX(day), :day),
        CASE COUNT(*) WHEN 0 THEN :was_billed ELSE 0 END,
        CASE COUNT(*) WHEN 0 THEN :was_estimated ELSE 0 END, 0, :now
    FROM sprix_holds WHERE key = :key AND pool IS NOT NULL
    ON CONFLICT DO NOTHING"""
# As in a pool of one process, a copy of a run may be behind, so no bill is undone, and no end. All
# that counts from a run's earlier holder is a higher bill.
_IS_NEWS = f"""(billed < :billed OR {NOT_FENCED} AND (has_ended + :has_ended = 0
    OR billed = :billed AND :has_ended = 1 AND (has_ended = 0 OR estimated > :estimated)))"""
_BILLED = "CASE WHEN billed < :billed THEN :billed ELSE billed END"
_ADD_TO_SPEND = """
    ON CONFLICT (pool, day) DO UPDATE SET
        billed = sprix_spend.billed + excluded.billed,
        estimated = sprix_spend.estimated + excluded.estimated"""
_CHARGE = (
    _OPEN_CHARGE,
    f"""INSERT INTO sprix_spend
    SELECT pool, day, {_BILLED} - billed, :estimated - estimated
    FROM sprix_charges WHERE key = :key AND {_IS_NEWS} {_ADD_TO_SPEND}""",
    f"""UPDATE sprix_charges SET billed = {_BILLED},
        estimated = CASE WHEN {_IS_NEWS} THEN :estimated ELSE estimated END,
        has_ended = CASE WHEN :has_ended = 1 AND {NOT_FENCED} THEN 1 ELSE has_ended END
    WHERE key = :key""",
)
_STILL_RESERVED = """COALESCE((
    SELECT CASE WHEN has_ended = 1 OR billed - :billed > :reserved THEN 0
        ELSE :reserved - (billed - :billed) END
    FROM sprix_charges WHERE key = :key), :reserved)"""
_KEEP = f"""{_HOLD.format(_STILL_RESERVED)} WHERE {NOT_FENCED}
    ON CONFLICT (key) DO UPDATE SET
        worker = excluded.worker, agent = excluded.agent, reserved = excluded.reserved"""
_RELEASE = f"DELETE FROM sprix_holds WHERE key = :key AND {NOT_FENCED}"

_SEATS = f"""
    SELECT agent, COUNT(*), COALESCE(AVG(expected_ms), 0) FROM sprix_holds h
    WHERE agent IS NOT NULL AND {_TAKES_A_SEAT} GROUP BY agent"""
_BALANCE = f"""
    SELECT {_SUM.format("billed")}, {_SUM.format("estimated")},
        COALESCE(SUM(reserved * (1 - is_live)), 0), COALESCE(SUM(reserved * is_live), 0),
        COALESCE(MAX(is_blind * is_live), 0)
    FROM (
        SELECT reserved, is_blind, CASE WHEN worker IN {ALIVE} THEN 1 ELSE 0 END AS is_live
        FROM sprix_holds WHERE {_IN_PERIOD}) AS held"""
_LATEST_DAY = """
    SELECT MAX(day) FROM (
        SELECT MAX(day) AS day FROM sprix_spend WHERE pool = :pool
        UNION ALL SELECT MAX(day) FROM sprix_holds WHERE pool = :pool) AS days"""


def _forgetting(which: str, **values: object) -> list[Statement]:
    """Free these holds' seats, and charge their reservations, since agents may be at work."""
    with_money = f"FROM sprix_holds WHERE pool IS NOT NULL AND {which}"
    statements = (
        f"""INSERT INTO sprix_spend SELECT pool, day, 0, SUM(reserved)
        {with_money} GROUP BY pool, day {_ADD_TO_SPEND}""",
        f"""INSERT INTO sprix_charges SELECT key, pool, day, 0, reserved, 0, :now {with_money}
        ON CONFLICT (key) DO UPDATE SET estimated = sprix_charges.estimated + excluded.estimated""",
        f"DELETE FROM sprix_holds WHERE {which}",
    )
    return [(statement, values) for statement in statements]


@dataclass(slots=True)
class _Held:
    run: RunName
    copies: WeakSet[Hold] = field(default_factory=WeakSet)  # one for each copy of the run
    dropped_s: float | None = None  # when it was first found to have none


class HoldTable:
    """One worker's dealings. What it remembers is changed only in the database's turn."""

    def __init__(self, database: Database, lease: Lease, runs: RunTable) -> None:
        self._database, self._lease, self._runs, self._me = database, lease, runs, lease.worker
        self.journal_id, self.has_seats = database.journal_id, False
        self._held: dict[str, _Held] = {}  # by key
        self._waits: dict[str, tuple[float, bool]] = {}  # by agent: last noted, and whether queued
        self._recent: dict[object, tuple[float, Any]] = {}
        lease.tidy = self._tidy

    # Changing them

    def take(self, hold: Hold) -> bool:
        self.has_seats |= hold.seats is not None
        return self._in_turn(lambda: self._take(hold))

    def _take(self, hold: Hold) -> bool:
        values = self._values(hold, hold.wanted.left, hold.seats is not None)
        conditions = NOT_FENCED + (_HAS_SEAT if hold.seats is not None else "")
        if pool := hold.pool:
            most = min(pool.limit * ROUNDING - hold.wanted.left, pool.limit / ROUNDING)
            values |= {"most_before": most, **span_of(hold.day, pool.period)._asdict()}
            conditions += _HAS_MONEY + (_IS_ONLY_BLIND if hold.wanted.is_blind else "")
        before = [_GIVE_BACK] if hold.may_be_stored else []
        after = [_LEAVE_QUEUE] if self._waits.get(hold.agent_id, (0, False))[1] else []
        statements = (
            *before,
            f"{_HOLD.format(':reserved')} WHERE {conditions} ON CONFLICT DO NOTHING",
            *after,
        )
        values["place"] = self._place(hold.agent_id) if after else None
        hold.may_be_stored = True
        counts = self._lease.holding(*((each, values) for each in statements), exclusive=True)
        if counts[len(before)]:
            self._keep(hold)
            self._waits.pop(hold.agent_id, None)
            return True
        hold.may_be_stored = False
        return self._clear_the_way(hold, values) and self._take(hold)

    def _clear_the_way(self, hold: Hold, values: Mapping[str, object]) -> bool:
        """Whether another copy of the run had begun this attempt. What that cost still stands."""
        tables = "sprix_holds", "sprix_charges"
        is_there = " OR ".join(f"EXISTS (SELECT 1 FROM {t} WHERE key = :key)" for t in tables)
        ((is_ours, is_in_the_way),) = self._database.query(
            f"SELECT {NOT_FENCED}, {is_there}", **values
        )
        if not is_ours:
            raise taken_error(hold.run.task_id)
        if is_in_the_way:
            keys = {"key": values["key"], "other": uuid.uuid4().hex}
            moves = [(f"UPDATE {t} SET key = :other WHERE key = :key", keys) for t in tables]
            self._database.together(moves, exclusive=True)
            if held := self._held.pop(str(keys["key"]), None):
                self._held[str(keys["other"])] = held
        return bool(is_in_the_way)

    def give_back(self, hold: Hold) -> None:
        def if_taken() -> None:
            if hold.may_be_stored:
                values = {"key": key_column(hold.key), "me": self._me}
                self._database.together([(_GIVE_BACK, values)], exclusive=True)
                self._held.pop(key_column(hold.key), None)

        self._in_turn(if_taken)

    def post(self, postings: Sequence[Posting]) -> None:
        self._in_turn(lambda: self._post(postings))

    def take_over(self, run: RunName, postings: Sequence[Posting]) -> None:
        values, whole_run = fence_values(run, self._me), f"run = :run AND {NOT_FENCED}"
        if not (postings or self._query(f"SELECT 1 FROM sprix_holds WHERE {whole_run}", **values)):
            return
        live = [posting for posting in postings if posting.held]
        ended = [posting for posting in postings if not posting.held and posting.hold.pool]
        self._in_turn(lambda: self._post(live, _forgetting(whole_run, **values)))
        for first in range(0, len(ended), _BATCH):
            self.post(ended[first : first + _BATCH])

    def _post(self, postings: Sequence[Posting], first: Sequence[Statement] = ()) -> None:
        statements = list(first)
        for hold, before, after, held, is_seated in postings:
            self.has_seats |= hold.seats is not None
            values = self._values(hold, held.left if held else 0.0, is_seated)
            values |= {"was_billed": before.billed, "was_estimated": before.estimated}
            values |= after._asdict() | {"has_ended": int(held is None)}
            changes = *(_CHARGE if hold.pool else ()), _KEEP if held else _RELEASE
            statements += [(change, values) for change in changes]
        if any(posting.held for posting in postings):
            self._lease.holding(*statements, exclusive=True)
        else:
            self._database.together(statements, exclusive=True)
        for posting in postings:
            if posting.held:
                self._keep(posting.hold)
            else:
                self._held.pop(key_column(posting.hold.key), None)

    def _keep(self, hold: Hold) -> None:
        held = self._held.setdefault(key_column(hold.key), _Held(hold.run))
        held.copies.add(hold)
        held.dropped_s = None

    def _values(self, hold: Hold, reserved: float, is_seated: bool) -> dict[str, Any]:
        has_seat = is_seated and hold.seats is not None
        return {
            **fence_values(hold.run, self._me),
            "key": key_column(hold.key),
            "agent": name_column(hold.agent_id) if has_seat else None,
            "seats": hold.seats and min(hold.seats, 2**62),  # what a column holds
            "expected_ms": hold.expected_ms,
            "pool": hold.pool and name_column(hold.pool.name),
            "day": hold.day,
            "reserved": reserved,
            "is_blind": int(hold.wanted.is_blind),
        }

    # Reading them

    def seats(self, waiting_for: Collection[str], may_be_recent: bool) -> Mapping[str, Occupancy]:
        def look() -> Mapping[str, Occupancy]:
            for agent_id in waiting_for:
                self._wait_for(agent_id)
            rows = self._shared(may_be_recent, _SEATS, me=self._me)
            return {name_in(agent): Occupancy(count, float(ms)) for agent, count, ms in rows}

        return self._in_turn(look)

    def _wait_for(self, agent_id: str) -> None:
        now_s = time.monotonic()
        noted_s, _ = self._waits.setdefault(agent_id, (now_s, False))
        if now_s - noted_s > _PLACE_KEPT_MS / 1000:  # that was an earlier wait
            self._waits[agent_id] = now_s, False
        elif now_s - noted_s >= _QUEUE_AFTER_S:
            place = {"place": self._place(agent_id), "agent": name_column(agent_id)}
            self._lease.holding((_JOIN_QUEUE, place | {"me": self._me}))
            self._waits[agent_id] = now_s, True

    def _place(self, agent_id: str) -> str:
        return key_column(self._me + agent_id)

    def balance(self, pool: str, span: Span, may_be_recent: bool = False) -> Balance:
        values = {"pool": name_column(pool), **span._asdict()}
        rows = self._in_turn(lambda: self._shared(may_be_recent, _BALANCE, **values))
        billed, estimated, lapsed, reserved, is_blind = map(float, rows[0] if rows else [0] * 5)
        estimated = lapsed + (estimated if estimated > _RESIDUE * billed else 0.0)
        return Balance(billed + estimated, estimated, reserved, bool(is_blind))

    def latest_day(self, pool: str) -> int | None:
        rows = self._query(_LATEST_DAY, pool=name_column(pool))
        return rows[0][0] if rows else None

    def _shared(self, may_be_recent: bool, statement: str, **values: object) -> Any:
        question, now_s = (statement, *values.values()), time.monotonic()
        self._recent = {q: seen for q, seen in self._recent.items() if now_s - seen[0] < _RECENT_S}
        if not (may_be_recent and question in self._recent):
            self._recent[question] = now_s, self._query(statement, **values)
        return self._recent[question][1]

    def _query(self, statement: str, **values: object) -> Any:
        """Reading upgrades nothing, and an older journal holds nothing."""
        has_tables = self._database.version() >= SHARING
        return self._database.query(statement, **values) if has_tables else []

    # Holds that nobody will settle

    def _in_turn(self, action: Callable[[], T]) -> T:
        def after_the_forgotten() -> T:
            self._forget(self._find_forgotten())
            return action()

        return self._database.in_turn(after_the_forgotten)

    def _find_forgotten(self) -> list[str]:
        """Note when each hold was first seen with no run, and give the keys whose time is up.

        A saved run may be taken up again: within a lease, or whenever a person answers it.
        """
        now_s, keys = time.monotonic(), []
        for key, held in self._held.items():
            if not held.copies and (status := self._runs.status_of(held.run)) != "waiting":
                held.dropped_s = held.dropped_s or now_s
                if not status or now_s - held.dropped_s >= self._lease.lease_ms / 1000:
                    keys.append(key)
        return keys

    def _forget(self, keys: Collection[str]) -> None:
        mine = "key = :key AND worker = :me"
        if statements := [s for key in keys for s in _forgetting(mine, key=key, me=self._me)]:
            self._database.together(statements, exclusive=True)
        for key in keys:
            self._held.pop(key, None)

    def _tidy(self) -> None:
        """Forget what no run here refers to, as after a `take_run` that led to nothing."""
        mine = "SELECT key, written_ms < :now - :for_ms FROM sprix_holds WHERE worker = :me"
        for_ms = max(self._lease.lease_ms, _PLACE_KEPT_MS)
        is_old = dict(self._query(mine, me=self._me, for_ms=for_ms))
        self._held = {k: held for k, held in self._held.items() if held.copies or k in is_old}
        self._in_turn(lambda: self._forget([k for k in is_old.keys() - self._held if is_old[k]]))
        gone = f"FROM sprix_workers WHERE expires_ms < :now - {_GONE_MS}"
        if self._query(f"SELECT 1 {gone} LIMIT 1"):
            forgetting = _forgetting(f"worker IN (SELECT worker {gone})")
            self._database.together([*forgetting, (f"DELETE {gone}", {})], exclusive=True)

    def end_lease(self) -> None:
        def end() -> None:
            if self._lease.has_begun:
                self._lease.has_begun, me = False, {"me": self._me}
                leave = "DELETE FROM sprix_workers WHERE worker = :me", me
                self._database.together([*_forgetting("worker = :me", **me), leave], exclusive=True)

        self._lease.stop()
        self._database.in_turn(end)

    def prune(self, before_ms: float) -> None:
        """A pool's spend stays. For later news of an attempt, it takes the run's word."""
        is_settled = "key NOT IN (SELECT key FROM sprix_holds)"
        old = f"SELECT key FROM sprix_charges WHERE written_ms < :before_ms AND {is_settled}"
        page = f"DELETE FROM sprix_charges WHERE key IN ({old} LIMIT {PAGE})"
        while self._database.together([(page, {"before_ms": before_ms})], exclusive=True)[0]:
            pass
