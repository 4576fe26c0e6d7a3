"""One agent's records in the form that learning writes to, with the views that routing reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .actuals import ActualHistory
from .beliefs import NO_SLOPE, Slope, Tally
from .fleet import Reading
from .kinds import OwnKinds
from .records import AgentRecord, SkillRecord, Version

T = TypeVar("T")

# Beside the latest: a rolling deploy, its rollback and a canary or two.
_VERSIONS_KEPT = 4


@dataclass(slots=True)
class Evidence:
    skills: dict[str, SkillRecord] = field(default_factory=dict)
    fidelity: Slope = NO_SLOPE
    partners: dict[str, Tally] = field(default_factory=dict)
    version: str | None = None
    other_versions: dict[str, Mapping[str, SkillRecord]] = field(default_factory=dict)
    # What follows from `skills`, as of the last `refresh`. Each has only the skills that have any.
    readings: dict[str, Reading] = field(default_factory=dict)
    costs: dict[str, ActualHistory] = field(default_factory=dict)
    latencies: dict[str, ActualHistory] = field(default_factory=dict)
    doubtful: dict[str, int] = field(default_factory=dict)  # when each had its lone cost
    read_from: Mapping[str, SkillRecord] = field(default_factory=dict)
    by_kind: dict[str, OwnKinds] = field(default_factory=dict)
    prices: Any = None  # the predictor's, for as long as the records stay as they are

    @classmethod
    def of(cls, record: AgentRecord) -> "Evidence":
        others = {each.version: each.skills for each in record.other_versions}
        kept = record.fidelity, dict(record.partners), record.version, others
        return cls(dict(record.skills), *kept)

    def record(self) -> AgentRecord:
        others = [Version(name, by_name(skills)) for name, skills in self.other_versions.items()]
        kept = self.fidelity, by_name(self.partners), self.version, tuple(others)
        return AgentRecord(by_name(self.skills), *kept)

    def refresh(self) -> "Evidence":
        """Sorted, so that sums over skills never depend on the order of events."""
        skills, readings = by_name(self.skills), {}
        for skill, record in skills.items():
            if self.read_from.get(skill) is record and skill in self.readings:
                readings[skill] = self.readings[skill]
            elif (tally := record.scores.current).weight:
                readings[skill] = Reading.of(tally, record.claim, record.log_price)
        self.by_kind = {s: self.kinds_in(s, r) for s, r in skills.items() if r.kinds}
        self.skills, self.read_from, self.readings, self.prices = skills, {**skills}, readings, None
        self.costs = {s: r.cost for s, r in skills.items() if r.cost.weight}
        self.latencies = {s: r.latency for s, r in skills.items() if r.latency.weight}
        self.doubtful = {
            s: r.last_billed
            for s, r in skills.items()
            if r.cost.is_doubtful or r.latency.is_doubtful
        }
        return self

    def kinds_in(self, skill: str, record: SkillRecord) -> OwnKinds:
        is_indexed = record.kinds and self.read_from.get(skill) is record
        return self.by_kind[skill] if is_indexed else OwnKinds(record.kinds)

    def of_version(self, version: str | None) -> "Evidence":
        """The same agent with that version's records in front. A first version is no change."""
        if version is None or self.version is None or self.version == version:
            return self
        others = {**self.other_versions, self.version: self.skills}
        skills = others.pop(version, None)
        if skills is None:
            skills = {skill: record.as_prior() for skill, record in self.skills.items()}
        kept = dict([*others.items()][-_VERSIONS_KEPT:])
        return Evidence(dict(skills), self.fidelity, self.partners, version, kept).refresh()


def by_name(items: Mapping[str, T]) -> dict[str, T]:
    return {name: items[name] for name in sorted(items)}
