"""Which part of a history can be replayed: a replay must know what any choice would have earned."""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ..model.text import some
from .results import Case, Row, case_of

# With fewer tasks of a skill than this, a replay shows only luck.
FEWEST_TASKS = 10
# Enough to measure a share to about a point, and few enough to replay within a minute.
MOST_TASKS = 2_000
# With the trials of each task, it still plays no more than this many for one policy.
MOST_PLAYS = 6_000
# If an agent's mean score on the shared tasks is this far from that on all of its own, they were
# picked by their results, as escalated tasks are.
_UNFAIR_GAP = 0.15


@dataclass
class RecordedTotals:
    """One agent's results on one skill, whichever tasks it ran."""

    tasks: int = 0
    rows: int = 0
    scores: int = 0
    costs: int = 0
    unpriced: int = 0  # rows with a score and no cost
    score: float = 0.0
    cost: float = 0.0

    @property
    def solved(self) -> float | None:
        return self.score / self.scores if self.scores else None

    @property
    def spend(self) -> float | None:
        return self.cost / self.costs if self.costs else None


@dataclass
class Overlap:
    is_priced: bool  # or else no row has a cost, and every try counts as free
    cases: list[Case] = field(default_factory=list)  # sorted, so a file's order changes nothing
    tasks: int = 0  # in the whole history
    totals: dict[tuple[str, str], RecordedTotals] = field(
        default_factory=dict
    )  # by skill and agent
    rows: Counter[str] = field(default_factory=Counter)  # by what became of them
    caveats: list[str] = field(default_factory=list)


def overlap_of(tasks: Iterable[Sequence[Row]], is_priced: bool) -> Overlap:
    """For each skill, the largest block of agents and tasks in which every agent ran every task."""
    found = Overlap(is_priced)
    drawn = heapq.nsmallest(MOST_TASKS, _counted(tasks, found), key=_sample_order)
    sample = [case_of([_priced(row, found) for row in rows]) for rows in drawn]
    found.caveats += _blank_costs(found)
    if len(sample) < found.tasks:
        found.caveats.append(f"A random {len(sample):,} of the {found.tasks:,} tasks are used.")
    by_skill = defaultdict(list)
    for case in sorted(sample, key=lambda case: (case.skill, case.task_id)):
        by_skill[case.skill].append(case)
    for skill, own in by_skill.items():
        block = _largest_block(own)
        if obstacle := _why_not_replayed(block, own):
            found.caveats.append(f"{skill} is not replayed: {obstacle}.")
        else:
            found.cases += block
            found.caveats += (f"{skill}: {omission}." for omission in _omissions(block, own))
    shared = _rows_in(found.cases)
    most = MOST_PLAYS // max(len(found.cases), 1)
    if sum(len(case.rounds()) for case in found.cases) > MOST_PLAYS:
        found.cases = [
            case._replace(trials={agent_id: own[:most] for agent_id, own in case.trials.items()})
            for case in found.cases
        ]
    found.rows["replayed"] = _rows_in(found.cases)
    whole = sum(t.scores for t in found.totals.values() if t.costs or not is_priced)
    found.rows["incomplete"] = sum(totals.rows for totals in found.totals.values()) - whole
    found.rows["unsampled"] = whole - _rows_in(sample) + shared - found.rows["replayed"]
    found.rows["unshared"] = _rows_in(sample) - shared
    return found


def _counted(tasks: Iterable[Sequence[Row]], found: Overlap) -> Iterator[Sequence[Row]]:
    for rows in tasks:
        found.tasks += 1
        for agent_id in {row.agent_id for row in rows}:
            found.totals.setdefault((rows[0].skill, agent_id), RecordedTotals()).tasks += 1
        for row in rows:
            totals = found.totals[row.skill, row.agent_id]
            totals.rows += 1
            totals.scores += row.score is not None
            totals.costs += row.cost is not None
            totals.score += row.score or 0.0
            totals.cost += row.cost or 0.0
            totals.unpriced += row.score is not None and row.cost is None
        yield rows


def _priced(row: Row, found: Overlap) -> Row:
    """A missing cost counts as the mean. Failed calls often have none, and must not be left out."""
    if row.cost is not None:
        return row
    return row._replace(cost=found.totals[row.skill, row.agent_id].spend if found.is_priced else 0)


def _blank_costs(found: Overlap) -> Iterator[str]:
    if guessed := sum(totals.unpriced for totals in found.totals.values() if totals.costs):
        yield f"{guessed:,} rows have a score and no cost, and count at their agent's mean cost."
    unpriced = {agent for (_, agent), t in found.totals.items() if t.unpriced and not t.costs}
    if unpriced and found.is_priced:
        yield f"No cost is given for {some(sorted(unpriced))}. For an agent that is free, write 0."


def _rows_in(cases: Iterable[Case]) -> int:
    return sum(len(case.trials_of(agent_id)) for case in cases for agent_id in case.results)


def _sample_order(rows: Sequence[Row]) -> tuple[int, str, str]:
    task_id, skill = rows[0][:2]
    return zlib.crc32(task_id.encode()), task_id, skill


def _largest_block(cases: Sequence[Case]) -> list[Case]:
    """Adds agents, the most used first, and keeps only the tasks that all of them ran."""
    ran = Counter(agent_id for case in cases for agent_id in case.results)
    agents: list[str] = []
    best: tuple[list[str], Sequence[Case]] = [], []
    for agent_id in sorted(ran, key=lambda agent_id: (-ran[agent_id], agent_id)):
        shared = [case for case in cases if agent_id in case.results]
        if len(shared) >= FEWEST_TASKS:
            agents, cases = sorted([*agents, agent_id]), shared
            if (len(agents) - 1) * len(cases) >= (len(best[0]) - 1) * len(best[1]):
                best = agents, cases
    return [
        case._replace(
            results={agent_id: case.results[agent_id] for agent_id in best[0]},
            trials={agent_id: own for agent_id, own in case.trials.items() if agent_id in best[0]},
        )
        for case in best[1]
    ]


def _why_not_replayed(block: Sequence[Case], cases: Sequence[Case]) -> str | None:
    if not block or len(block[0].results) < 2:
        return f"no two agents have results on the same {FEWEST_TASKS} tasks"
    for agent_id in block[0].results:
        shared, usual = _mean_score(agent_id, block), _mean_score(agent_id, cases)
        if abs(shared - usual) > _UNFAIR_GAP:
            return (
                f"the {len(block):,} tasks that agents share are not a fair sample, since "
                f"{agent_id} scores {shared:.0%} on them and {usual:.0%} on all of its own"
            )
    return None


def _mean_score(agent_id: str, cases: Sequence[Case]) -> float:
    return fmean(case.results[agent_id].score for case in cases if agent_id in case.results)


def _omissions(block: Sequence[Case], cases: Sequence[Case]) -> Iterator[str]:
    if absent := {agent for case in cases for agent in case.results} - block[0].results.keys():
        yield f"too few shared tasks to say anything of {some(sorted(absent))}"
    if len(block) < len(cases):
        missing = len(cases) - len(block)
        yield f"{missing:,} of {len(cases):,} tasks lack some agent's result, and are left out"
