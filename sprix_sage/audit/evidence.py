"""Reading what has been learned out of a journal, in the one order that every worker follows."""

from collections.abc import Iterator

from ..learning.snapshot import Snapshot, read_snapshot
from ..learning.update import Update
from ..model.errors import InputError
from .journal import PAGE, Journal, load
from .records import EVIDENCE, RESTORE, Record
from .store import JournalError

# A snapshot replaces all that came before it.
Change = Update | Snapshot

# The position of a reader that has read nothing. The first snapshot is at 0.
BEFORE_ALL = -1


def changes_after(journal: Journal, position: int) -> Iterator[tuple[int, Change]]:
    """Each change with its position. A reader that is far behind leaps to the newest snapshot."""
    while True:
        page = journal._evidence_from(position + 1) if position != BEFORE_ALL else ()
        has_gap = bool(page) and page[-1][0] != position + len(page)  # it has been pruned
        if position == BEFORE_ALL or has_gap or len(page) == PAGE:
            if newest := journal._snapshot_after(position):
                ((position, body),) = newest
                record = {"kind": RESTORE, "snapshot": load(body, "the snapshot")}
                yield position, read_change(record, "the snapshot")
                continue
            if has_gap:
                raise JournalError(f"the journal is damaged: evidence after {position} is missing")
        for position, body in page:
            what = f"evidence {position}"
            yield position, read_change(load(body, what), what)
        if len(page) < PAGE:
            return


def read_change(record: Record, what: str) -> Change:
    fields = dict(record)
    try:
        if fields.pop("kind", None) == EVIDENCE:
            return Update.from_dict(fields)
        return read_snapshot(fields.get("snapshot"))
    except InputError as error:
        raise JournalError(f"{what} of the journal cannot be read: {error}") from None
