"""The ways in which an attempt can end, and what each one teaches, costs and bars."""

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class Ending(str, Enum):
    COMPLETED = "completed"
    # The causes that a `Failed` may give.
    WORK = "work"  # bad work, or a score under the pass mark
    REFUSED = "refused"  # the agent will not take this request: a bad key, or one too large
    BUSY = "busy"  # a 429, or a full queue
    UNREACHABLE = "unreachable"  # no connection, or the wrong protocol
    LOST = "lost"  # a stall, a crash, or a stream that died
    CALLER = "caller"  # the scheduler's own fault
    # The run's own doing.
    MOVED = "moved"  # it preferred another agent
    STOPPED = "stopped"  # by a limit
    DROPPED = "dropped"  # by a shutdown, a cancel or a permission that was revoked


CAUSES = ("work", "refused", "busy", "unreachable", "lost", "caller")


class Teaches(Enum):
    RESULT = auto()
    PART = auto()  # its last judged draft, and any overrun
    LOSS = auto()
    NOTHING = auto()


class Worked(Enum):
    """How much of the step it is charged for, where no final bill says."""

    ALL = auto()
    AS_FAR_AS_IT_GOT = auto()
    NONE = auto()


class Bar(IntEnum):
    """Keeps the agent from the step. If that leaves nobody, the lowest bar is lifted first."""

    NONE = 0
    LOW = 1
    HIGH = 2
    UNTIL_RETRY = 3  # which is never lifted


class Rule(NamedTuple):
    teaches: Teaches
    worked: Worked
    uses_attempt: bool = False
    bar: Bar = Bar.NONE
    backs_off: bool = False


RULES = {
    Ending.COMPLETED: Rule(Teaches.RESULT, Worked.ALL),
    Ending.WORK: Rule(Teaches.RESULT, Worked.ALL, uses_attempt=True, bar=Bar.HIGH),
    Ending.REFUSED: Rule(Teaches.NOTHING, Worked.NONE, bar=Bar.UNTIL_RETRY),
    Ending.BUSY: Rule(Teaches.NOTHING, Worked.NONE, backs_off=True),
    Ending.UNREACHABLE: Rule(Teaches.NOTHING, Worked.NONE, backs_off=True),
    Ending.LOST: Rule(Teaches.LOSS, Worked.AS_FAR_AS_IT_GOT, uses_attempt=True, bar=Bar.HIGH),
    Ending.CALLER: Rule(Teaches.NOTHING, Worked.AS_FAR_AS_IT_GOT, uses_attempt=True),
    Ending.MOVED: Rule(Teaches.PART, Worked.AS_FAR_AS_IT_GOT, bar=Bar.LOW),
    Ending.STOPPED: Rule(Teaches.PART, Worked.AS_FAR_AS_IT_GOT, bar=Bar.LOW),
    Ending.DROPPED: Rule(Teaches.NOTHING, Worked.AS_FAR_AS_IT_GOT),
}
