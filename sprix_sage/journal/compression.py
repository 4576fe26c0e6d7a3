"""How a record is stored in its row. Decisions are most of a journal, so they are compressed.

Such a row is still JSON: its kind and its task for queries, a summary for reports, and the whole
record, deflated.
"""

import base64
import zlib
from collections.abc import Iterable
from typing import Any

from .records import TRACE, Record
from .rows import DamageError, dump, load

# Other records are too short to gain much, and users' own queries read them.
_COMPRESSED_KINDS = (TRACE, "decision")
_COMPRESSED, _SUMMARY, _IN_THE_OPEN = "packed", "gist", ("kind", "task_id")
# What a report counts of a trace's chosen plan. With it, the report need inflate nothing.
_OF_THE_PLAN = ("mode", "switch_recommended", "feasible")

# What decisions usually say, which a row then need not: it saves two fifths. No stored row can be
# read without this very text, so never edit it, even when these fields are gone.
_DICTIONARY = b"""
{"kind":"decision","run_id":"","at_ms":0.,"decision":"status":"applied","replaces":null,
"because":null}{"kind":"trace","task_id":"t","trace":{"format":"sprix-sage-router/trace",
"schema_version":3,"policy_version":"","selected":{"mode":"self","agents":["a"],
"assignments":{"x":"a"},"topology":[],"utility":0.,"success_probability":0.,"coverage":0.,
"cost":0.0,"latency_ms":0.0,"risk":0.,
"explanation":"SELF: a takes the task. Success 66%, cost 0, 0 ms.
 Plan: a first in all, and expected.",
"switch_recommended":false,"feasible":true,"constraint_violations":[],
"diagnostics":{"discarded_work":0.0,"optimality_gap":0.0,"candidates":1.0,"partial_plans":0.0,
"success_with_fallbacks":0.,"cost_with_fallbacks":0.},"task_id":"t","terms":{"value":0.,"cost":0.0,
"latency":0.0,"risk":0.0,"handoff":0.0,"coordination":0.0,"uncertainty":0.0,"exploration":0.0,
"optimism":0.0,"load":0.0,"wait":0.0,"fallback":0.0,"overrun":0.0},"propensity":1.0,
"steps":{"x":{"agent_id":"a","skill":"x","share":1.0,"completed":false,"retry":false,"score":null,
"claim":0.7,"trust":0.,"confidence":null,"quality":0.,"quoted_cost":0.0,"cost":0.0,
"quoted_latency_ms":0.0,"latency_ms":0.0,"rescue":0.0,"remaining":1.0,"size":null,"tags":[],
"version":null,"cost_rate":{"fixed":0.},"latency_rate":{"fixed":0.},"tries":{}}},"decision_id":"",
"violations":[],"fallbacks":{},"labels":{}},"alternatives":[],"eligible_agents":["a"],
"prefiltered_agents":[],"excluded_agents":{},"barred_steps":{},"task":{"task_id":"t",
"requirements":[{"name":"x","weight":1.0,"minimum":0.0,"depends_on":[],"skill":"x","permissions":[],
"input_modes":[],"output_modes":[],"size":null,"tags":[]}],"value":1.0,"budget":null,
"deadline_ms":null,"required_permissions":[],"risk_tolerance":0.5,"progress":0.0,
"handoff_friction":0.25,"coordination_overhead":0.06,"context_transferability":0.7,
"replan_friction":0.03,"labels":{}},"state":{"active_agents":[],"active_mode":"self",
"completed_requirements":[],"progress":null,"transferable_context":null,"active_assignments":{},
"inflight_requirement":null,"inflight_progress":0.0,"inflight_quality":null,
"artifact_transferability":{},"failed_agents":[],"failure_count":0,"owner_id":null,"inflight":{},
"scores":{},"past_attempts":{},"barred_agents":{},"spent":0.0,"elapsed_ms":0.0,"retries_left":0,
"retries_by_step":{},"past_bills":{},"conditions":{},"omitted":{"share":0.0,"cost":0.0,
"latency_ms":0.0},"drafts":{},"accept_score":null,"is_committed":false,"pinned":[],"funds":null},
"settings":{"weights":{"cost":1.0,"latency":0.0,"risk":0.0,"handoff":0.5,"coordination":0.08,
"uncertainty":0.0,"exploration":0.3,"monetary":true},"max_collaborators":2,"beam_width":8,
"assignment_beam_width":4,"candidate_limit":12,"cost_activation_fraction":0.15,
"allow_degraded":true,"exploration":false,"seed":7},"estimates":{"owner_id":null,
"candidates":{"a":{"offers":{"x":{"claim":0.7,"trust":0.,"uncertainty":0.,"confidence":null,
"quality":0.,"quoted_cost":0.0,"cost":0.0,"quoted_latency_ms":0.0,"latency_ms":0.0,"optimism":0.,
"failure":0.,"cost_spread":0.5,"latency_spread":0.5}},"quoted_fee":0.0,"fee":0.0,"synergy":{},
"version":null,"seats":1}},"completed":{},"cost_scale":1.0,"latency_scale":1.0,
"success_model":{"bias":0.0,"quality":0.7,"weakest":0.3,"team_size":-0.03,"synergy":0.3,
"retry":-0.5,"information":[20.0,60.0,60.0,200.0,10.0,0.5]},"results_seen":0,"correlations":{},
"tries":{},"is_before_chains":false}},"counts":{"prefiltered":0,"excluded":0,"reasons":{},
"unexamined":0}}
""".replace(b"\n", b"")


def record_column(record: Record) -> str:
    body = dump(record)
    if record.get("kind") not in _COMPRESSED_KINDS:
        return body
    deflater = zlib.compressobj(zdict=_DICTIONARY)
    compressed = base64.b64encode(deflater.compress(body.encode()) + deflater.flush()).decode()
    return dump(
        _only(record, _IN_THE_OPEN) | {_SUMMARY: _summary_of(record), _COMPRESSED: compressed}
    )


def _summary_of(record: Record) -> Record:
    """A few of its fields, each where the whole record has it."""
    if record["kind"] != TRACE:
        return _only(record, ("run_id", "at_ms", "labels"))
    selected, task = record["trace"]["selected"], record["trace"]["task"]
    return {"trace": {"selected": _only(selected, _OF_THE_PLAN), "task": _only(task, ["labels"])}}


def _only(record: Record, names: Iterable[str]) -> Record:
    return {name: record[name] for name in names if name in record}


def record_in(body: Any, what: str, is_summary_enough: bool = False) -> Record:
    """Journals before version 3 compressed nothing."""
    record = load(body, what)
    is_compressed = record.keys() - {*_IN_THE_OPEN, _SUMMARY} == {_COMPRESSED}
    if record.get("kind") not in _COMPRESSED_KINDS or not is_compressed:
        return record
    if is_summary_enough and isinstance(summary := record.get(_SUMMARY), dict):
        return summary | _only(record, _IN_THE_OPEN)
    inflater = zlib.decompressobj(zdict=_DICTIONARY)
    try:
        whole = inflater.decompress(base64.b64decode(record[_COMPRESSED])).decode("ascii")
    except (TypeError, ValueError, zlib.error) as error:
        raise DamageError(what, error) from None
    if not inflater.eof:  # so its checksum has not been seen
        raise DamageError(what, "it is cut short")
    return load(whole, what)
