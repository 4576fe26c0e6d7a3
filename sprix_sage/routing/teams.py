"""Which teams to search, and the most that each could achieve."""

import math
from collections.abc import Iterable
from operator import attrgetter, mul
from typing import NamedTuple

from .table import Cell, Table
from .utility import Rank

# Teams bounded at each size, for each unit of `beam_width`. The defaults then miss no team.
_TEAMS_PER_WIDTH = 128
# Larger teams are too many to list, and are left to the search over everyone.
_LARGEST_LISTED = 5

# For each step in turn, the best logit, gain, cost, duration and shortfall within reach. The last
# three are negated, so that joining two agents' hopes is one pass that keeps the greater.
Hopes = list[float]
FIGURES = 5
_NO_HOPE = (-math.inf,) * FIGURES

# Over all steps: weighted logit, lowest logit, gain, cost, duration and shortfall.
Totals = tuple[float, float, float, float, float, float]

_Members = tuple[str, ...]


class Team(NamedTuple):
    """A part of the search: the plans of exactly these members or, if `open`, of anyone."""

    bound: Rank  # on every plan of this part that has not been ruled out
    members: _Members
    open: bool
    smallest: int  # the fewest agents in any of its plans
    hopes: Hopes
    totals: Totals  # if every hope came true
    context: float
    switched: bool  # whatever the assignment


class Teams:
    """The `solos`, and `listed` teams by best bound. No team up to `listed_size` is missing."""

    def __init__(self, table: Table) -> None:
        self._table, steps = table, len(table.steps)
        self._founders: _Members = () if table.keeper is None else (table.keeper,)
        largest = min(table.seats, len(table.rows), steps + len(self._founders))
        self.solos: list[Team] = []
        self.listed: list[Team] = []
        self.listed_size = largest
        if sum(sorted(map(len, table.rows.values()))[-largest:]) < steps:
            return  # even the most versatile agents cannot cover the task

        hopes = {agent: _hopes_of_row(row, steps) for agent, row in table.rows.items()}
        self.solos = self._able({(agent,): own for agent, own in hopes.items()})
        self._grow(hopes, min(largest, _LARGEST_LISTED))
        self.listed.sort(key=attrgetter("bound"))

    def everyone(self) -> Team:
        """The part of the search that holds all teams larger than `listed_size`."""
        columns = self._table.columns
        hopes = [max(figure) for column in columns for figure in zip(*map(_hopes_of, column))]
        return self._team(self._founders, hopes, self.listed_size + 1, is_open=True)

    def _grow(self, hopes: dict[str, Hopes], largest: int) -> None:
        """Add one peer at a time, to every team of a size or else to the most promising."""
        founders, width = self._founders, self._table.settings.beam_width
        kept = max(width, width * _TEAMS_PER_WIDTH // len(hopes))
        level: dict[_Members, Hopes] = {(agent,): hopes[agent] for agent in founders or hopes}
        able, self.listed_size = self.solos, 1
        for size in range(2, largest + 1):
            if len(level) > kept:
                level = _most_promising(level, able, kept)
            elif self.listed_size == size - 1:
                self.listed_size = size
            grown: dict[_Members, Hopes] = {}
            for members, joint in level.items():
                for peer, own in hopes.items():
                    if peer not in members and (team := (*sorted((*members, peer)),)) not in grown:
                        grown[team] = [a if a > b else b for a, b in zip(joint, own)]
            level, able = grown, self._able(grown)
            self.listed += able

    def _able(self, level: dict[_Members, Hopes]) -> list[Team]:
        return [
            self._team(members, hopes, len(members))
            for members, hopes in level.items()
            if -math.inf not in hopes[::FIGURES]
        ]

    def _team(self, members: _Members, hopes: Hopes, size: int, is_open: bool = False) -> Team:
        table, checkpoint = self._table, self._table.checkpoint
        context = table.best_context(size) if is_open else table.context(members)
        switched, handoff, fee = False, 0.0, 0.0
        if checkpoint.owner is not None and checkpoint.owner not in members:
            switched, handoff = True, table.friction + checkpoint.handover_loss
        elif not (is_open or checkpoint.holders.issubset(members)):
            switched, handoff = True, table.friction
        for agent in members:
            fee += table.fees[agent]

        logits = hopes[::FIGURES]
        quality, weakest = table.settled_quality + sum(map(mul, table.shares, logits)), min(logits)
        gain = table.prices.gain(fee, handoff) + sum(hopes[1::FIGURES])
        cost, work = fee - sum(hopes[2::FIGURES]), -sum(hopes[3::FIGURES])
        shortfall = table.crowding(size) - sum(hopes[4::FIGURES])
        makespan = work / (len(table.rows) if is_open else size)
        rank = table.objective.rank
        bound = rank(context, quality, weakest, gain, cost, makespan, size - 1, shortfall)
        totals = quality, weakest, gain, cost, work, shortfall
        return Team(bound, members, is_open, size, hopes, totals, context, switched)


def least_durations(hopes: Hopes) -> list[float]:
    return [-duration for duration in hopes[3::FIGURES]]


def _hopes_of(cell: Cell) -> tuple[float, ...]:
    return cell.logit, cell.gain, -cell.cost, -cell.duration, -cell.shortfall


def _hopes_of_row(row: dict[int, Cell], steps: int) -> Hopes:
    hopes: Hopes = []
    for index in range(steps):
        hopes += _hopes_of(row[index]) if index in row else _NO_HOPE
    return hopes


def _most_promising(
    level: dict[_Members, Hopes], able: Iterable[Team], kept: int
) -> dict[_Members, Hopes]:
    """Teams that can already do everything by their bounds, then others by what they cover."""
    bounds = {team.members: team.bound for team in able}

    def promise(members: _Members) -> tuple[float, ...]:
        logits = [logit for logit in level[members][::FIGURES] if logit > -math.inf]
        return (-len(logits), *bounds.get(members, (-sum(logits),)))

    return {members: level[members] for members in sorted(level, key=promise)[:kept]}
