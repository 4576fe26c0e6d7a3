"""The ways in which an attempt can end, and what each one teaches, costs and bars."""

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class Ending(str, Enum):
    COMPLETED = "completed"
    # The causes that a `Failed` may give.
    WORK = "work"  # bad work, or a score under `accept_score`
    BUSY = "busy"  # a 429, or a full queue
    UNREACHABLE = "unreachable"  # no connection, or the wrong protocol
    LOST = "lost"  # a stall, or a stream that died
    CALLER = "caller"  # the scheduler's own fault
    # The run's own doing.
    MOVED = "moved"  # it preferred another agent
    LAGGING = "lagging"  # the same, in place of waiting for a likely failure
    RESTARTED = "restarted"  # its draft slipped, and the same agent begins again
    STOPPED = "stopped"  # by a hard limit
    DROPPED = "dropped"  # by a shutdown, a cancel or a permission that was revoked


CAUSES = ("work", "busy", "unreachable", "lost", "caller")


class Teaches(Enum):
    SKILL = auto()
    PART = auto()  # its last judged draft and any overrun or, if it lagged, what such tries came to
    CAPACITY = auto()
    HEALTH = auto()
    NOTHING = auto()


class Unreported(Enum):
    """What an attempt is taken to have cost, beyond what was reported."""

    ALL = auto()  # the estimate
    AS_FAR_AS_IT_GOT = auto()
    NONE = auto()


class Bar(IntEnum):
    """Keeps the agent from the step. If that leaves nobody, the lowest bar is lifted first."""

    NONE = 0
    LOW = 1
    HIGH = 2


class Rule(NamedTuple):
    teaches: Teaches
    unreported: Unreported
    uses_attempt: bool = False
    bar: Bar = Bar.NONE
    backs_off: bool = False


RULES = {
    Ending.COMPLETED: Rule(Teaches.SKILL, Unreported.ALL),
    Ending.WORK: Rule(Teaches.SKILL, Unreported.ALL, uses_attempt=True, bar=Bar.HIGH),
    Ending.BUSY: Rule(Teaches.CAPACITY, Unreported.NONE, backs_off=True),
    Ending.UNREACHABLE: Rule(Teaches.HEALTH, Unreported.NONE, backs_off=True),
    Ending.LOST: Rule(Teaches.HEALTH, Unreported.AS_FAR_AS_IT_GOT, uses_attempt=True, bar=Bar.HIGH),
    Ending.CALLER: Rule(Teaches.NOTHING, Unreported.AS_FAR_AS_IT_GOT, uses_attempt=True),
    Ending.MOVED: Rule(Teaches.PART, Unreported.AS_FAR_AS_IT_GOT, bar=Bar.LOW),
    Ending.LAGGING: Rule(
        Teaches.PART, Unreported.AS_FAR_AS_IT_GOT, uses_attempt=True, bar=Bar.HIGH
    ),
    Ending.RESTARTED: Rule(Teaches.PART, Unreported.AS_FAR_AS_IT_GOT),
    Ending.STOPPED: Rule(Teaches.PART, Unreported.AS_FAR_AS_IT_GOT),
    Ending.DROPPED: Rule(Teaches.NOTHING, Unreported.AS_FAR_AS_IT_GOT),
}
