"""`sprix-sage report`: the baseline, and what dropping an agent would have cost."""

import json
import math
import unittest
from random import Random
from statistics import NormalDist, fmean

from sprix_sage import (
    Agent,
    Completed,
    ExecutionOutcome,
    JournaledRouter,
    Observation,
    Requirement,
    RouterWeights,
    Task,
    TaskRun,
)
from sprix_sage.journal.journal import tables_of
from sprix_sage.reports.savings.forecasts import Forecasts, Sum
from sprix_sage.reports.savings.steps import RecordedStep, RecordedTry

from .stores import OnSQLite
from .test_command_line import command
from .tiers import second_tier

# Each agent's price, and its level against a task's ease and its own luck.
FLEET = {"cheap": (1, 0.5), "dear": (10, 1.6)}


def results(random):
    """Every agent's score and cost at one task. Hard tasks cost more."""
    ease, found = random.gauss(0, 1), {}
    for agent_id, (price, level) in FLEET.items():
        merit = level + ease + random.gauss(0, 0.8)
        found[agent_id] = float(merit > 0), price * math.exp(random.gauss(-0.2 * ease, 0.3))
    return found


class Counterfactuals(OnSQLite, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.log = self.journal()

    def fleet(self, *names, **fields):
        agents = [Agent(a, {"code": 0.7}, FLEET[a][0], 1, **fields.get(a, {})) for a in names]
        return JournaledRouter(agents, self.log, weights=RouterWeights.in_money())

    def know(self, router, tasks):
        router.observe(
            Observation(
                agent_id, "code", task[agent_id][0], cost=task[agent_id][1], task_id=f"h{n}"
            )
            for n, task in enumerate(tasks)
            for agent_id in router.agents
        )

    def play(self, router, task, step=None, **fields):
        step = step or Requirement("code")
        run = TaskRun(router, Task("t", [step], 100, **fields), accept_score=0.5, max_attempts=2)
        while starts := run.advance(0):
            run.report(Completed(starts[0].attempt_id, *task[starts[0].agent_id]), 0)

    def escalate(self, router, task):
        """The dear agent gets only what the cheap one fails, whatever a router would have done."""
        router.upsert_agent(Agent("dear", {"code": 0.7}, 10, 1, max_concurrent=0))
        run = TaskRun(
            router, Task("t", [Requirement("code")], 1e4), accept_score=0.5, max_attempts=2
        )
        while starts := run.advance(0):
            router.upsert_agent(Agent("dear", {"code": 0.7}, 10, 1))
            run.report(Completed(starts[0].attempt_id, *task[starts[0].agent_id]), 0)

    def report(self, *options):
        code, printed, complaint = command("report", self.where, "--json", *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed)

    def assert_covers(self, figure, truth):
        self.assertTrue(figure["low"] - 1e-9 <= truth <= figure["high"] + 1e-9, (figure, truth))

    @second_tier
    def test_an_agent_that_only_gets_the_failures_is_not_marked_down(self):
        random, router = Random(1), self.fleet("cheap")
        tasks = [results(random) for _ in range(200)]
        for task in tasks:
            self.escalate(router, task)
        score, spend = map(fmean, zip(*(task["dear"] for task in tasks)))
        plain = fmean(task["dear"][0] for task in tasks if not task["cheap"][0])
        found = self.report("--baseline", "dear")["baseline"]
        self.assertLess(abs(found["score"]["estimate"] - score), abs(plain - score) / 2)
        self.assert_covers(found["score"], score)
        plain = fmean(task["dear"][1] for task in tasks if not task["cheap"][0])
        self.assertLess(abs(found["spend"]["estimate"] - spend), abs(plain - spend))
        self.assertIn("only ran what others had failed", found["caveats"][0])

        # An agent that ran everything is known exactly.
        found = self.report("--baseline", "cheap")["baseline"]
        for name, truth in zip(("score", "spend"), zip(*(task["cheap"] for task in tasks))):
            for figure in found[name].values():
                self.assertAlmostEqual(figure, fmean(truth))

    def test_sizes_and_tags_tell_kinds_of_work_apart(self):
        for small, large in (({"size": 1}, {"size": 100}), ({}, {"tags": ["long"]})):
            self.setUp()
            history = [(1, small)] * 40 + [(100, large)] * 20
            Random(0).shuffle(history)
            seen = [Observation("dear", "code", 1, cost=cost, **kind) for cost, kind in history]
            self.fleet("dear").observe(seen)
            router = self.fleet("cheap")
            for _ in range(20):
                self.play(router, {"cheap": (1, 10)}, Requirement("code", **large))
            spend = self.report("--baseline", "dear")["baseline"]["spend"]
            self.assertAlmostEqual(spend["estimate"], 100, delta=15)

    def forecast_total(self, bills, steps):
        """For `dear` at steps that `cheap` billed, after a history of both agents' `bills`."""
        self.setUp()
        self.know(self.fleet("cheap", "dear"), [dict.fromkeys(FLEET, (1, bill)) for bill in bills])
        forecasts, total = Forecasts(tables_of(self.log).evidence.learned()), Sum()
        for bill in steps:
            forecast = forecasts.at(
                RecordedStep("code"), "dear", [RecordedTry("cheap", None, bill)]
            )
            total.add(forecast.cost, "dear", "code")
        return total.skewed_range()

    def test_bills_that_vary_do_not_inflate_the_baseline(self):
        bills = [math.exp(NormalDist().inv_cdf((n + 0.5) / 30)) for n in range(30)]
        Random(0).shuffle(bills)
        by_bills, blind = (self.forecast_total(bills, steps) for steps in (bills, [None] * 30))
        self.assertAlmostEqual(by_bills["estimate"] / blind["estimate"], 1, delta=0.05)

    def test_the_range_of_spend_allows_for_runaway_bills_which_the_record_cuts_down(self):
        bills = ([1.0] * 14 + [10.0]) * 2
        self.assert_covers(self.forecast_total(bills, [None] * 300), 10 * sum(bills))
        wild = self.forecast_total([0.5, 0.5, 60.0, 60.0, 0.5] * 6, [None] * 300)
        self.assertLess(wild["high"], 4 * wild["estimate"])

    def test_a_substitute_whose_scores_lie_on_the_mark_is_not_expected_to_fail(self):
        self.know(self.fleet("dear"), [{"dear": (score, 10)} for score in [0.5, 0.5, 0.5, 1] * 25])
        router = self.fleet("cheap", "dear")
        for _ in range(20):
            self.play(router, {"cheap": (0.625, 1)}, budget=20)
        (row,) = [r for r in self.report("--by", "agent")["if_dropped"] if r["agent_id"] == "cheap"]
        self.assertAlmostEqual(row["success"]["estimate"], 0, delta=0.03)

    def test_dropping_an_agent_costs_what_the_others_would_have_done(self):
        random, router = Random(2), self.fleet("cheap", "dear")
        self.know(router, [results(random) for _ in range(100)])
        tasks = [results(random) for _ in range(150)]
        for task in tasks:
            self.play(router, task)
        found = self.report("--by", "agent")
        for row in found["if_dropped"]:
            (other,) = {"cheap", "dear"} - {row["agent_id"]}
            scores, bills = zip(*(task[other] for task in tasks))
            self.assert_covers(row["success"], fmean(scores) - found["success"])
            spend = found["spend"] + row["spend"]["estimate"]
            self.assertAlmostEqual(spend / sum(bills), 1, delta=0.15)  # it follows recent bills
            self.assertFalse(row["is_dispensable"])
        self.assertEqual(len(found["if_dropped"]), 2)

    def test_bad_work_that_the_judge_passes_gets_no_second_try(self):
        router = self.fleet("cheap")
        for judged, truth in [(1, 1), (0, 0), (1, 1), (1, 0), (0, 0)] * 12:
            run = TaskRun(router, Task("t", [Requirement("code")]), max_attempts=1)
            run.report(Completed(run.advance(0)[0].attempt_id, judged, 1), 0)
            if judged:
                run.record_verdict("code", truth, audit=True)
        forecast = Forecasts(tables_of(self.log).evidence.learned()).at(
            RecordedStep("code"), "cheap", []
        )
        self.assertAlmostEqual(forecast.passing, 0.4, delta=0.05)
        self.assertAlmostEqual(forecast.failure, 0.4, delta=0.05)

    @second_tier
    def test_an_agent_can_go_at_no_loss_only_if_another_is_allowed_its_work(self):
        router = self.fleet("cheap", "dear", dear={"permissions": ["repo"]})
        sure = {"cheap": (1, 1), "dear": (1, 10)}
        self.know(router, [sure] * 300)
        for _ in range(100):
            self.play(router, sure)
        self.assertEqual(self.report("--by", "agent")["idle_agents"], ["dear"])
        router.record_outcome(
            router.evaluate(Task("odd", [Requirement("code")]), {"code": "dear"}),
            ExecutionOutcome(1, actual_cost=10),
        )
        self.assertIn(
            "You could drop dear at no loss", command("report", self.where, "--by", "agent")[1]
        )
        self.play(router, sure, required_permissions=["repo"])
        dear = self.report("--by", "agent")["if_dropped"][1]
        self.assertEqual((dear["stranded"], dear["is_dispensable"]), (1, False))
