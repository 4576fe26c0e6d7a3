"""Which teams to search, and the most that each could achieve."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter

from .table import Cell, Table
from .utility import Rank

# Teams bounded at each size, for each unit of `beam_width`. The defaults then miss no team.
_TEAMS_PER_WIDTH = 128
# Larger teams are too many to list, and are left to the search over everyone.
_LARGEST_LISTED = 5

# The ideal point of one step: the best logit, gain, cost, duration and shortfall within reach.
Ideal = tuple[float, float, float, float, float]
Ideals = list[Ideal]
_OUT_OF_REACH: Ideal = (-math.inf, -math.inf, math.inf, math.inf, math.inf)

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

        ideals = {}
        for agent, row in table.rows.items():
            ideals[agent] = own = [_OUT_OF_REACH] * steps
            for index, cell in row.items():
                own[index] = _ideal_of(cell)
        self.solos = self._able({(agent,): own for agent, own in ideals.items()}, 1)
        self._grow(ideals, min(largest, _LARGEST_LISTED))
        self.listed.sort(key=attrgetter("bound"))

    def everyone(self) -> Team:
        """The part of the search that holds all teams larger than `listed_size`."""
        ideals = [
            reduce(_joined, [[_ideal_of(c)] for c in cells])[0] for cells in self._table.columns
        ]
        return self._able({self._required: ideals}, self.listed_size + 1, is_open=True)[0]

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
                        grown[team] = _joined(joint, own)
            level, able = grown, self._able(grown, size)
            self.listed += able

    def _able(self, level: dict[_Members, Ideals], size: int, is_open: bool = False) -> list[Team]:
        """Those teams of one size that can cover the task, with their bounds."""
        table, fees, rank = self._table, self._table.fees, self._table.objective.rank
        owner, holders = table.checkpoint.owner, table.checkpoint.holders
        context = table.best_context(size) if is_open else table.context_at(size)
        hands, crowding = table.hands(table.rows) if is_open else size, table.crowding(size)
        teams = []
        for members, ideals in level.items():
            if _OUT_OF_REACH in ideals:
                continue
            if table.synergy and not is_open:
                context = table.context(members)
            if table.slots and not is_open:
                hands = table.hands(members)
            switched, handoff, cost = False, 0.0, 0.0
            if owner is not None and owner not in members:
                switched, handoff = True, table.friction + table.checkpoint.handover_loss
            elif holders and not (is_open or holders.issubset(members)):
                switched, handoff = True, table.friction
            for agent in members:
                cost += fees[agent]

            # This is the search's own fast bound. Plans get their features from `step_features`.
            gain = table.prices.gain(cost, handoff)
            quality, weakest, work, shortfall = table.settled_quality, math.inf, 0.0, crowding
            for share, (logit, own_gain, own_cost, duration, short) in zip(table.shares, ideals):
                quality += share * logit
                gain += own_gain
                cost += own_cost
                work += duration
                shortfall += short
                if logit < weakest:
                    weakest = logit
            bound = rank(context, quality, weakest, gain, cost, work / hands, size - 1, shortfall)
            totals = quality, weakest, gain, cost, work, shortfall
            teams.append(
                Team(bound, members, is_open, size, ideals, totals, context, hands, switched)
            )
        return teams


def _ideal_of(cell: Cell) -> Ideal:
    return cell.logit, cell.gain, cell.cost, cell.duration, cell.shortfall


def _joined(ours: Ideals, theirs: Ideals) -> Ideals:
    """The better of each figure. This is several times faster than calling `max` and `min`."""
    return [
        (
            logit if logit > logit2 else logit2,
            gain if gain > gain2 else gain2,
            cost if cost < cost2 else cost2,
            time if time < time2 else time2,
            short if short < short2 else short2,
        )
        for (logit, gain, cost, time, short), (logit2, gain2, cost2, time2, short2) in zip(
            ours, theirs
        )
    ]


def _most_promising(
    level: dict[_Members, Ideals], able: Iterable[Team], kept: int
) -> dict[_Members, Ideals]:
    """Teams that can already do everything by their bounds, then others by what they cover."""
    bounds = {team.members: team.bound for team in able}

    def promise(members: _Members) -> tuple[float, ...]:
        logits = [logit for logit, _, _, _, _ in level[members] if logit > -math.inf]
        return (-len(logits), *bounds.get(members, (-sum(logits),)))

    return {members: level[members] for members in sorted(level, key=promise)[:kept]}
