"""The chance of meeting a pass mark, for scores that follow no normal curve."""

import unittest
from random import Random
from statistics import fmean

from sprix_sage import (
    Agent,
    Completed,
    ExecutionState,
    Observation,
    RouterWeights,
    SAGERouter,
    TaskRun,
)

from .cases import one_step


def quality(router, mark):
    return router.route(one_step(), state=ExecutionState(accept_score=mark)).steps["code"].quality


class PassMarks(unittest.TestCase):
    def test_quality_is_what_the_scores_that_pass_have_earned(self):
        for seed in range(20):
            dice, router = Random(seed), SAGERouter([Agent("a", ["code"])])
            rubric = [0.29, 0.4, 0.6, 0.8, 1]
            scores = dice.choices(rubric, [dice.random() ** 3 for _ in rubric], k=300)
            router.observe([Observation("a", "code", score) for score in scores])
            restored = SAGERouter([Agent("a", ["code"])])
            restored.restore_state(router.export_state())
            for mark in rubric[:3]:
                earned = fmean(score * (score >= mark) for score in scores)
                self.assertAlmostEqual(quality(router, mark), earned, delta=0.12)
                self.assertEqual(quality(restored, mark), quality(router, mark))

    def test_an_agent_that_just_meets_the_mark_soon_beats_a_cheap_one_that_just_misses(self):
        for mark, scores in (
            (0.6, {"cheap": 0.5, "dear": 0.6}),
            (0.8, {"cheap": 0.78, "dear": 0.82}),
        ):
            agents = [Agent("cheap", ["code"], 0.1), Agent("dear", ["code"], 1)]
            router, done = SAGERouter(agents, weights=RouterWeights.in_money()), 0
            for _ in range(100):
                run = TaskRun(router, one_step(value=3), accept_score=mark, max_attempts=1)
                (start,) = run.advance(0)
                run.report(Completed(start.attempt_id, scores[start.agent_id]), 900)
                done += run.status == "done"
            self.assertGreater(done, 90)

    def test_a_later_verdict_takes_the_place_of_the_judges(self):
        router = SAGERouter([Agent("a", ["code"])])
        for _ in range(50):
            run = TaskRun(router, one_step())
            run.report(Completed(run.advance(0)[0].attempt_id, 0.6), 900)
            run.record_verdict("code", 0.55)
        self.assertLess(quality(router, 0.6), 0.05)
        self.assertGreater(quality(router, 0.55), 0.5)
