"""The rivals: for each skill, the fixed relay of agents that earns most on some known tasks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import permutations, product

from .traces import MOST_TURNS, Problem, Stakes, Trace

Player = Callable[[Problem], list[Trace]]

WHOLE = (MOST_TURNS,)
ANY_CUT_OFF = range(MOST_TURNS, 0, -1)  # longest first, so that a tie cuts off least


def best_relay(
    known: Sequence[Problem], stakes: Stakes, agents: int, cut_offs: Collection[int]
) -> Player:
    """Up to so many agents in a fixed order, each stopped after a fixed number of turns."""

    @cache
    def relay(skill: str) -> tuple[Sequence[str], Sequence[int]]:
        return _fit([p for p in known if p.skill == skill] or known, stakes, agents, cut_offs)

    def play(problem: Problem) -> list[Trace]:
        order, turns = relay(problem.skill)
        return _attempts([problem.traces[agent_id] for agent_id in order], turns)

    return play


def _fit(
    known: Sequence[Problem], stakes: Stakes, agents: int, cut_offs: Collection[int]
) -> tuple[Sequence[str], Sequence[int]]:
    earnings = {}
    for size in range(1, agents + 1):
        for order in permutations(known[0].traces, size):
            # Tasks that went alike are scored once.
            kinds = Counter(tuple(p.traces[agent_id] for agent_id in order) for p in known)
            for turns in product(cut_offs, repeat=size):
                earnings[order, turns] = sum(
                    tasks * stakes.net_value(_attempts(traces, turns))
                    for traces, tasks in kinds.items()
                )
    return max(earnings, key=earnings.__getitem__)


def _attempts(traces: Iterable[Trace], turns: Iterable[int]) -> list[Trace]:
    attempts = []
    for trace, cut_off in zip(traces, turns):
        attempts.append(trace.cut_off(cut_off))
        if attempts[-1].solved:
            break
    return attempts
