"""The table of attempts: one row for each, with its cost, its slot, its score and its verdict.

A pool's spend for a day is the sum of its attempts' costs. It is kept as a running total, in
`sprix_spend`, so that it outlasts their rows. Every statement here keeps the two in step.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ..running.changes import AttemptChange, RunName
from ..running.end_reasons import EndReason
from .rows import key_column, name_column, task_column
from .store import Statement

OF_RUN = "task = :task AND run_id = :run_id"
THE_ATTEMPT = f"{OF_RUN} AND number = :number"
# 128 bits of a key's hash: no two attempts will collide.
KEY_LENGTH = 32

_ADD_TO_SPEND = """
    ON CONFLICT (pool, day) DO UPDATE SET
        billed = sprix_spend.billed + excluded.billed,
        estimated = sprix_spend.estimated + excluded.estimated"""
# These are `Usage.revised`. All that counts from a run's earlier holder is a higher cost.
_IS_NEWER = """(billed < :billed OR :is_stale = 0 AND (:is_late = 0 OR ending IS NOT NULL) AND (
    ending IS NULL AND :has_ended = 0
    OR billed = :billed AND :has_ended = 1 AND (ending IS NULL OR estimated >= :estimated)))"""
# A late cost may come from a copy that thinks the attempt over, while its holder has it live.
_IS_ANOTHERS = "is_live = 1 AND :is_late = 1"
_ESTIMATED = f"CASE WHEN {_IS_ANOTHERS} THEN estimated ELSE :estimated END"
_BILLED = "CASE WHEN billed < :billed THEN :billed ELSE billed END"
_RESERVED = f"""CASE
    WHEN {_IS_ANOTHERS} AND reserved > :billed - billed THEN reserved - (:billed - billed)
    WHEN ending IS NOT NULL OR {_IS_ANOTHERS} OR billed - :billed > :reserved THEN 0
    ELSE :reserved - ({_BILLED} - :billed) END"""
_HAS_NO_ROW = "NOT EXISTS (SELECT 1 FROM sprix_attempts WHERE key = :key AND pool IS NOT NULL)"
# An attempt is charged where it was reserved. With no row that says where, its run's word is taken.
_CHARGE = f"""
    INSERT INTO sprix_spend SELECT * FROM (
        SELECT pool, day, {_BILLED} - billed AS billed, {_ESTIMATED} - estimated AS estimated
        FROM sprix_attempts WHERE key = :key AND pool IS NOT NULL AND {_IS_NEWER}
        UNION ALL
        SELECT :pool, :day, :billed - :was_billed, :estimated - :was_estimated
        WHERE :has_pool = 1 AND :is_stale = 0 AND {_HAS_NO_ROW}) AS change
    WHERE :allowed AND (billed <> 0 OR estimated <> 0) {_ADD_TO_SPEND}"""
_SET_COST = f"""
    UPDATE sprix_attempts SET billed = {_BILLED}, estimated = {_ESTIMATED}, reserved = {_RESERVED},
        is_priced = :is_priced, resends = :resends, repeated = :repeated
    WHERE key = :key AND {_IS_NEWER} AND :allowed"""
_INSERT = """
    INSERT INTO sprix_attempts (
        key, task, run_id, number, step, weight, agent, pool, day, billed, estimated, reserved,
        is_priced, resends, repeated, worker, is_live, has_slot, is_trial, expected_ms, ending,
        took_ms, score, written_ms)
    SELECT :key, :task, :run_id, :number, :step, :weight, :agent, :pool, :day, :billed, :estimated,
        :reserved, :is_priced, :resends, :repeated, :worker, 1 - :has_ended, :has_slot, :is_trial,
        :expected_ms, :ending, :took_ms, :score, :now
    WHERE :allowed"""
_IF_OPEN = "CASE WHEN sprix_attempts.ending IS NULL THEN excluded.{0} ELSE sprix_attempts.{0} END"
_OF_A_LIVE_ONE = "worker", "is_live", "has_slot", "is_trial", "ending", "took_ms", "written_ms"
_SET_STATE = f"""{_INSERT} ON CONFLICT (key) DO UPDATE SET
    {", ".join(f"{column} = {_IF_OPEN.format(column)}" for column in _OF_A_LIVE_ONE)},
    task = excluded.task, run_id = excluded.run_id, number = excluded.number, step = excluded.step,
    weight = excluded.weight, agent = excluded.agent, expected_ms = excluded.expected_ms,
    reserved = CASE WHEN excluded.ending IS NULL THEN sprix_attempts.reserved ELSE 0 END,
    pool = COALESCE(sprix_attempts.pool, excluded.pool), is_from_log = 0,
    score = COALESCE(excluded.score, sprix_attempts.score)
    WHERE :is_late = 0 OR sprix_attempts.ending IS NOT NULL"""
# Another copy of the run may have begun this attempt. What that was charged stays in the spend.
# The caller's own log is written before the commit, so `append` may have made a row for it too.
_DELETE = f"""
    DELETE FROM sprix_attempts
    WHERE (key = :key OR {THE_ATTEMPT} AND is_from_log = 1) AND :allowed"""

HAS_NO_VERDICT = f"""
    NOT EXISTS (SELECT 1 FROM sprix_attempts WHERE {THE_ATTEMPT} AND verdict IS NOT NULL)"""
SET_VERDICT = f"""
    UPDATE sprix_attempts SET verdict = :verdict, is_audit = :is_audit
    WHERE {THE_ATTEMPT} AND verdict IS NULL AND :allowed"""


def run_values(run: RunName) -> dict[str, Any]:
    return {"task": task_column(run.task_id), "run_id": task_column(run.run_id)}


def number_of(attempt_id: str) -> int:
    return int(attempt_id.rpartition("#")[-1])


def row_key(key: str) -> str:
    return key_column(key)[:KEY_LENGTH]


def row_values(change: AttemptChange, pool: str | None, worker: str) -> dict[str, Any]:
    """With `run_values`, all that the statements here need."""
    before, usage, attempt, weight = change
    has_score = attempt.has_result and attempt.ending in (EndReason.COMPLETED, EndReason.WORK)
    return {
        "key": row_key(usage.key),
        "number": number_of(usage.attempt_id),
        "step": name_column(attempt.requirement),
        "weight": weight,
        "agent": name_column(usage.agent_id),
        "pool": pool,
        "has_pool": int(pool is not None),
        "day": usage.day,
        "was_billed": before.spend.billed,
        "was_estimated": before.spend.estimated,
        "billed": usage.spend.billed,
        "estimated": usage.spend.estimated,
        "reserved": usage.reserved,
        "is_priced": int(attempt.cost is not None or usage.spend.total + usage.reserved > 0),
        "resends": attempt.resends,
        "repeated": attempt.repeated,
        "worker": None if usage.has_ended else worker,
        "has_ended": int(usage.has_ended),
        "has_slot": int(usage.has_slot),
        "is_trial": int(usage.is_trial),
        "expected_ms": usage.expected_ms,
        "ending": attempt.ending and attempt.ending.value,
        "took_ms": attempt.worked_ms(attempt.heard_ms) if usage.has_ended else None,
        "score": attempt.quality if has_score else None,
        "is_stale": 0,
    }


def reserving(values: Mapping[str, object]) -> Iterator[Statement]:
    yield _DELETE, values
    yield _INSERT, values


def unreserving(values: Mapping[str, object]) -> Iterator[Statement]:
    yield f"{_DELETE} AND worker = :worker", values
    yield "UPDATE sprix_agents SET trial = NULL WHERE trial = :key", values


def settling(values: Mapping[str, object]) -> Iterator[Statement]:
    yield _CHARGE, values
    yield _SET_COST, values
    if not values["is_stale"]:
        yield _SET_STATE, values


def releasing(which: str, values: Mapping[str, object]) -> list[Statement]:
    """Free these live attempts' slots, and charge their reservations, as agents may be at work."""
    rows = f"is_live = 1 AND {which} AND :allowed"
    charge = f"""
        INSERT INTO sprix_spend SELECT pool, day, 0, SUM(reserved) FROM sprix_attempts
        WHERE pool IS NOT NULL AND {rows} GROUP BY pool, day {_ADD_TO_SPEND}"""
    release = f"""
        UPDATE sprix_attempts
        SET estimated = estimated + reserved, reserved = 0, is_live = 0, has_slot = 0, worker = NULL
        WHERE {rows}"""
    return [(charge, values), (release, values)]
