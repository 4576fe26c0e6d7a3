"""What a run asks its scheduler to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ..model import checks
from ..model.value import Value


@dataclass(frozen=True, slots=True)
class Start(Value):
    """Begin an attempt at a step.

    `inputs` maps each dependency to its output, and `partial` is what an earlier attempt left.
    """

    attempt_id: str
    task_id: str
    requirement: str
    skill: str
    agent_id: str
    inputs: Mapping[str, Any]
    partial: Any

    _named_by = "attempt_id"
    _checks: ClassVar = {
        **dict.fromkeys(
            ("attempt_id", "task_id", "requirement", "skill", "agent_id"), checks.identifier
        ),
        "inputs": checks.mapping(checks.json_value),
        "partial": checks.json_value,
    }

    def __hash__(self) -> int:
        return hash(self.attempt_id)  # its JSON data may not be hashable


@dataclass(frozen=True, slots=True)
class Cancel(Value):
    """Stop an attempt. The run has already let it go, and will count only its cost."""

    attempt_id: str
    agent_id: str
    reason: str

    _named_by = "attempt_id"
    _checks: ClassVar = {
        "attempt_id": checks.identifier,
        "agent_id": checks.identifier,
        "reason": checks.text,
    }


Action = Start | Cancel
