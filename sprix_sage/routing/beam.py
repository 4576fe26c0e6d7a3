"""A beam over the steps in dependency order, which gives each to one of a team."""

import math
from operator import itemgetter
from typing import NamedTuple

from .schedule import Edge, Schedule
from .table import Cell, Table
from .teams import Team, figures
from .utility import Rank

# Branching copies a partial plan, so past this many steps only the best one goes on. That keeps
# long tasks linear, and later checkpoints will decide the far steps again.
HORIZON = 128

WORST: Rank = (math.inf, math.inf, math.inf)


# Over some of the steps: weighted logit, lowest logit, gain, cost, duration and shortfall.
_Totals = tuple[float, float, float, float, float, float]


class _Partial(NamedTuple):
    """The first few steps, assigned."""

    totals: _Totals
    size: int
    switched: bool
    cells: list[Cell]
    schedule: Schedule


_Child = tuple[Rank, _Partial, Cell, float, list[Edge], _Totals, int]


class Result(NamedTuple):
    plans: list[tuple[Rank, list[Cell]]]  # each with its bound, best first
    dropped: Rank  # the best bound that the beam had no room for
    effort: int  # partial plans ranked


def assign(table: Table, team: Team, width: int, to_beat: Rank) -> Result:
    """The team's best plans, leaving out any that cannot beat the given rank."""
    search = _Beam(table, team, to_beat)
    totals = table.settled_quality, math.inf, team.gain, team.fee, 0.0, 0.0
    beam = [_Partial(totals, len(team.members), team.switched, [], Schedule())]
    children: list[_Child] = []
    dropped = WORST
    for index in range(len(table.steps)):
        children = search.children(beam, index)
        children.sort(key=itemgetter(0))
        room = width if index < HORIZON else 1
        if len(children) > room:
            dropped = min(dropped, children[room][0])
            del children[room:]
        beam = [_extended(child, in_place=len(children) == 1) for child in children]
        if not beam:
            break
    plans = [(child[0], partial.cells) for child, partial in zip(children, beam)]
    return Result(plans, dropped, search.effort)


def _extended(child: _Child, in_place: bool) -> _Partial:
    _, (_, _, switched, cells, schedule), cell, end, edges, totals, size = child
    if not in_place:
        cells, schedule = cells[:], schedule.copy()
    cells.append(cell)
    schedule.add(cell.agent, end, edges)
    return _Partial(totals, size, switched or cell.moved, cells, schedule)


class _Beam:
    def __init__(self, table: Table, team: Team, to_beat: Rank) -> None:
        self.effort = len(table.steps)
        self._table, self._team, self._to_beat = table, team, to_beat
        self._rows = [table.rows[agent] for agent in team.members]
        self._rest, self._tails = _look_ahead(table, team)
        # Nobody joins without a step. An owner may idle, but not beside just one peer.
        idler = table.keeper if len(team.members) > 2 or team.open else None
        self._workers = [agent for agent in team.members if agent != idler]

    def children(self, beam: list[_Partial], index: int) -> list[_Child]:
        """Each way to add the next step to each partial plan, with a bound on how it can end."""
        table, team, to_beat = self._table, self._team, self._to_beat
        step, tail, rank = table.steps[index], self._tails[index], table.objective.rank
        more_quality, more_weakest, more_gain, more_cost, more_work, more_short = self._rest[index]
        is_open, steps_left = team.open, len(table.steps) - index
        column = table.columns[index] if is_open else [r[index] for r in self._rows if index in r]
        hands = len(table.rows) if is_open else len(team.members)

        children: list[_Child] = []
        for partial in beam:
            totals, old_size, switched, _, schedule = partial
            cells = column
            if steps_left <= len(self._workers):
                idle = [agent for agent in self._workers if agent not in schedule.free_at]
                if len(idle) >= steps_left:
                    cells = [cell for cell in column if cell.agent in idle]
            self.effort += len(cells)
            for cell in cells:
                agent, logit, own_gain, own_cost, duration, own_short, moved, _ = cell
                quality, weakest, gain, cost, work, short = totals
                quality, gain, cost = quality + step.share * logit, gain + own_gain, cost + own_cost
                work, short, size = work + duration, short + own_short, old_size
                if logit < weakest:
                    weakest = logit
                if moved and not switched:
                    gain -= table.prices.handoff * table.friction
                if is_open and agent not in schedule.free_at and agent != table.keeper:
                    fee = table.fees[agent]
                    size, cost, gain = size + 1, cost + fee, gain - table.prices.cost * fee

                end, new_edges = schedule.preview(step, agent, duration)
                agents = size if size > team.smallest else team.smallest
                edges = len(schedule.edges) + len(new_edges)
                bound = rank(
                    team.context,
                    quality + more_quality,
                    weakest if weakest < more_weakest else more_weakest,
                    gain + more_gain,
                    cost + more_cost,
                    max(schedule.makespan, end + tail, (work + more_work) / hands),
                    edges if edges >= agents else agents - 1,  # a team is always connected
                    short + more_short + (agents - table.seats if agents > table.seats else 0),
                )
                if bound < to_beat:
                    sums = quality, weakest, gain, cost, work, short
                    children.append((bound, partial, cell, end, new_edges, sums, size))
        return children


def _look_ahead(table: Table, team: Team) -> tuple[list[_Totals], list[float]]:
    """For each step, the best totals of all later steps, and the least time that must follow it."""
    logits, gains, costs, durations, shortfalls = figures(team.hopes)
    rest: list[_Totals] = []
    tails = [0.0] * len(table.steps)
    quality, weakest, gain, cost, work, short = 0.0, math.inf, 0.0, 0.0, 0.0, 0.0
    for index in reversed(range(len(table.steps))):
        rest.append((quality, weakest, gain, cost, work, short))
        step = table.steps[index]
        quality, weakest = quality + step.share * logits[index], min(weakest, logits[index])
        gain, cost = gain + gains[index], cost - costs[index]
        work, short = work - durations[index], short - shortfalls[index]
        for earlier in step.after:
            tails[earlier] = max(tails[earlier], tails[index] - durations[index])
    return rest[::-1], tails
