"""Unhappy users speak up more than happy ones, and a report is not misled by that."""

import unittest
from random import Random
from statistics import fmean

from sprix_sage import (
    Agent,
    Completed,
    Journal,
    JournaledRouter,
    Observation,
    Requirement,
    RouterWeights,
    Task,
    TaskRun,
)
from sprix_sage.reports.report import report
from sprix_sage.reports.savings.attempts import RecordedAttempt
from sprix_sage.reports.savings.judge import Audit

SPEAK_UP = {0: 0.6, 1: 0.25}  # by whether the work was good
GOOD, COSTS = {"cheap": 0.85, "premium": 0.836}, {"cheap": 1, "premium": 3}
TASKS = 240


def compared(seed, judged=1, audited=0.0, history=0):
    """The report's comparison with `premium`, and the true lead. The judge passes everything."""
    random, leads = Random(seed), []
    tasks = [{a: int(random.random() < GOOD[a]) for a in GOOD} for _ in range(history + TASKS)]
    with Journal(":memory:") as journal:
        agents = [Agent(name, ["x"], cost, 1) for name, cost in COSTS.items()]
        router = JournaledRouter(agents, journal, weights=RouterWeights.in_money())
        router.observe([Observation("premium", "x", t["premium"]) for t in tasks[:history]])
        for n, truth in enumerate(tasks[history:]):
            router.upsert_agent(Agent("cheap", ["x"], 1, 1, max_concurrent=n % 3))
            run = TaskRun(router, Task(f"t{n}", [Requirement("x")], value=10))
            (start,) = run.advance(0)
            run.report(Completed(start.attempt_id, judged, COSTS[start.agent_id]), 0)
            good = truth[start.agent_id]
            leads.append(good - truth["premium"])
            if (is_audit := random.random() < audited) or random.random() < SPEAK_UP[good]:
                run.record_verdict("x", good, audit=is_audit)
        return report(journal, baseline_id="premium")["baseline"]["lead"], fmean(leads)


class Thumbs(unittest.TestCase):
    def assert_fair(self, found):
        for lead, truth in found:
            self.assertTrue(lead["low"] <= truth <= lead["high"], (lead, truth))
        self.assertLess(abs(fmean(lead["estimate"] - truth for lead, truth in found)), 0.04)

    def test_thumbs_make_up_no_lead(self):
        self.assert_fair([compared(seed) for seed in range(3)])

    def test_audits_correct_both_sides_of_a_comparison(self):
        self.assert_fair([compared(seed, audited=0.4) for seed in range(3)])

    def test_with_no_judge_thumbs_show_no_loss_against_a_fair_history(self):
        lead, truth = compared(0, judged=None, history=400)
        self.assertTrue(lead["low"] <= min(truth, 0) and max(truth, 0) <= lead["high"], lead)

    def test_the_range_of_success_holds_whether_audits_come_before_thumbs_or_after(self):
        for good_share in (0.85, 0.93):
            for audits_come_first in (True, False):
                held = sum(self.holds(seed, good_share, audits_come_first) for seed in range(100))
                self.assertGreaterEqual(held, 85, (good_share, audits_come_first))

    def holds(self, seed, good_share, audits_come_first):
        random, audit, truth = Random(seed), Audit(), 0
        for _ in range(400):
            good = int(random.random() < good_share)
            is_drawn, speaks = random.random() < 0.15, random.random() < SPEAK_UP[good]
            attempt = RecordedAttempt("x", "a", first_score=1)
            attempt.later_score = good if is_drawn or speaks else None
            attempt.is_audit = is_drawn and (audits_come_first or not speaks)
            audit.add(attempt, 1)
            truth += good - attempt.score
        return abs(audit.correction(audit) - truth) <= audit.margin()
