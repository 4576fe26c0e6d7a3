"""What is going on now: unfinished runs, pools, agents and workers. It only reads."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..limits.budget import Budget
from ..limits.periods import day_of, span_of
from ..model.value import Json
from .limits import balance_from
from .rows import name_in
from .schema import ATTEMPTS, SHARING
from .tables import Tables
from .unfinished import LiveAttempt, OpenRun, Unfinished, read_unfinished

_POOLS_IN_3 = "(SELECT DISTINCT pool, NULL AS cap, CAST(NULL AS TEXT) AS period FROM sprix_spend)"
_SPEND = """(SELECT COALESCE(SUM({}), 0) FROM sprix_spend s WHERE s.pool = p.pool AND s.day BETWEEN
    CASE p.period WHEN 'day' THEN :today WHEN 'month' THEN :first ELSE :earliest END AND
    CASE p.period WHEN 'day' THEN :today WHEN 'month' THEN :last ELSE :latest END)"""
_POOLS = f"SELECT pool, cap, period, {_SPEND.format('billed')}, {_SPEND.format('estimated')} FROM"
_SWITCHES = "SELECT agent, is_disabled, switched_by, switched_ms FROM sprix_agents"


def read_status(tables: Tables) -> Json:
    found = read_unfinished(tables)
    return {
        "now_ms": found.now_ms,
        "runs": [_run(run, found) for run in found.runs],
        "pools": sorted(_pools(tables, found), key=lambda pool: pool["name"]),
        "agents": list(_agents(tables, found)),
        "workers": list(_workers(found)),
    }


def _run(run: OpenRun, found: Unfinished) -> Json:
    is_alive = found.is_alive(run.worker)
    return {
        "task_id": run.task_id,
        "status": run.status,
        "code": run.code,
        "age_ms": max(found.now_ms - run.began_ms, 0),
        "idle_ms": max(found.now_ms - run.written_ms, 0),
        "worker": run.worker,
        "worker_alive": is_alive,
        # A blocked or waiting run needs a person, and no worker until then.
        "abandoned": run.status == "running" and not is_alive,
        "saved": run.key is not None,
        "attempts": [{"step": _name(a.step), "agent_id": _name(a.agent)} for a in run.attempts],
        "commands": [
            {"command": command.kind.value, "by": command.by, "asked_ms": command.asked_ms}
            for _, command in run.commands
        ],
    }


def _pools(tables: Tables, found: Unfinished) -> Iterator[Json]:
    """Each for its present period."""
    version, today = tables.database.version(), day_of(found.now_ms)
    if version < SHARING:
        return
    live: defaultdict[str | None, list[LiveAttempt]] = defaultdict(list)
    for attempt in found.attempts:
        live[attempt.pool].append(attempt)
    (first, last), (earliest, latest) = span_of(today, "month"), span_of(today, None)
    days = {"today": today, "first": first, "last": last, "earliest": earliest, "latest": latest}
    select = f"{_POOLS} {'sprix_pools' if version >= ATTEMPTS else _POOLS_IN_3} p"
    for pool, limit, period, billed, estimated in tables.database.query(select, **days):
        span, lapsed, reserved = span_of(today, period), 0.0, 0.0
        for attempt in live[pool]:
            if span.first <= (attempt.day or 0) <= span.last:
                if found.has_lease(attempt.worker):
                    reserved += attempt.reserved or 0.0
                else:
                    lapsed += attempt.reserved or 0.0
        balance = balance_from(billed, estimated, lapsed, reserved)
        left = None if limit is None else limit - balance.spent - reserved
        if left is not None and balance.spent + reserved >= Budget(limit).exhausted_at:
            left = 0.0
        terms = {"name": name_in(pool), "limit": limit, "period": period}
        yield {**terms, **balance._asdict(), "left": left}


def _agents(tables: Tables, found: Unfinished) -> Iterator[Json]:
    live = Counter(
        name_in(a.agent) for a in found.attempts if a.agent and found.has_lease(a.worker)
    )
    rows = tables.database.read(_SWITCHES) if tables.database.version() >= ATTEMPTS else []
    switches = {name_in(agent): switch for agent, *switch in rows}
    for agent_id in sorted({*tables.roster.agents(), *live}):
        is_disabled, by, at_ms = switches.get(agent_id, (False, None, None))
        switch = {"disabled": bool(is_disabled), "switched_by": _name(by), "switched_ms": at_ms}
        yield {"agent_id": agent_id, "live": live[agent_id], **switch}


def _workers(found: Unfinished) -> Iterator[Json]:
    """One that holds nothing lets its lease run out, so that is no sign of death."""
    runs = Counter(run.worker for run in found.runs if run.status == "running")
    live = Counter(attempt.worker for attempt in found.attempts)
    for row in sorted(found.workers.values(), key=lambda row: (row.process or "", row.worker)):
        if row.state == "alive" or runs[row.worker] or live[row.worker]:
            held = {"running": runs[row.worker], "live": live[row.worker]}
            yield {"worker": row.worker, "process": row.process, "state": row.state, **held}


def _name(column: str | None) -> str | None:
    return column and name_in(column)
