"""What is to be done: a task and its steps."""

import math
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Annotated

from . import checks
from .fields import Amount, Fraction, Id, Limit, MediaTypes, Names, OrderedNames, Positive, Tags
from .graph import dependency_order
from .value import Value, amended, nested
from .words import Words, words_of

# Far past any real plan, and still routed in seconds.
MAX_STEPS = 10_000


@dataclass(frozen=True, slots=True)
class Requirement(Value):
    """One step of a task.

    `weight` is its share of the work, relative to the other steps. `minimum` is the least score
    that an agent must declare to newly take it. An agent must read all of `input_modes` and
    write one of `output_modes`. `skill` defaults to the step's name. `size`, in any one unit, and
    `tags` say what kind of work it is, so that the router can learn who suits that kind. So
    does `text`, the request itself, of which only the hashed `words` are kept.
    """

    name: Id
    weight: Positive = 1.0
    minimum: Fraction = 0.0
    depends_on: OrderedNames = ()
    _: KW_ONLY
    skill: Id | None = None
    permissions: Names = ()
    input_modes: MediaTypes = ()
    output_modes: MediaTypes = ()
    size: Amount | None = None
    tags: Tags = ()
    text: InitVar[str | None] = None
    words: Words | None = None

    _named_by = "name"
    _optional = ("words",)

    def __post_init__(self, text: str | None) -> None:
        Value.__post_init__(self)
        if text is not None:
            object.__setattr__(self, "words", words_of(text, self))

    def _reconcile(self) -> None:
        object.__setattr__(self, "skill", skill_of(self))


def skill_of(step: Requirement) -> str:
    return step.skill or step.name


@dataclass(frozen=True, slots=True)
class Task(Value):
    """A weighted graph of steps, with the limits that any plan for it must meet.

    `budget` and `deadline_ms` cover the whole task, what is already spent included.
    """

    task_id: Id
    requirements: Annotated[
        Collection[Requirement], checks.each(nested(Requirement), most=MAX_STEPS)
    ]
    value: Amount = 1.0
    budget: Limit = math.inf
    deadline_ms: Limit = math.inf
    required_permissions: Names = ()
    risk_tolerance: Fraction = 0.5
    progress: Fraction = 0.0
    handoff_friction: Amount = 0.25
    coordination_overhead: Amount = 0.06
    context_transferability: Fraction = 0.7
    replan_friction: Amount = 0.03
    _: KW_ONLY
    labels: Mapping[str, str] = field(default_factory=dict)  # for reports; never routed on

    _named_by = "task_id"

    def _reconcile(self) -> None:
        if not self.requirements:
            checks.refuse("requirements", "at least one step", self.requirements)
        checks.distinct([step.name for step in self.requirements], "requirements")
        depends_on = {step.name: step.depends_on for step in self.requirements}
        for name, needs in depends_on.items():
            checks.known(needs, depends_on, f"depends_on of {name!r}", "step")
        dependency_order(depends_on)

    def with_text(self, text: str) -> "Task":
        """This task, with the text on each step that has none of its own."""
        if all(step.words for step in self.requirements) or not (words := words_of(text, self)):
            return self
        steps = [step if step.words else amended(step, words=words) for step in self.requirements]
        return amended(self, requirements=tuple(steps))
