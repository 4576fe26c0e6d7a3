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
_FIGURES = 5
_NO_HOPE = (-math.inf,) * _FIGURES


def _hopes_of(cell: Cell) -> tuple[float, ...]:
    return cell.logit, cell.gain, -cell.cost, -cell.duration, -cell.shortfall


def figures(hopes: Hopes) -> list[list[float]]:
    return [hopes[first::_FIGURES] for first in range(_FIGURES)]


class Team(NamedTuple):
    """A part of the search: the plans of exactly these members or, if `open`, of anyone."""

    bound: Rank  # on every plan of this part that has not been ruled out
    members: tuple[str, ...]
    open: bool
    smallest: int  # the fewest agents in any of its plans
    hopes: Hopes
    context: float
    fee: float
    gain: float
    switched: bool  # whatever the assignment


def list_teams(table: Table) -> tuple[list[Team], int]:
    """Teams within the size limit, best bound first, and the size up to which none is missing."""
    steps, founders = len(table.steps), _founders(table)
    peers = [agent for agent in table.rows if agent not in founders]
    largest = min(table.seats, len(table.rows), steps + len(founders))
    widest_rows = sorted(map(len, table.rows.values()), reverse=True)[:largest]
    if largest < 2 or sum(widest_rows) < steps:
        return [], largest

    hopes = {
        agent: [x for i in range(steps) for x in (_hopes_of(row[i]) if i in row else _NO_HOPE)]
        for agent, row in table.rows.items()
    }
    kept = max(
        table.settings.beam_width, table.settings.beam_width * _TEAMS_PER_WIDTH // len(peers)
    )
    level = {founders: hopes[founders[0]] if founders else list(_NO_HOPE * steps)}
    teams, complete, whole = [], 1, True
    for size in range(len(founders) + 1, min(largest, _LARGEST_LISTED) + 1):
        grown: dict[tuple[str, ...], Hopes] = {}
        for members, joint in level.items():
            for peer in peers:
                if peer not in members and (team := tuple(sorted((*members, peer)))) not in grown:
                    grown[team] = [a if a > b else b for a, b in zip(joint, hopes[peer])]
        able = [_team(table, *item) for item in grown.items() if -math.inf not in item[1]]
        if size > 1:
            teams += able
        complete = size if whole else complete
        whole = whole and len(grown) <= kept
        level = grown if len(grown) <= kept else _most_promising(grown, able, kept)
    return sorted(teams, key=attrgetter("bound")), complete


def everyone(table: Table, smallest: int) -> Team:
    """The part of the search that holds all teams of at least this size."""
    hopes = [max(x) for column in table.columns for x in zip(*map(_hopes_of, column))]
    return _team(table, _founders(table), hopes, smallest)


def _founders(table: Table) -> tuple[str, ...]:
    return () if table.keeper is None else (table.keeper,)


def _most_promising(
    grown: dict[tuple[str, ...], Hopes], able: Iterable[Team], kept: int
) -> dict[tuple[str, ...], Hopes]:
    """Teams that can already do everything by their bounds, then others by what they cover."""
    bounds = {team.members: team.bound for team in able}

    def promise(members: tuple[str, ...]) -> tuple[float, ...]:
        logits = [logit for logit in grown[members][::_FIGURES] if logit > -math.inf]
        return (-len(logits), *bounds.get(members, (-sum(logits),)))

    return {members: grown[members] for members in sorted(grown, key=promise)[:kept]}


def _team(table: Table, members: tuple[str, ...], hopes: Hopes, smallest: int = 0) -> Team:
    checkpoint, is_open, size = table.checkpoint, smallest > 0, smallest or len(members)
    handed_over = table.keeper != checkpoint.owner
    switched = handed_over or not (is_open or checkpoint.holders.issubset(members))
    context = table.best_context(size) if is_open else table.context(members)
    fee = sum([table.fees[agent] for agent in members])
    handoff = checkpoint.handover_loss * handed_over + table.friction * switched
    gain = sum(table.prices.terms(cost=fee, handoff=handoff))

    logits, gains, costs, durations, shortfalls = figures(hopes)
    bound = table.objective.rank(
        context,
        table.settled_quality + sum(map(mul, table.shares, logits)),
        min(logits),
        gain + sum(gains),
        fee - sum(costs),
        max(-min(durations), -sum(durations) / (len(table.rows) if is_open else size)),
        size - 1,
        max(size - table.seats, 0) - sum(shortfalls),
    )
    return Team(bound, members, is_open, size, hopes, context, fee, gain, switched)
