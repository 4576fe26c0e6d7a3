"""A saved run as the journal reads it: its heading, and its body with any later changes."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..model import checks
from ..model.errors import InputError
from ..model.unchanging import Unchanging
from ..running.changes import RunName
from .diffs import changed
from .records import Record
from .rows import DamageError, dump, load
from .store import Rows

_LARGEST_REVISION = 2**63 - 1  # that a column holds


class Heading(NamedTuple):
    run: RunName
    revision: int
    status: str
    code: str | None

    @property
    def is_finished(self) -> bool:
        """A blocked run is not, since it can be retried."""
        return self.status in ("done", "canceled")


def assembled(rows: Rows) -> Record:
    key, expected, _, body = rows[0]
    what, bodies = f"saved run {key}", [row[2] for row in rows if row[2] is not None]
    if len(bodies) != expected:
        raise DamageError(what, f"it has {len(bodies)} of its {expected} changes")
    saved = load(body, what)
    try:
        for each in bodies:
            saved = changed(saved, load(each, what)["changes"])
    except (LookupError, TypeError, ValueError) as error:
        raise DamageError(what, f"a change does not fit: {error!r}") from None
    return saved


def own_copy(saved: Mapping[str, Any], run: RunName) -> Record:
    """As JSON would give it back. A run's own frozen form is that already, and never changes."""
    if isinstance(saved, Unchanging):
        return saved
    shared = {name: part for name, part in saved.items() if isinstance(part, Unchanging)}
    try:
        copy: Record = json.loads(dump({**saved, **dict.fromkeys(shared)}))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the saved run of {run.task_id!r} is not JSON data: {error}") from None
    return copy | shared


def heading_of(saved: Any) -> Heading:
    """A wrapper's own revision counts, since what it keeps beside the run can change too."""
    try:
        run = saved.get("run", saved)
        task_id, run_id, status = run["task"]["task_id"], run.get("run_id", ""), run["status"]
        revision = saved["revision"] if "revision" in saved else run["revision"]
    except (AttributeError, KeyError, TypeError):
        checks.refuse(
            "saved", "a TaskRun, its to_dict(), or a mapping with that under 'run'", saved
        )
    if checks.count(revision, "revision") > _LARGEST_REVISION:
        checks.refuse("revision", f"at most {_LARGEST_REVISION}", revision)
    name = RunName(checks.identifier(task_id, "task_id"), checks.text(run_id, "run_id"))
    code = checks.optional(checks.text)(run.get("code"), "code")
    return Heading(name, int(revision), checks.text(status, "status"), code)
