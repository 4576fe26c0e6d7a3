"""What happened, for the router to learn from."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Annotated, Any

from . import checks
from .errors import InputError
from .fields import Amount, Id, Score, Tags
from .value import Value
from .words import Words, words_of

_scores_by_pair = checks.mapping(checks.score, key=checks.pair)
_rows = checks.each(checks.each(lambda value, _: value))


def check_pair_scores(value: Any, field: str) -> Mapping[tuple[str, str], float]:
    """JSON has no tuple keys, so rows of `[agent, agent, score]` are accepted too."""
    if isinstance(value, list):
        rows = _rows(value, field)
        value = {checks.pair(row[:-1], field): row[-1] for row in rows}
    scores = _scores_by_pair(value, field)
    for first, second in scores:
        if (second, first) in scores:
            raise InputError(f"{field} scores {first!r} with {second!r} twice")
    return scores


PairScores = Annotated[Mapping[tuple[str, str], float], check_pair_scores]


def pair_rows(scores: Mapping[tuple[str, str], float]) -> list[list[object]]:
    return [[*pair, score] for pair, score in scores.items()]


@dataclass(frozen=True, slots=True)
class ExecutionOutcome(Value):
    """How a decision turned out. Scores run from 0 to 1.

    The actual cost and time cover the work that remained when the decision was made.
    """

    success: Score
    agent_scores: Mapping[str, Score] = field(default_factory=dict)
    requirement_scores: Mapping[str, Score] = field(default_factory=dict)
    pair_scores: PairScores = field(default_factory=dict)
    actual_cost: Amount | None = None
    actual_latency_ms: Amount | None = None

    def to_dict(self) -> dict[str, Any]:
        return Value.to_dict(self) | {"pair_scores": pair_rows(self.pair_scores)}


@dataclass(frozen=True, slots=True)
class Observation(Value):
    """One result of one agent on one skill. With no `score` only cost and time are learned.

    The quotes default to the agent's own for a whole task. `retry` marks work that had already
    been failed once, which is harder than usual. Results with one `task_id` and skill are tries at
    the same work, in order. `size`, `tags` and `text` are as for a `Requirement`.
    """

    agent_id: Id
    skill: Id
    score: Score | None
    _: KW_ONLY
    cost: Amount | None = None
    latency_ms: Amount | None = None
    quoted_cost: Amount | None = None
    quoted_latency_ms: Amount | None = None
    retry: bool = False
    task_id: Id | None = None
    size: Amount | None = None
    tags: Tags = ()
    text: InitVar[str | None] = None
    words: Words | None = None

    _named_by = "agent_id"
    _optional = ("words",)

    def __post_init__(self, text: str | None) -> None:
        Value.__post_init__(self)
        if text is not None:
            object.__setattr__(self, "words", words_of(text, self))
