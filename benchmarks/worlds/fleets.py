"""The worlds of whole runs: a roster, its troubles and a stream of jobs, all on one clock.

Attempts botch, crash and stall in every world, and the next try is as good as new. Each world but
the first adds one more kind of trouble.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from .jobs import Job, draw_job, skill_of
from .luck import Luck, draw_luck, on_hard_step
from .stints import Stint
from .workers import Roster, draw_roster

WORLDS = {
    "transient": "Transient faults",
    "sticky": "Failures that stick",
    "outages": "Outages and slowdowns",
    "burst": "Bursts on limited seats",
}

# A job arrives about as the one before it ends.
_ARRIVAL_GAP_MS = 3_000.0
# With one step in four hard, about one first try in six is rejected.
_HARD_CHANCE = 0.25
# An agent is in trouble a fifth of the time, and a spell lasts for several jobs. Both are means.
_SPELL_MS, _CALM_MS = 20_000.0, 80_000.0
# Half of the spells are outages. In the rest, work takes this many times as long.
_OUTAGE_CHANCE = 0.5
_SLOWNESS = (2.0, 5.0)
# So many jobs within a second want a few more seats than a roster has.
_BURST, _BURST_MS = 12, 1_000.0
_SEATS = (2, 4)
# Half of the agents say how many seats they have. The others only refuse.
_DECLARES_CHANCE = 0.5


@dataclass(frozen=True)
class Spell:
    began_ms: float
    ended_ms: float
    slowness: float  # infinite in an outage


@dataclass(frozen=True)
class Scene:
    """All that one seed draws of one world. Every policy meets the same."""

    key: str  # of its luck
    roster: Roster
    owner: str
    arrivals: Sequence[tuple[float, Job]] = ()
    hard_chance: float = 0.0
    spells: Mapping[str, Sequence[Spell]] = field(default_factory=dict)
    seats: Mapping[str, int] = field(default_factory=dict)

    def luck(self, job: Job, step: str, agent_id: str, earlier_tries: int) -> Luck:
        luck = draw_luck(self.key, job.task.task_id, step, agent_id, earlier_tries)
        place = f"{self.key} {job.task.task_id} {step}"
        if not self.hard_chance or Random(f"hard {place}").random() >= self.hard_chance:
            return luck
        ability = self.roster[agent_id].ability[skill_of(job.steps[step])]
        return on_hard_step(luck, f"{place} {agent_id}", earlier_tries, ability)


class Fleet:
    """A scene as one policy plays it: the clock, and whose seats are taken."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.now_ms = 0.0
        self._seated: dict[str, list[Stint]] = {agent_id: [] for agent_id in scene.roster}

    def slowness(self, agent_id: str) -> float:
        spells = self.scene.spells.get(agent_id, ())
        return next((s.slowness for s in spells if s.began_ms <= self.now_ms < s.ended_ms), 1.0)

    def next_outage_ms(self, agent_id: str) -> float:
        outages = (s for s in self.scene.spells.get(agent_id, ()) if math.isinf(s.slowness))
        return next((s.began_ms for s in outages if s.began_ms > self.now_ms), math.inf)

    def is_full(self, agent_id: str) -> bool:
        self._seated[agent_id] = [s for s in self._seated[agent_id] if s.ended_ms is None]
        return len(self._seated[agent_id]) >= self.scene.seats.get(agent_id, math.inf)

    def seat(self, stint: Stint) -> None:
        self._seated[stint.agent_id].append(stint)


def draw_scene(world: str, seed: int, jobs: int) -> Scene:
    """Each world has its own rosters, so that a mean over worlds covers more of them."""
    key = f"{world} {seed}"
    rng = Random(f"scene {key}")
    roster = dict(draw_roster(rng))
    owner = rng.choice(list(roster))
    times = [number * _ARRIVAL_GAP_MS for number in range(jobs)]
    seats, spells = {}, {}
    if world == "burst":
        times = [times[n - n % _BURST] + n % _BURST * _BURST_MS / _BURST for n in range(jobs)]
        for agent_id, worker in roster.items():
            seats[agent_id] = rng.randint(*_SEATS)
            if rng.random() < _DECLARES_CHANCE:
                agent = replace(worker.agent, max_concurrent=seats[agent_id])
                roster[agent_id] = replace(worker, agent=agent)
    if world == "outages":
        until_ms = times[-1] + _CALM_MS  # long after the last job has ended
        spells = {a: list(_draw_spells(Random(f"spells {key} {a}"), until_ms)) for a in roster}
    arrivals = [(at_ms, draw_job(rng, roster)) for at_ms in times]
    hard_chance = _HARD_CHANCE if world == "sticky" else 0.0
    return Scene(key, roster, owner, arrivals, hard_chance, spells, seats)


def _draw_spells(rng: Random, until_ms: float) -> Iterator[Spell]:
    ended_ms = -_CALM_MS  # so that the first job is as likely as any to meet a spell
    while (began_ms := ended_ms + rng.expovariate(1.0 / _CALM_MS)) < until_ms:
        ended_ms = began_ms + rng.expovariate(1.0 / _SPELL_MS)
        is_outage = rng.random() < _OUTAGE_CHANCE
        yield Spell(began_ms, ended_ms, math.inf if is_outage else rng.uniform(*_SLOWNESS))
