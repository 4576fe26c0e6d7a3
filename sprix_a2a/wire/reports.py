"""What an agent says of its own progress and cost. The protocol has no field for either."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sprix_sage import InputError
from sprix_sage.model import checks

# Extension data is keyed by a URI. This one is a name, with nothing to fetch behind it.
METADATA_KEY = "urn:sprix-sage-router:v1"


class Report(NamedTuple):
    fraction: float | None = None
    cost: float | None = None


def read_report(*carriers: Mapping[str, Any]) -> Report:
    """Each figure from the first carrier that has it. A report is optional, so nonsense is none."""
    fraction = cost = None
    for carrier in carriers:
        metadata = carrier.get("metadata")
        fields = metadata.get(METADATA_KEY) if isinstance(metadata, Mapping) else None
        if isinstance(fields, Mapping):
            fraction = _fraction(fields) if fraction is None else fraction
            cost = _figure(checks.amount, fields.get("cost")) if cost is None else cost
    return Report(fraction, cost)


def _fraction(fields: Mapping[str, Any]) -> float | None:
    if (fraction := _figure(checks.fraction, fields.get("fraction"))) is not None:
        return fraction
    done = _figure(checks.amount, fields.get("done"))
    total = _figure(checks.positive, fields.get("total"))
    return None if done is None or total is None or done > total else done / total


def _figure(check: checks.Check[float], value: object) -> float | None:
    try:
        return check(value, METADATA_KEY)
    except InputError:
        return None
