"""The search for the best plan: branch and bound over teams, with a beam inside each."""

import math
from dataclasses import replace
from operator import attrgetter

from .beam import HORIZON, WORST, assign
from .table import Cell, Plan, Table
from .teams import Team, Teams
from .utility import Prices, Rank, breach, disutility

# Partial plans ranked, for each that a full beam holds at each step: the three members of a
# usual team, twice over. What an early cut saves goes to more teams, and then to wider beams.
_EFFORT = 6
# A shorter task has as many teams to rule out, so it gets the effort of one with this many steps.
_FEWEST_STEPS = 8
# Extra effort before a task is called infeasible: enough to settle a small one exactly.
_EFFORT_FOR_FEASIBILITY = 5_000
# How much wider the beam is each time that it returns to a team.
_WIDENING = 4
# Teams that stand beside staying put and the solo plans as alternatives.
_TEAMS_SHOWN = 3


class Search:
    """Runs when built. `best` is the plan found, and `gap` the most that it may be beaten by."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.effort = 0
        self.staying_put = table.staying_put()
        self._found: list[Plan] = []  # each better than the last
        self._to_beat = WORST
        self._consider(self.staying_put)
        self._teams = Teams(table)
        # A good plan early lets the bounds cut most of the rest.
        for team in (*self._teams.listed[:1], *self._teams.solos):
            if team.bound < self._to_beat:
                self._consider(self._ablest(team))
        self._unsettled = self._search_teams()

    @property
    def best(self) -> Plan:
        return self._found[-1]

    @property
    def gap(self) -> float:
        """Above zero whenever a better plan may exist, even one that only breaks limits less."""
        bounds = [team.bound for team in self._unsettled if team.bound < self.best.rank]
        return max([0.0, *(a - b for bound in bounds for a, b in zip(self.best.rank, bound))])

    def search_for_feasibility(self) -> None:
        """If limits may yet be met, search again with no aim but to leave room under them."""
        table, task = self._table, self._table.checkpoint.task
        if any(breach(team.bound) < breach(self.best.rank) for team in self._unsettled):
            limits_only = Prices(
                value=0.0,
                cost=(task.budget < math.inf) / table.scales.cost,
                latency=(task.deadline_ms < math.inf) / table.scales.latency,
            )
            search = Search(Table(table.checkpoint, table.estimates, table.settings, limits_only))
            self.effort += search.effort
            self._consider(table.plan_for(search.best.assignees))

    def alternatives(self) -> list[Plan]:
        """The best plan, then staying put, the solo plans and the best teams, in order."""
        plans = [self.best, *filter(None, [self.staying_put]), *self._found[-_TEAMS_SHOWN:]]
        plans += map(self._ablest, self._teams.solos)
        plans += filter(None, map(self._best_of, self._teams.listed[:_TEAMS_SHOWN]))
        distinct = {plan.assignees: plan for plan in plans if plan.rank >= self.best.rank}
        return sorted(distinct.values(), key=attrgetter("rank"))

    def _best_of(self, team: Team) -> Plan | None:
        """The team's best plan, good or not. A greedy one first lets the beam cut the most."""
        table, width = self._table, self._table.settings.assignment_beam_width
        greedy = [_just_past(bound) for bound, _ in assign(table, team, 1, WORST).plans]
        for to_beat in (*greedy, WORST):
            for _, agents in assign(table, team, width, to_beat).plans:
                return table.plan_for(agents)
        return None

    def _ablest(self, team: Team) -> Plan:
        """The plan that gives each step to the member who would do it best."""
        ablest: dict[int, Cell] = {}
        for agent in team.members:
            for index, cell in self._table.rows[agent].items():
                if index not in ablest or cell.logit > ablest[index].logit:
                    ablest[index] = cell
        return self._table.plan([ablest[index] for index in range(len(ablest))])

    def _search_teams(self) -> list[Team]:
        """Search until every team is settled or the effort is spent. Returns those unsettled."""
        table, settings, steps = self._table, self._table.settings, len(self._table.steps)
        width = settings.assignment_beam_width
        held = width * min(max(steps, _FEWEST_STEPS), HORIZON) + max(steps - HORIZON, 0)
        self._allowance = _EFFORT * settings.beam_width * held

        unsettled = self._visit(self._teams.listed, width)
        if self._larger_teams_matter():
            cells = sum(map(len, table.columns))
            room = max(width, min(width * settings.beam_width, self._allowance // cells))
            unsettled += self._search(self._teams.everyone(), room)
        while unsettled and self._has_effort_left() and steps <= HORIZON:
            width *= _WIDENING
            unsettled = self._visit(sorted(unsettled, key=attrgetter("bound")), width)
        return unsettled

    def _larger_teams_matter(self) -> bool:
        table = self._table
        largest = min(len(table.rows), len(table.steps) + (table.owner is not None))
        if self._found and self.best.feasible:
            largest = min(largest, table.team_limit)
        return self._teams.listed_size < largest

    def _has_effort_left(self) -> bool:
        feasible = self._found and self.best.feasible
        return self.effort < self._allowance + (0 if feasible else _EFFORT_FOR_FEASIBILITY)

    def _visit(self, teams: list[Team], width: int) -> list[Team]:
        unsettled = []
        for team in teams:
            if team.bound >= self._to_beat:
                break
            unsettled += self._search(team, width) if self._has_effort_left() else [team]
        return unsettled

    def _search(self, team: Team, width: int) -> list[Team]:
        """Search one team, and return it with a tighter bound unless that settled it."""
        result = assign(self._table, team, width, self._to_beat)
        self.effort += result.effort
        for bound, agents in result.plans:
            if bound < self._to_beat:
                self._consider(self._table.plan_for(agents))
        bound = max(result.dropped, team.bound)
        return [replace(team, bound=bound)] if bound < self._to_beat else []

    def _consider(self, plan: Plan | None) -> None:
        if plan and plan.rank < self._to_beat:
            self._found.append(plan)
            self._to_beat = plan.rank


def _just_past(rank: Rank) -> Rank:
    """The best rank that this one beats."""
    return *breach(rank), math.nextafter(disutility(rank), math.inf)
