"""The stored form of everything learned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..model import checks
from ..model.errors import InputError
from ..model.fields import Count, Ids
from ..model.stored import Format
from ..model.value import Value
from .records import AgentRecord
from .success import OnlineSuccessModel

_FORMAT = Format("sprix-sage-router/snapshot")


@dataclass(frozen=True, slots=True)
class Snapshot(Value):
    """Evidence alone, with no task, artifact or credential."""

    roster: Ids
    departed: Ids  # agents whose records are kept though they left, oldest first
    records: Mapping[str, AgentRecord]
    results_seen: Mapping[str, Count]  # by skill
    ticks: Count  # with those counts, the only clock there is
    success_model: OnlineSuccessModel

    def _reconcile(self) -> None:
        everyone = checks.distinct([*self.roster, *self.departed], "roster with departed")
        checks.known(self.records, dict.fromkeys(everyone), "records", "agent")
        checks.known(self.departed, self.records, "departed", "record")
        for agent_id, record in self.records.items():
            checks.known(record.skills, self.results_seen, f"records[{agent_id!r}]", "skill")
            for partner, scores in record.partners.items():
                theirs = self.records[partner].partners if partner in self.records else {}
                if partner == agent_id or theirs.get(agent_id) != scores:
                    raise InputError(f"records of {agent_id!r} and {partner!r} disagree as a pair")


def write_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    return _FORMAT.stamp(snapshot.to_dict())


def read_snapshot(data: Any) -> Snapshot:
    return _FORMAT.read(Snapshot, data, "snapshot")
