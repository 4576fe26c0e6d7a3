"""A history as evidence for a journal."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ...learning.credit import lesson_from
from ...learning.update import Update
from ...model.evidence import Observation
from .results import Row


def keyed_updates(tasks: Iterable[Sequence[Row]]) -> Iterator[tuple[str, Update]]:
    """A row is known by its task, skill and agent, and by which of that agent's tries it is.

    Its figures are no part of its key, so a file that was saved again, rounded, teaches nothing.
    """
    for rows in tasks:
        tries: Counter[str] = Counter()
        for row in rows:
            tries[row.agent_id] += 1
            key = json.dumps(["import", row.task_id, row.skill, row.agent_id, tries[row.agent_id]])
            yield key, Update((lesson_from(Observation(**row._asdict()), None),))
