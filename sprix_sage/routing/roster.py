"""The agents that a router may choose from, kept indexed, with a memory of how they changed."""

from collections import deque
from collections.abc import Iterable

from ..learning.learner import Learner
from ..learning.predictor import Predictor
from ..model.agent import Agent
from ..model.value import digest
from .index import Index, Listing

# A run that has missed more changes than this simply plans again.
_CHANGES_KEPT = 256


class Roster:
    """It is not thread-safe: the router holds a lock."""

    def __init__(self, agents: dict[str, Agent], learner: Learner) -> None:
        self.agents = agents
        self._digest: int | None = None
        self._changes: deque[tuple[str, list[Agent]]] = deque(maxlen=_CHANGES_KEPT)
        self.adopt(learner)

    def adopt(self, learner: Learner) -> None:
        """Sort everyone by this learner's records."""
        self._learner, self._predictor = learner, Predictor(learner)
        self.index = Index(map(self._listing, self.agents.values()))
        self._stale: set[str] = set()

    def put(self, agent: Agent) -> None:
        self._note_change(self.agents.get(agent.agent_id), agent)
        self.index.remove(agent.agent_id)
        self.agents[agent.agent_id] = agent
        self._learner.roster_changed(agent.agent_id)
        self.index.add(self._listing(agent))

    def remove(self, agent: Agent) -> None:
        self._note_change(agent, None)
        del self.agents[agent.agent_id]
        self.index.remove(agent.agent_id)
        self._stale.discard(agent.agent_id)
        self._learner.roster_changed(agent.agent_id)

    def records_changed(self, agent_ids: Iterable[str]) -> None:
        self._stale.update(filter(self.agents.__contains__, agent_ids))

    def sort(self) -> None:
        """Left until a shortlist needs it, so that many results re-sort an agent only once."""
        while self._stale:
            self.index.revise(self._listing(self.agents[self._stale.pop()]))

    def digest(self) -> str:
        """The same for equal rosters, in any process."""
        if self._digest is None:  # not before a run asks, since a large roster takes a while
            self._digest = _combined(0, self.agents.values())
        return f"{self._digest:x}"

    def changed_since(self, earlier_digest: str) -> list[Agent] | None:
        """Each agent that has changed, as it was and as it became. None if that is not known."""
        changed = []
        for digest_before, agents in reversed(self._changes):
            changed += agents
            if digest_before == earlier_digest:
                return changed
        return None

    def _note_change(self, before: Agent | None, after: Agent | None) -> None:
        if self._digest is not None and before != after:
            agents = [agent for agent in (before, after) if agent]
            self._changes.append((self.digest(), agents))
            self._digest = _combined(self._digest, agents)

    def _listing(self, agent: Agent) -> Listing:
        return Listing.of(agent, self._predictor.standing(agent))


def _combined(total: int, coming_or_going: Iterable[Agent]) -> int:
    for agent in coming_or_going:
        total ^= int(digest(agent), 16)
    return total
