"""What a run asks its scheduler to do."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from ..model.fields import Fraction, Id, JsonData, MediaTypes
from ..model.value import Value


class Previous(NamedTuple):
    """How the last attempt at a step ended, and how far it had got."""

    cause: str
    reason: str
    fraction: Fraction | None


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
    _: KW_ONLY
    output_modes: MediaTypes = field(default=(), compare=False)  # those that the step accepts
    previous: Previous | None = field(default=None, compare=False)
    run_id: str = field(default="", compare=False)  # it tells two runs of one task id apart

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
