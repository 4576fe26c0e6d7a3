"""Which teams to search, and the most that each could achieve."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from .table import Cell, Table
from .utility import Rank

# Teams bounded at each size, for each unit of `beam_width`. The defaults then miss no team.
_TEAMS_PER_WIDTH = 128
# Larger teams are too many to list, and are left to the search over everyone.
_LARGEST_LISTED = 5

# The ideal point of each step in turn: the best logit, gain, cost, duration and shortfall within
# reach. The last three are negated, so that joining two agents' is one pass that keeps the greater.
Ideals = list[float]
FIGURES = 5
_OUT_OF_REACH = (-math.inf,) * FIGURES

# Over all steps: weighted logit, lowest logit, gain, cost, duration and shortfall.
Totals = tuple[float, float, float, float, float, float]

_Members = tuple[str, ...]


@dataclass(slots=True)
class Team:
    """A part of the search: the plans of exactly these members or, if `open`, of anyone."""

    bound: Rank  # on every plan of this part that has not been ruled out
    members: _Members
    open: bool
    smallest: int  # the fewest agents in any of its plans
    ideals: Ideals
    totals: Totals  # at the ideal of every step
    context: float
    hands: int  # the most steps that it can work on at once
    switched: bool  # whatever the assignment


class Teams:
    """The `solos`, and `listed` teams by best bound. No team up to `listed_size` is missing."""

    def __init__(self, table: Table) -> None:
        self._table, steps = table, len(table.steps)
        self._required: _Members = () if table.owner is None else (table.owner,)
        largest = min(table.team_limit, len(table.rows), steps + len(self._required))
        self.solos: list[Team] = []
        self.listed: list[Team] = []
        self.listed_size = largest
        if sum(sorted(map(len, table.rows.values()))[-largest:]) < steps:
            return  # even the most versatile agents cannot cover the task

        ideals = {agent: _ideals_of_row(row, steps) for agent, row in table.rows.items()}
        self.solos = self._able({(agent,): own for agent, own in ideals.items()})
        self._grow(ideals, min(largest, _LARGEST_LISTED))
        self.listed.sort(key=attrgetter("bound"))

    def everyone(self) -> Team:
        """The part of the search that holds all teams larger than `listed_size`."""
        columns = self._table.columns
        ideals = [max(figure) for column in columns for figure in zip(*map(_ideals_of, column))]
        return self._team(self._required, ideals, self.listed_size + 1, is_open=True)

    def _grow(self, ideals: dict[str, Ideals], largest: int) -> None:
        """Add one peer at a time, to every team of a size or else to the most promising."""
        required, width = self._required, self._table.settings.beam_width
        kept = max(width, width * _TEAMS_PER_WIDTH // len(ideals))
        level: dict[_Members, Ideals] = {(agent,): ideals[agent] for agent in required or ideals}
        able, self.listed_size = self.solos, 1
        for size in range(2, largest + 1):
            if len(level) > kept:
                level = _most_promising(level, able, kept)
            elif self.listed_size == size - 1:
                self.listed_size = size
            grown: dict[_Members, Ideals] = {}
            for members, joint in level.items():
                for peer, own in ideals.items():
                    if peer not in members and (team := (*sorted((*members, peer)),)) not in grown:
                        grown[team] = [a if a > b else b for a, b in zip(joint, own)]
            level, able = grown, self._able(grown)
            self.listed += able

    def _able(self, level: dict[_Members, Ideals]) -> list[Team]:
        return [
            self._team(members, ideals, len(members))
            for members, ideals in level.items()
            if -math.inf not in ideals[::FIGURES]
        ]

    def _team(self, members: _Members, ideals: Ideals, size: int, is_open: bool = False) -> Team:
        table, checkpoint = self._table, self._table.checkpoint
        context = table.best_context(size) if is_open else table.context(members)
        switched, handoff, fee, fees = False, 0.0, 0.0, table.fees
        if checkpoint.owner is not None and checkpoint.owner not in members:
            switched, handoff = True, table.friction + checkpoint.handover_loss
        elif checkpoint.holders and not (is_open or checkpoint.holders.issubset(members)):
            switched, handoff = True, table.friction
        for agent in members:
            fee += fees[agent]

        # This is the search's own fast bound. Plans get their features from `step_features`.
        quality, weakest, gain = table.settled_quality, math.inf, table.prices.gain(fee, handoff)
        cost, work, figures = fee, 0.0, iter(ideals)
        shortfall = table.crowding(size) if size > table.team_limit else 0.0
        for share, logit, own_gain, minus_cost, minus_work, minus_shortfall in zip(
            table.shares, figures, figures, figures, figures, figures
        ):
            quality += share * logit
            gain += own_gain
            cost -= minus_cost
            work -= minus_work
            shortfall -= minus_shortfall
            if logit < weakest:
                weakest = logit
        hands = table.hands(table.rows if is_open else members) if is_open or table.seats else size
        rank = table.objective.rank
        bound = rank(context, quality, weakest, gain, cost, work / hands, size - 1, shortfall)
        totals = quality, weakest, gain, cost, work, shortfall
        return Team(bound, members, is_open, size, ideals, totals, context, hands, switched)


def least_durations(ideals: Ideals) -> list[float]:
    return [-duration for duration in ideals[3::FIGURES]]


def _ideals_of(cell: Cell) -> tuple[float, ...]:
    return cell.logit, cell.gain, -cell.cost, -cell.duration, -cell.shortfall


def _ideals_of_row(row: dict[int, Cell], steps: int) -> Ideals:
    ideals: Ideals = []
    for index in range(steps):
        ideals += _ideals_of(row[index]) if index in row else _OUT_OF_REACH
    return ideals


def _most_promising(
    level: dict[_Members, Ideals], able: Iterable[Team], kept: int
) -> dict[_Members, Ideals]:
    """Teams that can already do everything by their bounds, then others by what they cover."""
    bounds = {team.members: team.bound for team in able}

    def promise(members: _Members) -> tuple[float, ...]:
        logits = [logit for logit in level[members][::FIGURES] if logit > -math.inf]
        return (-len(logits), *bounds.get(members, (-sum(logits),)))

    return {members: level[members] for members in sorted(level, key=promise)[:kept]}
