"""A beam over the steps in dependency order, which gives each to one of a team.

A partial plan carries the totals that it can still reach. They start as the team's, and each
assignment gives up the difference between its cell and the best cell for that step.
"""

import math
from dataclasses import dataclass
from operator import itemgetter

from .schedule import Edge, Schedule, tails
from .table import Table
from .teams import Team, Totals
from .utility import Rank

# Branching copies a partial plan, so past this many steps only the best one goes on. That keeps
# long tasks linear, and later checkpoints will decide the far steps again.
HORIZON = 128

WORST: Rank = (math.inf, math.inf, math.inf)

# Plain tuples, since thousands are made for one decision.
# totals, team size, whether anything has changed hands, schedule
_Partial = tuple[Totals, int, bool, Schedule]
# bound, totals, team size, whether anything has changed hands, and then the parent's schedule with
# what is to be added to it: an agent, its end and its new edges
_Child = tuple[Rank, Totals, int, bool, Schedule, str, float, list[Edge]]

_bound = itemgetter(0)


@dataclass(slots=True)
class BeamResult:
    plans: list[tuple[Rank, list[str]]]  # the bound and the agents of each, best first
    dropped: Rank  # the best bound that the beam had no room for
    effort: int  # partial plans ranked


def assign(table: Table, team: Team, width: int, to_beat: Rank) -> BeamResult:
    """The team's best plans, leaving out any that cannot beat the given rank."""
    search = _Beam(table, team, to_beat)
    children = search.children(
        [(team.totals, len(team.members), team.switched, Schedule(table.slots))], 0
    )
    dropped = WORST
    for index in range(1, len(table.steps)):
        room = width if index <= HORIZON else 1
        if len(children) > room:
            dropped = min(dropped, _bound(children[room]))
        elif not children:
            break
        children = search.children(_extended(children[:room]), index)
    if len(children) > width:
        dropped = min(dropped, _bound(children[width]))
    plans = [(bound, [*s.agents, agent]) for bound, _, _, _, s, agent, _, _ in children[:width]]
    return BeamResult(plans, dropped, search.effort)


def _extended(children: list[_Child]) -> list[_Partial]:
    """A parent's schedule is copied for each child but the last, which takes it over."""
    beam = []
    heirs = {schedule: agent for _, _, _, _, schedule, agent, _, _ in children}
    for _, totals, size, switched, schedule, agent, end, edges in children:
        if heirs[schedule] != agent:
            schedule = schedule.copy()
        schedule.add(agent, end, edges)
        beam.append((totals, size, switched, schedule))
    return beam


class _Beam:
    def __init__(self, table: Table, team: Team, to_beat: Rank) -> None:
        self.effort = len(table.steps)
        self._table, self._team, self._to_beat = table, team, to_beat
        self._rows = [table.rows[agent] for agent in team.members]
        self._tails = tails(table.steps, [duration for _, _, _, duration, _ in team.ideals])
        # Nobody joins without a step. An owner may idle, but not beside just one peer.
        may_idle = table.owner if len(team.members) > 2 or team.open else None
        self._workers = {*team.members} - {may_idle}
        _, _, gain, cost, work, _ = team.totals
        at_best = gain, cost, work / team.hands, team.smallest - 1
        self._least_odds = table.objective.log_odds_to_beat(to_beat, *at_best) - team.context

    def children(self, beam: list[_Partial], index: int) -> list[_Child]:
        """Each way to add this step to each partial plan, best bound first."""
        table, team, to_beat, workers = self._table, self._team, self._to_beat, self._workers
        step, tail, rank = table.steps[index], self._tails[index], table.objective.rank
        best_logit, best_gain, least_cost, least_duration, least_shortfall = team.ideals[index]
        is_open, context, smallest = team.open, team.context, team.smallest
        column = table.columns[index] if is_open else [r[index] for r in self._rows if index in r]
        hands, steps_left = team.hands, len(table.steps) - index
        model, least_odds = table.estimates.success_model, self._least_odds

        children: list[_Child] = []
        for totals, old_size, switched, schedule in beam:
            cells = column
            if steps_left <= len(workers):
                idle = workers.difference(schedule.free_at)
                if len(idle) >= steps_left:
                    cells = [cell for cell in column if cell.agent in idle]
            self.effort += len(cells)
            for cell in cells:
                agent, logit, duration = cell.agent, cell.logit, cell.duration
                quality, weakest, gain, cost, work, shortfall = totals
                quality += step.share * (logit - best_logit)
                if logit < weakest:
                    weakest = logit
                if model.quality * quality + model.weakest * weakest < least_odds:
                    continue  # most fall here, before their schedule is worked out
                gain += cell.gain - best_gain
                cost += cell.cost - least_cost
                work += duration - least_duration
                shortfall += cell.shortfall - least_shortfall
                if cell.moved and not switched:
                    gain += table.prices.gain(0.0, table.friction)
                size, agents = old_size, smallest
                if is_open:
                    if agent not in schedule.free_at and agent != table.owner:
                        size, fee = size + 1, table.fees[agent]
                        cost, gain = cost + fee, gain + table.prices.gain(fee, 0.0)
                        if size > smallest:
                            shortfall += table.crowding(size) - table.crowding(old_size)
                    agents = max(size, smallest)

                end, new_edges = schedule.preview(step, agent, duration)
                makespan = end + tail if end + tail > schedule.makespan else schedule.makespan
                if work / hands > makespan:
                    makespan = work / hands
                edges = len(schedule.edges) + len(new_edges)
                if edges < agents:
                    edges = agents - 1  # a team is always connected
                bound = rank(context, quality, weakest, gain, cost, makespan, edges, shortfall)
                if bound < to_beat:
                    bounded = quality, weakest, gain, cost, work, shortfall
                    moved = switched or cell.moved
                    children.append((bound, bounded, size, moved, schedule, agent, end, new_edges))
        children.sort(key=_bound)
        return children
