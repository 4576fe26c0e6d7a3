"""Whether an agent delivers at all: how often it loses work, and whether it is down just now."""

import math
from dataclasses import dataclass

from ..model.fields import Amount, Count
from ..model.value import Value, builder
from .beliefs import is_probe_due

# About one attempt in a hundred meets the start of an outage.
_OUTAGES = 0.01
# Any agent may lose one attempt in ten by mere luck. So two in a row make an outage an even bet.
_BAD_LUCK = 0.1
# An agent starts as if it had delivered this often.
_HEAD_START = 4.0
# The share that is lost follows about this many attempts.
_MEMORY = 200.0
# Results by others before an outage is probed: so many for each further loss, and this at most.
_WAIT_PER_LOSS, _LONGEST_WAIT = 2, 200


@dataclass(frozen=True, slots=True)
class Delivery(Value):
    """The last two fields are readings of a clock that counts the skill's results."""

    delivered: Amount = 0.0
    lost: Amount = 0.0  # outside outages
    streak: Count = 0  # losses since the last delivery
    first_loss: Count = 0  # of that streak
    last_loss: Count = 0

    def add(self, delivered: bool, now: int) -> "Delivery":
        if not delivered:
            first = self.first_loss if self.streak else now
            return Delivery(self.delivered, self.lost, self.streak + 1, first, now)
        lost = self.lost + self.streak * (1.0 - self._outage)
        kept = min(_MEMORY / (self.delivered + 1.0 + lost), 1.0)
        return builder(Delivery)((self.delivered + 1.0) * kept, lost * kept, 0, 0, 0)

    @property
    def chance(self) -> float:
        return (1.0 - self._outage) * (1.0 - self._share_lost)

    def hope(self, now: int, boldness: float) -> float:
        """What its chance may well be, given `boldness` standard errors and any probe due."""
        lasted, soonest = self.last_loss - self.first_loss, _WAIT_PER_LOSS * (self.streak - 1)
        if self.streak and not is_probe_due(lasted, now - self.last_loss, soonest, _LONGEST_WAIT):
            return self.chance
        doubt = math.sqrt(self.lost) / (self.delivered + self.lost + _HEAD_START)
        return min(1.0 - self._share_lost + boldness * doubt, 1.0)

    @property
    def _share_lost(self) -> float:
        return self.lost / (self.delivered + self.lost + _HEAD_START)

    @property
    def _outage(self) -> float:
        if not self.streak:
            return 0.0
        return _OUTAGES / (_OUTAGES + math.pow(max(self._share_lost, _BAD_LUCK), self.streak))


NO_DELIVERY = Delivery()
