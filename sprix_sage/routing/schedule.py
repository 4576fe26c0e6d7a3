"""When each step of a plan ends, and who must talk to whom."""

from collections.abc import Mapping, Sequence

from .checkpoint import Step

Edge = tuple[str, str]


class Schedule:
    """Steps added in dependency order. An agent runs one at a time on each of its slots."""

    __slots__ = ("agents", "edges", "ends", "free_at", "makespan", "slots")

    def __init__(self, slots: Mapping[str, int]) -> None:
        # For each agent with several slots, when each is free, the soonest first.
        self.slots = {agent: (0.0,) * count for agent, count in slots.items()} if slots else {}
        self.agents: list[str] = []
        self.ends: list[float] = []
        self.free_at: dict[str, float] = {}
        self.edges: set[Edge] = set()
        self.makespan = 0.0

    def copy(self) -> "Schedule":
        twin = Schedule.__new__(Schedule)
        twin.agents, twin.ends, twin.free_at = self.agents[:], self.ends[:], self.free_at.copy()
        twin.edges, twin.makespan = self.edges.copy(), self.makespan
        twin.slots = self.slots and self.slots.copy()
        return twin

    def preview(self, step: Step, agent: str, duration: float) -> tuple[float, list[Edge]]:
        """When the next step would end on this agent, and the edges that it would add."""
        start = self.free_at.get(agent, 0.0)
        if not step.after:
            return start + duration, []
        edges: list[Edge] = []
        for earlier in step.after:
            if self.ends[earlier] > start:
                start = self.ends[earlier]
            edge = self.agents[earlier], agent
            if edge[0] != agent and edge not in self.edges:
                edges.append(edge)
        return start + duration, [*set(edges)] if len(edges) > 1 else edges

    def add(self, agent: str, end: float, edges: list[Edge]) -> None:
        self.agents.append(agent)
        self.ends.append(end)
        self.free_at[agent] = end
        if agent in self.slots:
            self.slots[agent] = free_at = tuple(sorted((end, *self.slots[agent][1:])))
            self.free_at[agent] = free_at[0]
        if edges:
            self.edges.update(edges)
        if end > self.makespan:
            self.makespan = end

    def topology(self, steps: Sequence[Step], team: Sequence[str]) -> list[Edge]:
        """All edges of the finished schedule, with the owner linked to any group cut off."""
        if len(team) == 1:
            return []
        members, edges = set(team), set(self.edges)
        for step, agent in zip(steps, self.agents):
            for producer in step.producers:
                if producer != agent and producer in members:
                    edges.add((producer, agent))

        neighbours: dict[str, list[str]] = {agent: [] for agent in team}
        for sender, receiver in edges:
            neighbours[sender].append(receiver)
            neighbours[receiver].append(sender)
        for agent in team:
            if agent in neighbours and agent != team[0]:
                edges.add((team[0], agent))
            frontier = [agent]
            while frontier:
                frontier += neighbours.pop(frontier.pop(), ())
        return sorted(edges)


def tails(steps: Sequence[Step], durations: Sequence[float]) -> list[float]:
    """For each step, the least time that the steps which wait on it will take."""
    later = [0.0] * len(durations)
    for index in reversed(range(len(durations))):
        for earlier in steps[index].after:
            if later[index] + durations[index] > later[earlier]:
                later[earlier] = later[index] + durations[index]
    return later


def paths_around(steps: Sequence[Step], durations: Sequence[float]) -> list[float]:
    """For each step, the least time that must pass before it and after it."""
    starts: list[float] = []
    for step in steps:
        starts.append(max([starts[i] + durations[i] for i in step.after], default=0.0))
    return [start + tail for start, tail in zip(starts, tails(steps, durations))]


def slacks(steps: Sequence[Step]) -> list[float]:
    """How long each step could be put off at no delay, if each took as long as its share."""
    shares = [step.share for step in steps]
    paths = [share + around for share, around in zip(shares, paths_around(steps, shares))]
    longest = max(paths)
    return [longest - path for path in paths]
