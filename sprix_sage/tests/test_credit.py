"""Who learns what from an outcome, and what the success model makes of it."""

import random
import unittest
from dataclasses import replace

from sprix_sage import (
    Agent,
    ExecutionOutcome,
    ExecutionState,
    InputError,
    OnlineSuccessModel,
    Requirement,
    RouteDecision,
    SAGERouter,
    Task,
)

from .cases import coder, one_step, routable_cases, through_json

TASK = Task("t", [Requirement("x"), Requirement("y", depends_on=["x"])])
PLAN = {"x": "a", "y": "b"}


def pair():
    return SAGERouter([Agent("a", {"x": 0.5}, 1, 100), Agent("b", {"y": 0.5}, 3, 100)], "a")


def trust_after(outcome):
    router = pair()
    router.record_outcome(router.route(TASK), outcome)
    return router.trust("a").mean, router.trust("b").mean


class Credit(unittest.TestCase):
    def test_the_most_specific_score_is_used(self):
        a, b = trust_after(ExecutionOutcome(0.5, {"a": 0, "b": 0}, {"x": 1}))
        self.assertTrue(b < 0.5 < a)

    def test_a_team_score_counts_for_less_than_a_steps_own(self):
        own = trust_after(ExecutionOutcome(1, requirement_scores={"x": 1, "y": 1}))
        self.assertTrue(0.5 < trust_after(1.0)[0] < own[0])

    def test_one_score_for_a_long_task_is_one_result(self):
        short, long = SAGERouter([coder("a", 0.5)]), SAGERouter([coder("a", 0.5)])
        short.record_outcome(short.route(one_step()), 1.0)
        task = Task("t", [Requirement(f"s{index}", skill="code") for index in range(50)])
        long.record_outcome(long.route(task), 1.0)
        self.assertAlmostEqual(long.trust("a").mean, short.trust("a").mean)

    def test_a_completed_step_with_no_named_producer_credits_nobody(self):
        router = pair()
        decision = router.route(TASK, state=ExecutionState(completed_requirements=["x"]))
        router.record_outcome(decision, ExecutionOutcome(0, requirement_scores={"x": 0}))
        self.assertNotIn("a", router.export_state()["records"])

    def test_a_teams_bill_is_split_so_that_the_forecast_converges_on_it(self):
        router = SAGERouter(pair().agents.values())  # with no owner, both pay to join
        for _ in range(60):
            outcome = ExecutionOutcome(0.5, actual_cost=6, actual_latency_ms=50)
            router.record_outcome(router.route(TASK), outcome)
        decision = router.route(TASK)
        self.assertAlmostEqual(decision.cost, 6, delta=0.3)
        self.assertAlmostEqual(decision.latency_ms, 50, delta=3)
        # The larger part of a bill says more about its agent, and so takes more of the overrun.
        self.assertTrue(3 < decision.steps["y"].cost / decision.steps["x"].cost < 4)

    def test_an_agent_cannot_dodge_an_outcome_by_leaving(self):
        router = pair()
        decision = router.route(TASK)
        router.remove_agent("b")
        router.record_outcome(decision, ExecutionOutcome(0, pair_scores={("a", "b"): 0}))
        router.restore_state(router.export_state())
        router.upsert_agent(Agent("b", {"y": 0.5}, 3, 100))
        self.assertLess(router.trust("a").mean, 0.5)
        self.assertEqual(router.trust("b"), router.trust("a"))

    def test_a_decision_read_back_from_json_teaches_the_same(self):
        for case in routable_cases(20):
            first, second = case.router(), case.router()
            decision, outcome = first.route(*case.inputs), ExecutionOutcome(0.3, actual_cost=0.2)
            first.record_outcome(decision, outcome)
            second.record_outcome(
                RouteDecision.from_dict(through_json(decision.to_dict())), outcome
            )
            self.assertEqual(first.export_state(), second.export_state())

    def test_a_decision_whose_plan_was_edited_is_refused(self):
        with self.assertRaisesRegex(InputError, "use SAGERouter.evaluate"):
            replace(pair().route(TASK), assignments={"x": "b", "y": "a"})


class SuccessModel(unittest.TestCase):
    def test_synergy_needs_pair_scores_and_follows_them(self):
        def forecast(pair_scores):
            router = pair()
            decision = router.route(TASK)
            for _ in range(5):
                router.record_outcome(decision, ExecutionOutcome(0.5, pair_scores=pair_scores))
            return router.route(TASK).success_probability

        self.assertTrue(forecast({("b", "a"): 0}) < forecast({}) < forecast({("a", "b"): 1}))

    def test_it_learns_that_tasks_do_worse_than_their_steps(self):
        router = pair()
        outcome = ExecutionOutcome(0.3, requirement_scores={"x": 0.8, "y": 0.8})
        for _ in range(150):
            router.record_outcome(router.route(TASK), outcome)
        self.assertAlmostEqual(router.route(TASK).success_probability, 0.3, delta=0.08)

    def test_it_is_taught_with_the_weakest_open_step(self):
        """A surprise moves a weight the way that its feature points: here, below even odds."""
        agents = [Agent("a", {"x": 0.95, "y": 0.1}, 1, 100)]
        for success, direction in ((1.0, -1), (0.0, +1)):
            router = SAGERouter(agents)
            router.record_outcome(router.route(TASK), success)
            moved = router.export_state()["success_model"]["weakest"] - OnlineSuccessModel().weakest
            self.assertGreater(moved * direction, 0)

    def test_other_priors_change_the_forecast(self):
        router = SAGERouter([coder("a", 0.5)], success_model=OnlineSuccessModel(bias=1.0))
        self.assertAlmostEqual(router.route(one_step()).success_probability, 0.731, places=3)

    def test_no_run_of_outcomes_makes_a_better_agent_score_worse(self):
        rng, router = random.Random(0), SAGERouter([coder("good", 0.9), coder("poor", 0.2)])
        plans = [router.evaluate(one_step(), {"code": agent}) for agent in ("good", "poor")]
        for _ in range(1500):
            plan = rng.choice(plans)
            perverse = plan is plans[1]
            steps = {"code": plan.coverage}
            router.record_outcome(plan, ExecutionOutcome(perverse, requirement_scores=steps))
        good, poor = (router.evaluate(one_step(), plan.assignments) for plan in plans)
        self.assertGreater(good.success_probability, poor.success_probability)
