"""One worker's way to each of the journal's tables."""

from typing import NamedTuple

from .database import Database
from .evidence import EvidenceLog
from .inbox import Inbox
from .lease import Lease
from .limits import SqlLimits
from .record_table import RecordTable
from .roster import RosterTable
from .runs import RunTable


class Tables(NamedTuple):
    database: Database
    lease: Lease
    records: RecordTable
    evidence: EvidenceLog
    runs: RunTable
    limits: SqlLimits
    inbox: Inbox
    roster: RosterTable

    @classmethod
    def of(cls, database: Database, lease_ms: int) -> "Tables":
        lease = Lease(database, lease_ms)
        logs = RecordTable(database), EvidenceLog(database)
        leased = RunTable(database, lease), SqlLimits(database, lease)
        return cls(database, lease, *logs, *leased, Inbox(database), RosterTable(database, logs[1]))
