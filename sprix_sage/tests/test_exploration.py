import unittest
from collections import Counter

from sprix_sage import Observation, SAGERouter

from .cases import coder, one_step, routable_cases
from .tiers import second_tier


class Exploration(unittest.TestCase):
    agents = (coder("a", 0.9), coder("b", 0.8), coder("c", 0.6), coder("dear", 0.9, cost=9))

    @second_tier
    def test_a_propensity_is_how_often_that_choice_is_made(self):
        router, draws = SAGERouter(self.agents, exploration=True), 3000
        plans = router.route_with_trace(one_step(budget=2)).alternatives
        chance = {plan.agents: plan.propensity for plan in plans}
        self.assertEqual(chance["dear",], 0)
        decisions = [router.route(one_step(task_id=f"t{i}", budget=2)) for i in range(draws)]
        self.assertTrue(all(d.propensity == chance[d.agents] for d in decisions))
        counts = Counter(decision.agents for decision in decisions)
        for agents, p in chance.items():
            self.assertAlmostEqual(
                counts[agents], p * draws, delta=4 * (draws * p * (1 - p)) ** 0.5
            )

    def test_nothing_infeasible_or_wasteful_can_be_drawn(self):
        for case in routable_cases(80):
            best, *others = (
                case.router(exploration=True).route_with_trace(*case.inputs).alternatives
            )
            self.assertAlmostEqual(best.propensity + sum(plan.propensity for plan in others), 1)
            for plan in others:
                safe = plan.feasible and not plan.diagnostics["discarded_work"]
                self.assertEqual(plan.propensity > 0, safe)

    def test_the_seed_changes_the_draw(self):
        routers = (SAGERouter(self.agents, exploration=True, seed=seed) for seed in range(100))
        self.assertGreater(len({router.route(one_step()).agents for router in routers}), 1)

    def test_the_bonus_favours_the_less_known_and_is_off_by_default(self):
        for exploration in (False, True):
            router = SAGERouter(self.agents, exploration=exploration)
            router.observe([Observation("a", "code", turn % 5 > 0) for turn in range(50)])
            known, new = (
                router.evaluate(one_step(), {"code": a}).terms["exploration"] for a in "ab"
            )
            self.assertEqual((new > known, new > 0), (exploration, exploration))
