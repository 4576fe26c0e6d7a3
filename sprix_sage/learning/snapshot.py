"""The stored form of everything learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import mul
from typing import Any

from ..model import checks
from ..model.errors import InputError
from ..model.fields import Count, Ids
from ..model.stored import Body, Format, Upgrade
from ..model.value import Value
from .effects import SkillEffects
from .history import NO_HABIT, Habit, LastTask, OpenWork
from .judge import NO_AUDITS, Audits
from .records import AgentRecord
from .scores import BELIEVED
from .success import OnlineSuccessModel
from .topics import NO_TOPICS, SavedTopics


def _with_histories(body: Body) -> Body:
    """Version 1 knew costs only as ratios to quotes, and kept no note of those quotes."""

    def upgraded(skill: Body) -> Body:
        return skill | {measure: {"ratios": skill[measure]} for measure in ("cost", "latency")}

    records = {
        agent_id: record | {"skills": {name: upgraded(s) for name, s in record["skills"].items()}}
        for agent_id, record in body["records"].items()
    }
    return body | {"records": records}


def _with_sums(body: Body) -> Body:
    """Version 2 kept means and squares, a lapsed record apart, and the state of rules now gone."""

    all_results = sum(body["results_seen"].values())

    def sums(*tallies: Body) -> Body:
        weights, means, squares = (
            [t[name] for t in tallies] for name in ("weight", "mean", "squares")
        )
        coin_squares = sum(w * m * (1.0 - m) for w, m in zip(weights, means))
        total, middling = sum(map(mul, weights, means)), max(coin_squares - sum(squares), 0.0)
        return {"weight": sum(weights), "total": total, "middling": middling}

    def scores(old: Body) -> Body:
        fall, rise = (old[way] | {"scores": sums(old[way]["scores"])} for way in ("fall", "rise"))
        tally = sums(old["tally"])
        if "former" in old and old["former"]["weight"]:
            fall, tally = {"evidence": BELIEVED, "scores": tally}, sums(old["tally"], old["former"])
        fall |= {"peak": fall["evidence"]}
        return {"tally": tally, "fall": fall, "rise": rise, "seen": tally["weight"]}

    def skill(name: str, old: Body) -> Body:
        kinds = [kind | {"scores": sums(kind["scores"])} for kind in old.get("kinds", ())]
        new: Body = {"scores": scores(old["results"]), "kinds": kinds}
        new |= {"last_poor": body["results_seen"][name], "last_billed": all_results}
        return {key: item for key, item in old.items() if key not in _GONE_IN_3} | new

    def record(old: Body) -> Body:
        skills = {name: skill(name, each) for name, each in old["skills"].items()}
        return old | {
            "skills": skills,
            "partners": {a: sums(t) for a, t in old["partners"].items()},
        }

    records = {agent_id: record(each) for agent_id, each in body["records"].items()}
    kept = {key: item for key, item in body.items() if key not in _GONE_IN_3}
    return kept | {"records": records, "scores_seen": body["results_seen"]}


_ADDED_IN_2 = "open_work version kinds amounts rate spread"
_ADDED_IN_3 = "delivery other_versions audits habit grades revised last_tasks"
_ADDED_IN_4 = "topics effects by_cost by_time"
_GONE_IN_3 = {"results", "fades_at", "on_probation", "relapses", "timings", "ticks", "likeness"}
_FORMAT = Format(
    "sprix-sage-router/snapshot",
    {
        2: Upgrade(_ADDED_IN_2.split(), _with_histories),
        3: Upgrade(_ADDED_IN_3.split(), _with_sums),
        4: Upgrade(_ADDED_IN_4.split()),
    },
)


@dataclass(frozen=True, slots=True)
class Snapshot(Value):
    """Evidence alone, with no task, text, artifact or credential."""

    roster: Ids
    departed: Ids  # agents whose records are kept though they left, oldest first
    records: Mapping[str, AgentRecord]
    results_seen: Mapping[str, Count]  # by skill
    success_model: OnlineSuccessModel
    scores_seen: Mapping[str, Count] = field(default_factory=dict)  # those that had a score
    audits: Audits = NO_AUDITS
    habit: Habit = NO_HABIT
    open_work: tuple[OpenWork, ...] = ()  # oldest first
    last_tasks: tuple[LastTask, ...] = ()  # likewise
    topics: SavedTopics = NO_TOPICS
    effects: Mapping[str, SkillEffects] = field(default_factory=dict)  # by skill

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
