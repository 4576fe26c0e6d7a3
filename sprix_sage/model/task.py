"""What is to be done: a task and its steps."""

import math
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from . import checks
from .graph import dependency_order
from .media import media_types
from .value import Value, nested

# Far past any real plan, and still routed in seconds.
MAX_STEPS = 10_000


@dataclass(frozen=True, slots=True)
class Requirement(Value):
    """One step of a task.

    `weight` is its share of the work, relative to the other steps. `minimum` is the least score
    that an agent must declare to newly take it. An agent must read all of `input_modes` and
    write one of `output_modes`. `skill` defaults to the step's name.
    """

    name: str
    weight: float = 1.0
    minimum: float = 0.0
    depends_on: Collection[str] = ()
    _: KW_ONLY
    skill: str | None = None
    permissions: Collection[str] = ()
    input_modes: Collection[str] = ()
    output_modes: Collection[str] = ()

    _named_by = "name"
    _checks: ClassVar = {
        "name": checks.identifier,
        "weight": checks.positive,
        "minimum": checks.fraction,
        "depends_on": checks.distinct,
        "skill": checks.optional(checks.identifier),
        "permissions": checks.name_set,
        "input_modes": media_types,
        "output_modes": media_types,
    }

    def _reconcile(self) -> None:
        object.__setattr__(self, "skill", skill_of(self))


def skill_of(step: Requirement) -> str:
    return step.skill or step.name


@dataclass(frozen=True, slots=True)
class Task(Value):
    """A weighted graph of steps, with the limits that any plan for it must meet.

    `budget` and `deadline_ms` cover the whole task, what is already spent included.
    """

    task_id: str
    requirements: Collection[Requirement]
    value: float = 1.0
    budget: float = math.inf
    deadline_ms: float = math.inf
    required_permissions: Collection[str] = ()
    risk_tolerance: float = 0.5
    progress: float = 0.0
    handoff_friction: float = 0.25
    coordination_overhead: float = 0.06
    context_transferability: float = 0.7
    replan_friction: float = 0.03

    _named_by = "task_id"
    _checks: ClassVar = {
        "task_id": checks.identifier,
        "requirements": checks.each(nested(Requirement), most=MAX_STEPS),
        "value": checks.amount,
        "budget": checks.limit,
        "deadline_ms": checks.limit,
        "required_permissions": checks.name_set,
        "risk_tolerance": checks.fraction,
        "progress": checks.fraction,
        "handoff_friction": checks.amount,
        "coordination_overhead": checks.amount,
        "context_transferability": checks.fraction,
        "replan_friction": checks.amount,
    }

    def _reconcile(self) -> None:
        if not self.requirements:
            checks.refuse("requirements", "at least one step", self.requirements)
        checks.distinct([step.name for step in self.requirements], "requirements")
        depends_on = {step.name: step.depends_on for step in self.requirements}
        for name, needs in depends_on.items():
            checks.known(needs, depends_on, f"depends_on of {name!r}", "step")
        dependency_order(depends_on)
