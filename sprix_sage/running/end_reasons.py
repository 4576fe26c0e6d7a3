"""The ways in which an attempt can end, and what follows from each."""

from enum import Enum, IntEnum, auto
from typing import NamedTuple


class EndReason(str, Enum):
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


class Learns(Enum):
    RESULT = auto()
    PART = auto()  # its last judged draft, and any overrun
    LOSS = auto()
    NOTHING = auto()


class Worked(Enum):
    """How much of the step it is charged for, where no final cost says."""

    ALL = auto()
    AS_FAR_AS_IT_GOT = auto()
    NONE = auto()


class Exclusion(IntEnum):
    """Keeps the agent from the step. If that leaves nobody, the lowest is lifted first."""

    NONE = 0
    LOW = 1
    HIGH = 2
    UNTIL_RETRY = 3  # which is never lifted


class EndRule(NamedTuple):
    learns: Learns
    worked: Worked
    uses_attempt: bool = False
    exclusion: Exclusion = Exclusion.NONE
    backs_off: bool = False

    @property
    def is_cut_short(self) -> bool:
        """Whether the run chose to end it, so that it uses an attempt and is still no failure."""
        return self.learns is Learns.PART


RULES = {
    EndReason.COMPLETED: EndRule(Learns.RESULT, Worked.ALL),
    EndReason.WORK: EndRule(Learns.RESULT, Worked.ALL, uses_attempt=True, exclusion=Exclusion.HIGH),
    EndReason.REFUSED: EndRule(Learns.NOTHING, Worked.NONE, exclusion=Exclusion.UNTIL_RETRY),
    EndReason.BUSY: EndRule(Learns.NOTHING, Worked.NONE, backs_off=True),
    EndReason.UNREACHABLE: EndRule(Learns.NOTHING, Worked.NONE, backs_off=True),
    EndReason.LOST: EndRule(
        Learns.LOSS, Worked.AS_FAR_AS_IT_GOT, uses_attempt=True, exclusion=Exclusion.HIGH
    ),
    EndReason.CALLER: EndRule(Learns.NOTHING, Worked.AS_FAR_AS_IT_GOT, uses_attempt=True),
    EndReason.MOVED: EndRule(
        Learns.PART, Worked.AS_FAR_AS_IT_GOT, uses_attempt=True, exclusion=Exclusion.LOW
    ),
    EndReason.STOPPED: EndRule(
        Learns.PART, Worked.AS_FAR_AS_IT_GOT, uses_attempt=True, exclusion=Exclusion.LOW
    ),
    EndReason.DROPPED: EndRule(Learns.NOTHING, Worked.AS_FAR_AS_IT_GOT),
}
