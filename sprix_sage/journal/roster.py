"""The agents that workers' routers have had, so that a mistyped id cannot be turned off."""

from collections.abc import Iterable
from contextlib import suppress

from ..model.errors import InputError
from ..model.text import some
from .database import Database
from .evidence import EvidenceLog
from .rows import key_column, name_column, name_in
from .schema import ATTEMPTS
from .store import JournalError

_ADD = "INSERT INTO sprix_roster VALUES (:key, :agent) ON CONFLICT DO NOTHING"
_KNOWN = """
    SELECT agent FROM sprix_roster UNION SELECT agent FROM sprix_agents
    UNION SELECT agent FROM sprix_attempts WHERE is_live = 1 AND agent IS NOT NULL"""


class RosterTable:
    def __init__(self, database: Database, evidence: EvidenceLog) -> None:
        self._database, self._evidence = database, evidence
        self._unstored: set[str] = set()

    def note(self, agent_ids: Iterable[str]) -> None:
        self._unstored.update(agent_ids)

    def store(self, *, even_if_first_write: bool = False) -> None:
        """Store the agents that have been noted, if they are new. It never upgrades the tables."""
        database = self._database
        if not (self._unstored and (database.has_written or even_if_first_write)):
            return
        with suppress(JournalError):  # a reader may not write, and a worker's next write will try
            if database.version() >= ATTEMPTS:
                noted = self._unstored.copy()
                keys = {key_column(agent_id): agent_id for agent_id in noted}
                stored = {key for (key,) in database.read("SELECT key FROM sprix_roster")}
                # In one order, so that two workers who start together cannot deadlock.
                if new := sorted(keys.keys() - stored):
                    rows = ({"key": key, "agent": name_column(keys[key])} for key in new)
                    database.transaction([(_ADD, row) for row in rows])
                self._unstored -= noted

    def agents(self) -> set[str]:
        has_table = self._database.version() >= ATTEMPTS
        return {name_in(name) for (name,) in self._database.read(_KNOWN)} if has_table else set()

    def require(self, agent_id: str) -> None:
        known = self.agents() | self._unstored
        if agent_id not in known:  # earlier releases and imports name agents only in evidence
            learned = self._evidence.learned().snapshot()
            known.update(learned.roster, learned.departed)
        if agent_id not in known:
            hint = f"it knows {some(sorted(map(repr, known)))}" if known else "start a worker first"
            raise InputError(f"the journal has never heard of the agent {agent_id!r}; {hint}")
