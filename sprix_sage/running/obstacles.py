"""Why a run cannot go on: a stable code for programs, and a reason for people."""

from typing import Annotated, Any, Literal, NamedTuple, cast, get_args

from ..model import checks
from ..model.errors import NoRouteError

Code = Literal[
    "pool",  # the pool cannot pay for the next step
    "budget",  # the task's own budget is spent, or no plan fits it
    "deadline",  # the deadline has passed, or no plan meets it
    "attempts",  # a step has used `max_attempts`
    "refused",  # every agent that could take a step has turned it away
    "no_agent",  # no agent may take a step, or none has had room for an hour
    "unpriced",  # only agents with no known cost are left, and a limit must hold
    "not_worth_it",  # another try is expected to cost more than it gains
    "rejected",  # a person rejected the only plan
    "approval",  # a person must approve a decision
    "input",  # an agent has asked a question
]


def _check_code(value: Any, field: str) -> Code:
    if value not in get_args(Code):
        checks.refuse(field, f"one of {get_args(Code)}", value)
    return cast(Code, value)


StoredCode = Annotated[Code, _check_code]


class Obstacle(NamedTuple):
    code: Code
    reason: str
    ends_with_period: bool = False  # the pool's next day or month could pay
    agents: tuple[str, ...] = ()  # that could take the step, were they not disabled or unpriced


class BlockedError(NoRouteError):
    """Nobody may take a step, for a reason that the run knows better than its router."""

    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle.reason)
        self.obstacle = obstacle


def obstacle_in(error: NoRouteError) -> Obstacle:
    if isinstance(error, BlockedError):
        return error.obstacle
    broken = {violation.partition(":")[0] for violation in error.constraint_violations}
    limits: list[Code] = ["budget", "deadline"]
    return Obstacle(next((limit for limit in limits if limit in broken), "no_agent"), str(error))
