"""One agent's record in the form that learning writes to, with the views that routing reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from .beliefs import NO_SLOPE, Results, Slope, Tally
from .bills import Billing
from .records import AgentRecord, SkillRecord

T = TypeVar("T")


@dataclass(slots=True)
class Evidence:
    skills: dict[str, SkillRecord] = field(default_factory=dict)
    fidelity: Slope = NO_SLOPE
    partners: dict[str, Tally] = field(default_factory=dict)
    version: str | None = None
    weight: float = 0.0  # of all its scores
    # By skill, for the skills that have any.
    results: dict[str, Results] = field(default_factory=dict)
    costs: dict[str, Billing] = field(default_factory=dict)
    latencies: dict[str, Billing] = field(default_factory=dict)

    @classmethod
    def of(cls, record: AgentRecord) -> "Evidence":
        return cls(dict(record.skills), record.fidelity, dict(record.partners), record.version)

    def record(self) -> AgentRecord:
        return AgentRecord(
            by_name(self.skills), self.fidelity, by_name(self.partners), self.version
        )

    def refresh(self) -> "Evidence":
        """Sorted, so that sums over skills never depend on the order of events."""
        self.skills = by_name(self.skills)
        self.results = {s: r.results for s, r in self.skills.items() if r.results.tally.weight}
        self.weight = sum(results.tally.weight for results in self.results.values())
        self.costs = {s: r.cost for s, r in self.skills.items() if r.cost.weight}
        self.latencies = {s: r.latency for s, r in self.skills.items() if r.latency.weight}
        return self

    def as_prior(self, version: str | None, weight: float) -> "Evidence":
        skills = {skill: record.as_prior(weight) for skill, record in self.skills.items()}
        return Evidence(skills, self.fidelity, self.partners, version).refresh()


def by_name(items: Mapping[str, T]) -> dict[str, T]:
    return {name: items[name] for name in sorted(items)}
