"""The records that a router writes. None grows with the roster."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..core import PLANS_RECORDED, DecisionEntry, TracedDecision
from ..learning.snapshot import Snapshot, read_snapshot, write_snapshot
from ..learning.update import Update
from ..model import checks
from ..model.errors import NoRouteError
from ..model.value import to_json, unchecked
from ..routing.census import Reasons
from ..routing.eligibility import most_telling
from ..routing.trace import RoutingTrace

Record = dict[str, Any]
Change = Update | Snapshot  # a snapshot replaces all that came before it

EVIDENCE, RESTORE, TRACE, NO_ROUTE = OWN_KINDS = ("evidence", "restore", "trace", "no_route")

# Of the agents left out, as many as a reader would look through are named. The rest are counted.
_NAMED = 20


def change_record(change: Change) -> Record:
    if isinstance(change, Update):
        return {"kind": EVIDENCE, **change.to_dict()}
    return {"kind": RESTORE, "snapshot": write_snapshot(change)}


def read_change(record: Record) -> Change:
    fields = dict(record)
    if fields.pop("kind", None) == EVIDENCE:
        return Update.from_dict(fields)
    return read_snapshot(fields.get("snapshot"))


def decision_record(entry: DecisionEntry) -> Record:
    return trace_record(*entry) if isinstance(entry, TracedDecision) else no_route_record(*entry)


def trace_record(trace: RoutingTrace, unexamined: int) -> Record:
    fields = {name: getattr(trace, name) for name in RoutingTrace.__dataclass_fields__} | {
        "alternatives": tuple(
            plan
            for rank, plan in enumerate(trace.alternatives)
            if rank < PLANS_RECORDED or plan is trace.selected
        ),
        "prefiltered_agents": trace.prefiltered_agents[:_NAMED],
        "excluded_agents": _named(trace.excluded_agents),
    }
    counts = {
        "prefiltered": len(trace.prefiltered_agents),
        **_count(trace.excluded_agents),
        "unexamined": unexamined,
    }
    brief = unchecked(RoutingTrace, **fields).to_dict()
    return {"kind": TRACE, "task_id": trace.task.task_id, "trace": brief, "counts": counts}


def read_trace(record: Mapping[str, Any]) -> RoutingTrace:
    return RoutingTrace.from_dict(record.get("trace", {}))


def read_counted_trace(record: Mapping[str, Any]) -> RoutingTrace:
    """The trace, if the counts beside it are sound too."""
    counts = checks.mapping(lambda count, _: count)(record.get("counts"), "counts")
    for name in ("prefiltered", "excluded", "unexamined"):
        checks.count(counts.get(name), f"the count of {name} agents")
    checks.mapping(checks.count)(counts.get("reasons"), "the counts of reasons")
    return read_trace(record)


def no_route_record(task_id: str, error: NoRouteError) -> Record:
    return {
        "kind": NO_ROUTE,
        "task_id": task_id,
        "reason": str(error),
        "excluded_agents": to_json(_named(error.excluded_agents)),
        "counts": _count(error.excluded_agents),
    }


def _named(excluded: Reasons) -> Reasons:
    return dict(most_telling(excluded)[:_NAMED])


def _count(excluded: Reasons) -> Mapping[str, Any]:
    causes = Counter(reason.partition(":")[0] for each in excluded.values() for reason in each)
    return {"excluded": len(excluded), "reasons": dict(causes.most_common())}
