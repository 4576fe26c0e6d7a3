import gc
import random
import sys
import tracemalloc
import unittest
from dataclasses import replace

from sprix_sage import Agent, NoRouteError, Requirement, SAGERouter, Task

from .cases import WIDE, coder, one_step, routable_cases, teach
from .tiers import second_tier

NOISE = 1e-9


def overrun(case, decision):
    task, state = case.task, case.state
    return max((state.spent + decision.cost) / task.budget - 1, 0) + max(
        (state.elapsed_ms + decision.latency_ms) / task.deadline_ms - 1, 0
    )


class AgainstExhaustiveSearch(unittest.TestCase):
    @second_tier
    def test_a_wide_beam_finds_the_best_plan_and_proves_it(self):
        infeasible = 0
        for case in routable_cases(150):
            router = teach(case.router(**WIDE), case, 2)
            decision, plans = router.route(*case.inputs), list(case.every_plan(router))
            feasible = [plan.utility for plan in plans if plan.feasible]
            self.assertEqual(decision.feasible, bool(feasible), case)
            self.assertEqual(decision.diagnostics["optimality_gap"], 0, case)
            if feasible:
                self.assertAlmostEqual(decision.utility, max(feasible), delta=NOISE, msg=case)
            else:
                infeasible += 1
                least = min(overrun(case, plan) for plan in plans)
                self.assertAlmostEqual(overrun(case, decision), least, delta=NOISE, msg=case)
        self.assertGreater(infeasible, 10)

    def test_the_reported_gap_is_never_less_than_the_true_one(self):
        unproven = 0
        for case in routable_cases(200, agent_count=7, step_count=7):
            narrow = case.router(beam_width=1, assignment_beam_width=1, candidate_limit=None)
            decision, best = narrow.route(*case.inputs), case.router(**WIDE).route(*case.inputs)
            gap = decision.diagnostics["optimality_gap"]
            if best.feasible:
                self.assertGreaterEqual(gap + NOISE, best.utility - decision.utility, case)
                self.assertTrue(decision.feasible or gap > 0, case)
                unproven += best.utility > decision.utility + NOISE
        self.assertGreater(unproven, 0, "no case was hard enough to test the gap")

    def test_evaluate_agrees_with_route_on_every_alternative(self):
        for case in routable_cases(40, agent_count=9):
            router = case.router(candidate_limit=4)
            for plan in router.route_with_trace(*case.inputs).alternatives:
                again = router.evaluate(case.task, plan.assignments, case.bids, case.state)
                self.assertEqual(replace(plan, diagnostics=again.diagnostics, propensity=1), again)


class Limits(unittest.TestCase):
    def test_a_degraded_plan_names_every_violation(self):
        task = Task("t", [Requirement("sql", minimum=0.9)], budget=0.3, deadline_ms=500)
        decision = SAGERouter([Agent("a", {"sql": 0.4}, 0.5, 1500)]).route(task)
        self.assertFalse(decision.feasible)
        self.assertEqual(
            decision.constraint_violations,
            ("budget:0.5>0.3", "deadline_ms:1500>500", "minimum:sql:0.4<0.9"),
        )

    def test_budget_comes_before_a_minimum(self):
        router = SAGERouter([coder("dear", 0.95, cost=5), coder("weak", 0.3, cost=0.5)])
        decision = router.route(Task("t", [Requirement("code", minimum=0.9)], budget=1))
        self.assertEqual(decision.constraint_violations, ("minimum:code:0.3<0.9",))

    def test_a_team_too_large_is_a_violation_and_not_a_dead_end(self):
        agents = [Agent(name, {name: 0.9}, 1, 1) for name in "abcd"]
        decision = SAGERouter(agents, "a").route(Task("t", [Requirement(n) for n in "abcd"]))
        self.assertEqual(decision.constraint_violations, ("team_size:4>3",))

    def test_failing_closed_raises_with_the_nearest_violations(self):
        router = SAGERouter(
            [coder("a", 0.9), coder("b", 0.9, availability=0)], allow_degraded=False
        )
        for method in (router.route, router.route_with_trace):
            with self.assertRaisesRegex(NoRouteError, "budget:1>0.5") as caught:
                method(one_step(budget=0.5))
            self.assertEqual(caught.exception.constraint_violations, ("budget:1>0.5",))
            self.assertEqual(caught.exception.excluded_agents, {"b": ("unavailable",)})

    def test_a_budget_of_zero_admits_only_free_work(self):
        router = SAGERouter([coder("paid", 0.9), coder("free", 0.4, cost=0)])
        decision = router.route(one_step(budget=0))
        self.assertEqual((decision.agents, decision.feasible), (("free",), True))

    def test_limits_just_above_some_plan_are_always_met(self):
        rng = random.Random(1)
        for case in routable_cases(60, agent_count=6):
            router = case.router()
            plan = {step.name: rng.choice(case.allowed(step)) for step in case.open_steps}
            known = router.evaluate(case.task, plan, case.bids, case.state)
            task = replace(
                case.task,
                budget=case.state.spent + known.cost * 1.001,
                deadline_ms=case.state.elapsed_ms + known.latency_ms * 1.001,
            )
            self.assertEqual(
                overrun(replace(case, task=task), router.route(task, case.bids, case.state)), 0
            )


def chain(length, skill=None):
    return [
        Requirement(f"s{i}", depends_on=[f"s{i - 1}"] if i else [], skill=skill)
        for i in range(length)
    ]


def work_and_memory(agents, steps):
    """Calls made and peak bytes held by one route. Unlike time, both repeat exactly."""
    router, task, calls = SAGERouter(agents), Task("t", steps), 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    gc.collect()
    tracemalloc.start()
    sys.setprofile(count)
    try:
        decision = router.route(task)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    assert len(decision.assignments) == len(steps)
    return calls, peak


class LongTasks(unittest.TestCase):
    def assert_linear(self, build):
        short, long = work_and_memory(*build(500)), work_and_memory(*build(2000))
        for less, more in zip(short, long):
            self.assertLess(more, 5 * less)

    @second_tier
    def test_a_chain_is_linear_listed_in_either_order(self):
        agents = [coder("a", 0.9), coder("b", 0.8, cost=0.5)]
        self.assert_linear(lambda length: (agents, chain(length, "code")))
        self.assert_linear(lambda length: (agents, chain(length, "code")[::-1]))

    @second_tier
    def test_a_chain_that_needs_another_agent_at_every_step_is_linear(self):
        def build(length):
            return [Agent(f"a{i}", {f"s{i}": 0.9}, 1, 1) for i in range(length)], chain(length)

        self.assert_linear(build)
