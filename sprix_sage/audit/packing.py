"""How a record is written in its row. Decisions are most of a journal, so they are packed.

A packed row is still JSON: its kind and its task for queries, a gist for reports, and the whole
record, deflated.
"""

import base64
import zlib
from collections.abc import Iterable
from typing import Any

from .records import TRACE, Record
from .rows import DamageError, dump, load

# Other records are too short to gain much, and users' own queries read them.
_PACKED_KINDS = (TRACE, "decision")
_PACKED, _GIST, _IN_THE_OPEN = "packed", "gist", ("kind", "task_id")
# What a report counts of a trace's chosen plan. With it, the report need unpack nothing.
_OF_THE_PLAN = ("mode", "switch_recommended", "feasible")

# Words that a row need not spell out, which saves a fifth. No stored row can be read without this
# very text, so never edit it, even when these fields are gone.
_WORDS = """
    kind task_id run_id at_ms labels decision mode agents assignments topology utility
    success_probability coverage cost latency_ms risk explanation switch_recommended feasible
    constraint_violations diagnostics discarded_work optimality_gap candidates partial_plans
    success_with_fallbacks cost_with_fallbacks terms value latency handoff coordination uncertainty
    exploration optimism load wait fallback overrun propensity steps agent_id skill share completed
    retry score claim trust confidence quality quoted_cost quoted_latency_ms rescue remaining size
    tags version cost_rate fixed latency_rate tries decision_id violations fallbacks status replaces
    because trace format schema_version policy_version selected alternatives eligible_agents
    prefiltered_agents excluded_agents barred_steps task requirements name weight minimum depends_on
    permissions input_modes output_modes budget deadline_ms required_permissions risk_tolerance
    progress handoff_friction coordination_overhead context_transferability replan_friction state
    active_agents active_mode completed_requirements transferable_context active_assignments
    inflight_requirement inflight_progress inflight_quality artifact_transferability failed_agents
    failure_count owner_id inflight scores past_attempts barred_agents spent elapsed_ms retries_left
    retries_by_step past_bills conditions omitted drafts settings weights monetary max_collaborators
    beam_width assignment_beam_width candidate_limit cost_activation_fraction allow_degraded seed
    estimates offers failure cost_spread latency_spread quoted_fee fee synergy seats cost_scale
    latency_scale success_model bias weakest team_size information results_seen correlations bills
    bill_with_failure counts prefiltered excluded reasons unexamined
"""
_DICTIONARY = "".join(f',"{word}":' for word in _WORDS.split()).encode()


def record_column(record: Record) -> str:
    body = dump(record)
    if record.get("kind") not in _PACKED_KINDS:
        return body
    deflater = zlib.compressobj(zdict=_DICTIONARY)
    packed = base64.b64encode(deflater.compress(body.encode()) + deflater.flush()).decode()
    return dump(_only(record, _IN_THE_OPEN) | {_GIST: _gist_of(record), _PACKED: packed})


def _gist_of(record: Record) -> Record:
    """A few of its fields, each where the whole record has it."""
    if record["kind"] != TRACE:
        return _only(record, ("run_id", "at_ms", "labels"))
    selected, task = record["trace"]["selected"], record["trace"]["task"]
    return {"trace": {"selected": _only(selected, _OF_THE_PLAN), "task": _only(task, ["labels"])}}


def _only(record: Record, names: Iterable[str]) -> Record:
    return {name: record[name] for name in names if name in record}


def record_in(body: Any, what: str, is_gist_enough: bool = False) -> Record:
    """Journals before version 3 packed nothing."""
    record = load(body, what)
    is_packed = record.keys() - {*_IN_THE_OPEN, _GIST} == {_PACKED}
    if record.get("kind") not in _PACKED_KINDS or not is_packed:
        return record
    if is_gist_enough and isinstance(gist := record.get(_GIST), dict):
        return gist | _only(record, _IN_THE_OPEN)
    inflater = zlib.decompressobj(zdict=_DICTIONARY)
    try:
        whole = inflater.decompress(base64.b64decode(record[_PACKED])).decode("ascii")
    except (TypeError, ValueError, zlib.error) as error:
        raise DamageError(what, error) from None
    if not inflater.eof:  # so its checksum has not been seen
        raise DamageError(what, "it is cut short")
    return load(whole, what)
