"""`sprix-sage report`: the accounts, the baseline and the page."""

import json
import math
import time
import unittest
from dataclasses import replace
from random import Random
from statistics import fmean
from unittest.mock import patch

from sprix_sage import (
    Agent,
    Completed,
    JournaledRouter,
    RouterWeights,
    TaskRun,
)
from sprix_sage.audit.savings import baseline
from sprix_sage.audit.savings.steps import Step, Try

from .cases import one_step
from .stores import OnSQLite
from .test_command_line import command

COSTS = {"cheap": 1, "dear": 10}
DAY = 86_400


class Accounts(OnSQLite, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.log = self.journal()
        agents = [Agent(name, {"code": 0.8}, cost, 1000) for name, cost in COSTS.items()]
        self.routing = JournaledRouter(agents, self.log, weights=RouterWeights.in_money())

    def play(self, task_id, *scores, logged=True, **labels):
        """The cheap agent has the first score, and the dear one any second."""
        task = replace(one_step(), task_id=task_id, value=30, labels=labels)
        log = self.log.append if logged else None
        run = TaskRun(self.routing, task, accept_score=0.5, max_attempts=2, log=log)
        for turn, (agent_id, score) in enumerate(zip(COSTS, scores)):
            (start,) = run.advance(1000 * turn)
            self.assertEqual(start.agent_id, agent_id)
            run.report(Completed(start.attempt_id, score, COSTS[agent_id]), 1000 * (turn + 1))
        run.advance(1000 * len(scores))
        return run

    def report(self, *options):
        code, printed, complaint = command("report", self.where, "--json", *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed)

    def assert_has(self, found, **expected):
        self.assertEqual({name: found[name] for name in expected}, expected)

    def test_the_callers_own_records_are_not_counted(self):
        self.log.append({"kind": "done", "task_id": "mine", "spent": "lots"})
        self.log.append({"kind": "deployed", "task_id": "mine", "at_ms": 5})
        self.assert_has(self.report(), tasks=0, spend=None)

    def test_a_period_and_a_label_split_the_tasks(self):
        with patch("time.time", return_value=time.time() - 10 * DAY):
            self.play("old", 1, tenant="acme")
        self.play("new", 1, tenant="acme"), self.play("nobody's", 0, 1)
        found = self.report("--since", "7d", "--by", "tenant")
        groups = [(row["value"], row["tasks"], row["spend"]) for row in found["by"]["groups"]]
        self.assertEqual(groups, [(None, 1, 11), ("acme", 1, 1)])
        days = [row["spend"] for row in self.report("--since", "2000-01-01")["over_time"]]
        self.assertEqual((days[0], sum(filter(None, days))), (1, 13))
        self.assertIn("they have tenant", command("report", self.where, "--by", "team")[2])
        self.assertIn("such as 30min", command("report", self.where, "--since", "1m")[2])

    def test_no_figure_is_given_without_evidence(self):
        self.play("hard", 0, 1)
        for agent_id, cause in (("dear", "fewer than 3 tries"), ("daer", "have: cheap, dear")):
            compared = self.report("--baseline", agent_id)["baseline"]
            self.assert_has(compared, score=None, spend=None, saved=None)
            self.assertIn(cause, compared["caveats"][0])


def escalated(seed, graded, tasks=200):
    """The dear agent gets what the cheap one fails. Also returns its true score and spend."""
    random, routed, truths = Random(seed), [], []
    for _ in range(tasks):
        ease, tries = random.gauss(0, 1), []
        for agent_id, ability in (("cheap", 0.5), ("dear", 1.2)):
            merit = ability + ease + random.gauss(0, 0.9)
            score = 1 / (1 + math.exp(-merit)) if graded else float(merit > 0)
            cost = COSTS[agent_id] * math.exp(random.gauss(-0.3 * ease, 0.4))
            tries.append(Try(agent_id, score, cost))
        truths.append(tries[1])
        routed.append([Step("code", tries=tries[: 1 if tries[0].score >= 0.5 else 2])])
    return routed, fmean(each.score for each in truths), fmean(each.cost for each in truths)


class Estimate(unittest.TestCase):
    def assert_covers(self, interval, truth):
        self.assertTrue(interval["low"] <= truth <= interval["high"], (interval, truth))

    def test_an_agent_that_only_gets_the_failures_is_not_marked_down(self):
        for graded in (False, True):
            routed, score, spend = escalated(1, graded)
            found = baseline.baseline("dear", routed, [])
            plain = fmean(step.tries[1].score for (step,) in routed if step.tries[1:])
            self.assertLess(abs(found["score"]["estimate"] - score), abs(plain - score) / 2)
            self.assert_covers(found["score"], score)
            self.assert_covers(found["spend"], spend)
            self.assertIn("only ran what others had failed", found["caveats"][0])

    def test_an_agent_that_ran_everything_is_known_exactly(self):
        routed, _, _ = escalated(2, False, 20)
        score = fmean(step.tries[0].score for (step,) in routed)
        found = baseline.baseline("cheap", routed, [])
        for figure in found["score"].values():
            self.assertAlmostEqual(figure, score)

    def test_propensities_correct_for_what_the_journal_does_not_show(self):
        """The agent fails one kind of task that bears no tag, and was seldom drawn for it."""

        def tasks(count, agent_id, score, propensity):
            return [
                [Step("code", tries=[Try(agent_id, score, 1, propensity)])] for _ in range(count)
            ]

        easy = tasks(90, "dear", 1, 0.9) + tasks(10, "cheap", 1, 0.1)
        hard = tasks(10, "dear", 0, 0.1) + tasks(90, "cheap", 1, 0.9)
        found = baseline.baseline("dear", easy + hard, [])
        self.assertAlmostEqual(found["score"]["estimate"], 0.5, delta=0.1)

    def test_sizes_and_tags_tell_kinds_of_work_apart(self):
        for small, large in (({"size": 1}, {"size": 100}), ({}, {"tags": frozenset(["long"])})):
            own = [Step("ocr", **small, tries=[Try("dear", 1, 1)]) for _ in range(40)]
            own += [Step("ocr", **large, tries=[Try("dear", 1, 100)]) for _ in range(20)]
            routed = [[Step("ocr", **large, tries=[Try("cheap", 1, 10)])] for _ in range(20)]
            found = baseline.baseline("dear", routed, own)
            self.assertAlmostEqual(found["spend"]["estimate"], 100, delta=10)

    def test_a_sample_of_many_tasks_carries_its_own_error(self):
        routed, _, _ = escalated(3, False, 400)
        with patch.object(baseline, "MOST_STEPS", 80):
            found = baseline.baseline("cheap", routed, [])
        self.assertEqual(found["tasks"], 400)
        self.assert_covers(found["score"], fmean(step.tries[0].score for (step,) in routed))
