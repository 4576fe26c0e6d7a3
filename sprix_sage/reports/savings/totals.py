"""Sums over any number of accounts, in bounded memory."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

from ...model.value import Json
from ..log import RUN_ENDS
from .accounts import RunAccount
from .judge import Audit

# Past this many different times, they are kept to three digits, which moves a median by under 0.5%.
_MOST_TIMES = 10_000
# Spend over time is summed by the shortest of these that gives no more bars than fit on a phone.
# Each is a whole number of the one before, and past the last they double.
_STRETCHES_MS = [60_000 * n for n in (1, 10, 60, 360, 1_440, 7 * 1_440, 28 * 1_440)]
_MOST_STRETCHES = 40


class TaskTotals:
    def __init__(self) -> None:
        self.audit = Audit()
        self._statuses: Counter[str] = Counter()
        self._blocked_by: Counter[str] = Counter()  # by code
        self._times: Counter[float] = Counter()
        self._is_rounded = False
        self.tasks = self.scored = self.priced = self.moves = self.resent = 0
        self.scores = self.spend = self.estimated = self.waste = 0.0

    def add(self, account: RunAccount) -> None:
        self._count(account, account.spend)
        if (score := account.score) is not None:
            self.scored += 1
            self.scores += score
        for attempt, share in account.kept():
            self.audit.add(attempt, share * (score is not None and account.status == "done"))
        self.estimated += account.estimated
        self.moves += account.moves
        self.resent += account.resent
        self.waste += account.waste
        self._add_time(account.time_ms)

    def merge(self, other: "TaskTotals") -> None:
        self.tasks += other.tasks
        self.scored += other.scored
        self.scores += other.scores
        self.priced += other.priced
        self.spend += other.spend
        self.estimated += other.estimated
        self.moves += other.moves
        self.resent += other.resent
        self.waste += other.waste
        self._blocked_by.update(other._blocked_by)
        self.audit.merge(other.audit)
        self._statuses.update(other._statuses)
        for time_ms, count in other._times.items():
            self._add_time(time_ms, count)

    def _count(self, account: RunAccount, spend: float | None) -> None:
        self.tasks += 1
        self._statuses[account.status] += 1
        if code := account.blocked_code:
            self._blocked_by[code] += 1
        self.priced += spend is not None
        self.spend += spend or 0.0

    def _add_time(self, time_ms: float | None, count: int = 1) -> None:
        if time_ms is not None:
            self._times[float(f"{time_ms:.3g}") if self._is_rounded else time_ms] += count
        if len(self._times) > _MOST_TIMES and not self._is_rounded:
            exact, self._times, self._is_rounded = self._times, Counter(), True
            for each in exact.items():
                self._add_time(*each)

    def success(self, whole: Audit) -> float | None:
        if not self.scored:
            return None
        return min(max((self.scores + self.audit.correction(whole)) / self.scored, 0.0), 1.0)

    def figures(self, whole: Audit) -> Json:
        return {
            "tasks": self.tasks,
            **{status: self._statuses[status] for status in (*RUN_ENDS, "open")},
            "blocked_by": dict(self._blocked_by.most_common()),
            "success": self.success(whole),
            "spend": self.spend if self.priced else None,
            "spend_per_task": self.spend / self.priced if self.priced else None,
            "estimated": self.estimated,
            "unpriced": self.tasks - self.priced,
            "time_ms": _median(self._times),
            "moves": self.moves,
            "resent": self.resent,
            "waste": self.waste if self.priced else None,
        }


class AgentTotals(TaskTotals):
    """One agent's part. Success and time are of its tries, and a move is work that it lost."""

    def add_part(self, account: RunAccount, agent_id: str) -> None:
        costs = []
        for turns in account.turns:
            self.moves += sum(a.agent_id == agent_id != b.agent_id for a, b in pairwise(turns))
            for attempt in (each for each in turns if each.agent_id == agent_id):
                costs += [] if attempt.spent is None else [attempt.spent]
                self.estimated += attempt.estimated
                self.resent += attempt.resends
                self.waste += attempt.waste(is_last=attempt is turns[-1])
                if (result := attempt.result) is not None:
                    self.scored += 1
                    self.scores += result
                    self._add_time(attempt.took_ms)
                if attempt is turns[-1] and attempt.is_kept:
                    self.audit.add(attempt, 1.0)
        self._count(account, sum(costs) if costs else None)

    def add_rest(self, account: RunAccount, spend: float) -> None:
        """Spend that the records give to no agent."""
        self._count(account, spend)


class OverTime:
    def __init__(self) -> None:
        self._length = _STRETCHES_MS[0]
        self._stretches: defaultdict[int, TaskTotals] = defaultdict(TaskTotals)
        self._span: tuple[int, int] | None = None

    def add(self, account: RunAccount) -> None:
        first, last = self._span or (account.last_ms, account.last_ms)
        first, last = self._span = min(first, account.last_ms), max(last, account.last_ms)
        while last - first >= self._length * (_MOST_STRETCHES - 1):
            length = next((each for each in _STRETCHES_MS if each > self._length), 2 * self._length)
            shorter, self._stretches = self._stretches, defaultdict(TaskTotals)
            for number, totals in shorter.items():
                self._stretches[number * self._length // length].merge(totals)
            self._length = length
        self._stretches[account.last_ms // self._length].add(account)

    def whole(self) -> TaskTotals:
        whole = TaskTotals()
        for totals in self._stretches.values():
            whole.merge(totals)
        return whole

    def figures(self, whole: Audit) -> Iterator[Json]:
        for n in range(min(self._stretches, default=0), max(self._stretches, default=-1) + 1):
            times = {"from_ms": n * self._length, "to_ms": (n + 1) * self._length}
            yield times | self._stretches[n].figures(whole)


def _median(counts: Counter[float]) -> float | None:
    if not counts:
        return None
    values = sorted(counts)
    ends = list(accumulate(counts[value] for value in values))
    return sum(values[bisect(ends, rank)] for rank in ((ends[-1] - 1) // 2, ends[-1] // 2)) / 2
