"""What a run asks its scheduler to do."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..model.fields import Id, JsonData
from ..model.value import Value


@dataclass(frozen=True, slots=True)
class Start(Value):
    """Begin an attempt at a step.

    `inputs` maps each dependency to its output, and `partial` is what an earlier attempt left.
    """

    attempt_id: Id
    task_id: Id
    requirement: Id
    skill: Id
    agent_id: Id
    inputs: Mapping[str, JsonData]
    partial: JsonData

    _named_by = "attempt_id"

    def __hash__(self) -> int:
        return hash(self.attempt_id)  # its JSON data may not be hashable


@dataclass(frozen=True, slots=True)
class Cancel(Value):
    """Stop an attempt. The run has already let it go, and will count only its cost."""

    attempt_id: Id
    agent_id: Id
    reason: str

    _named_by = "attempt_id"


Action = Start | Cancel
