"""The stored form of everything learned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model import checks
from ..model.errors import InputError
from ..model.fields import Count, Id, Ids
from ..model.stored import Body, Format, Upgrade
from ..model.value import Value
from ..model.work import Tries
from .hardness import NO_LIKENESS, Likeness
from .records import AgentRecord
from .success import OnlineSuccessModel


def _with_billings(body: Body) -> Body:
    """Version 1 knew bills only as ratios to quotes, and kept no note of those quotes."""

    def upgraded(skill: Body) -> Body:
        return skill | {measure: {"ratios": skill[measure]} for measure in ("cost", "latency")}

    records = {
        agent_id: record | {"skills": {name: upgraded(s) for name, s in record["skills"].items()}}
        for agent_id, record in body["records"].items()
    }
    return body | {"records": records}


_ADDED_IN_2 = "likeness open_work version kinds former recovery amounts rate spread"
_FORMAT = Format(
    "sprix-sage-router/snapshot",
    {2: Upgrade(_ADDED_IN_2.split(), _with_billings), 3: Upgrade(["delivery"])},
)


class OpenWork(NamedTuple):
    """The tries observed at one task, under a digest of its id and skill."""

    digest: Id
    tries: Tries


@dataclass(frozen=True, slots=True)
class Snapshot(Value):
    """Evidence alone, with no task, artifact or credential."""

    roster: Ids
    departed: Ids  # agents whose records are kept though they left, oldest first
    records: Mapping[str, AgentRecord]
    results_seen: Mapping[str, Count]  # by skill
    ticks: Count  # with those counts, the only clock there is
    success_model: OnlineSuccessModel
    likeness: Likeness = NO_LIKENESS
    open_work: tuple[OpenWork, ...] = ()  # oldest first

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
