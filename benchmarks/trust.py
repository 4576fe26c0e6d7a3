"""Trust per skill against one reputation.

Two routers observe the same verdicts. One is told each verdict's skill, and the other is told
that all work is one skill. Among identical agents, the negative control, one reputation should win.
"""

import math
from collections.abc import Callable
from random import Random
from statistics import fmean

from sprix_sage import Agent, Observation, SAGERouter

from .harness.charts import Lines
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Table, tabulate
from .worlds.verdicts import PassRates, Verdict, draw_verdicts, identical_agents, specialists
from .worlds.workers import GOING_COST, GOING_LATENCY_MS, SKILLS

PER_SKILL, REPUTATION = "Trust per skill", "One reputation"

# Everyone claims the same, so only evidence tells agents apart.
_CLAIM = 0.7
# Enough readings along the stream to draw a curve.
_READINGS = 10
# The skill that each learner is told, for each true skill.
_LABELS = {
    PER_SKILL: {skill: skill for skill in SKILLS},
    REPUTATION: dict.fromkeys(SKILLS, "anything"),
}
_ERROR, _REGRET = "Squared error", "Regret"

Population = Callable[[Random], PassRates]


def run(seeds: range, verdicts: int) -> Report:
    varied = _readings("Specialists", specialists, seeds, verdicts)
    control = _readings("Identical agents", identical_agents, seeds, verdicts)
    chart = Lines(
        "Learning who is good at what",
        "Squared error of trust among specialists, with 95% intervals. Simulated.",
        "Verdicts observed",
        {
            learner: {seen: table.rows[learner][_ERROR] for seen, table in varied.items()}
            for learner in _LABELS
        },
    )
    tables = []
    for table in (varied[verdicts], control[verdicts]):
        tables += [table, table.lead_of(PER_SKILL, _ERROR, _REGRET)]
    note = "Regret: the pass rate lost by giving each skill to the most trusted agent."
    return Report(tables, [note], {"trust": chart})


def _readings(name: str, population: Population, seeds: range, verdicts: int) -> dict[int, Table]:
    """A table for each of several points along the stream, by the verdicts seen so far."""
    by_seed = [_learn(population, seed, verdicts) for seed in progress(name, seeds)]
    return {
        seen: tabulate(f"{name}, after {seen:,} verdicts", [curve[seen] for curve in by_seed])
        for seen in by_seed[0]
    }


def _learn(population: Population, seed: int, verdicts: int) -> dict[int, Figures]:
    rng = Random(f"trust {seed}")
    rates = population(rng)
    learners = {name: _Learner(rates, labels) for name, labels in _LABELS.items()}
    stride = math.ceil(verdicts / _READINGS)
    curve: dict[int, Figures] = {}
    for seen, verdict in enumerate(draw_verdicts(rng, rates, verdicts), start=1):
        for learner in learners.values():
            learner.observe(verdict)
        if seen % stride == 0 or seen == verdicts:
            curve[seen] = {name: learner.measure() for name, learner in learners.items()}
    return curve


class _Learner:
    """A router that sees skills through `labels`, and the true rates that it is marked against."""

    def __init__(self, rates: PassRates, labels: dict[str, str]) -> None:
        claims = dict.fromkeys(labels.values(), _CLAIM)
        agents = [Agent(agent_id, claims, GOING_COST, GOING_LATENCY_MS) for agent_id in rates]
        self._router = SAGERouter(agents)
        self._rates = rates
        self._labels = labels

    def observe(self, verdict: Verdict) -> None:
        label = self._labels[verdict.skill]
        self._router.observe([Observation(verdict.agent_id, label, float(verdict.passed))])

    def measure(self) -> dict[str, float]:
        errors, regrets = [], []
        for skill, label in self._labels.items():
            truth = {agent_id: rates[skill] for agent_id, rates in self._rates.items()}
            trust = {agent_id: self._router.trust(agent_id, label).mean for agent_id in truth}
            errors += [(trust[agent_id] - rate) ** 2 for agent_id, rate in truth.items()]
            regrets.append(max(truth.values()) - truth[max(trust, key=trust.__getitem__)])
        return {_ERROR: fmean(errors), _REGRET: fmean(regrets)}


STUDY = Study("trust", run, "verdicts", 500)

if __name__ == "__main__":
    STUDY.main(__doc__)
