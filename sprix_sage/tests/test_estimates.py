"""What a plan is expected to achieve, cost and take, and what each term of its utility is."""

import unittest
from dataclasses import replace

from sprix_sage import (
    Agent,
    Bid,
    ExecutionState,
    Mode,
    Requirement,
    RouterWeights,
    SAGERouter,
    StepProgress,
    Task,
)

from .cases import coder, one_step, routable_cases


def coding(**needs):
    steps = [Requirement(name, depends_on=after, skill="code") for name, after in needs.items()]
    return Task("t", steps, coordination_overhead=0.1)


def trio(owner="a", **options):
    return SAGERouter([coder(name, 0.5, latency_ms=1200) for name in "abc"], owner, **options)


def quality(agent_id, **state):
    decision = trio().evaluate(one_step(), {"code": agent_id}, state=ExecutionState(**state))
    return decision.steps["code"].quality


class Quality(unittest.TestCase):
    def test_a_one_step_task_succeeds_as_often_as_its_step(self):
        for claim in (0.1, 0.5, 0.9):
            router = SAGERouter([coder("a", claim)])
            decision = router.route(one_step())
            self.assertAlmostEqual(decision.success_probability, router.trust("a", "code").mean)
            self.assertAlmostEqual(decision.coverage, decision.success_probability)

    def test_judged_work_moves_its_holder_halfway_at_a_third_done(self):
        third = {"code": StepProgress(1 / 3, 0.1)}
        self.assertAlmostEqual(quality("a", inflight=third), 0.1 / 3 + 0.3 * 2 / 3)
        self.assertAlmostEqual(quality("a", inflight={"code": StepProgress(0, 0.1)}), 0.5)

    def test_unjudged_work_is_taken_to_be_as_good_as_its_holder(self):
        router = SAGERouter([coder("a", 0.2), coder("b", 0.5)], "a")
        state = ExecutionState(inflight={"code": StepProgress(0.5)}, transferable_context=1)
        self.assertAlmostEqual(router.evaluate(one_step(), {"code": "b"}, (), state).coverage, 0.35)

    def test_a_poor_attempt_counts_much_against_its_agent_and_less_against_others(self):
        for verdict in (0.1, None):
            attempts = {"code": {"a": verdict}}
            self.assertLess(quality("a", past_attempts=attempts), 0.25)
            self.assertTrue(0.25 < quality("b", past_attempts=attempts) < 0.4)

    def test_a_completed_step_counts_at_its_score_or_else_its_producers_trust(self):
        state = ExecutionState(completed_requirements=["x"], active_assignments={"x": "b"})
        unjudged, good = (
            trio().route(coding(x=[], y=["x"]), state=replace(state, scores=scores))
            for scores in ({}, {"x": 0.9})
        )
        self.assertEqual((unjudged.steps["x"].quality, good.steps["x"].quality), (0.5, 0.9))
        self.assertGreater(good.success_probability, unjudged.success_probability)


class CostAndTime(unittest.TestCase):
    def test_the_holder_reuses_all_of_its_work_and_a_peer_only_what_transfers(self):
        state = ExecutionState(
            inflight={"code": StepProgress(0.5)}, artifact_transferability={"code": 0.4}
        )
        stay, move = (trio().evaluate(one_step(), {"code": a}, state=state) for a in "ab")
        self.assertAlmostEqual(stay.cost, 0.5)
        self.assertAlmostEqual(move.cost, (0.15 + 0.85 * 0.8))
        self.assertAlmostEqual(move.latency_ms, 1200 * 0.8)
        self.assertAlmostEqual(move.terms["handoff"], -0.5 * (0.5 * 0.6 + 0.03))

    def test_only_an_agent_that_is_new_to_the_task_pays_to_join(self):
        task, at_work = coding(x=[], y=[]), ExecutionState(active_agents=["a", "b"])
        shared = trio().evaluate(task, {"x": "a", "y": "b"})
        self.assertAlmostEqual(shared.steps["x"].cost, 0.5)
        self.assertAlmostEqual(shared.steps["y"].cost, 0.15 + 0.85 / 2)
        later = trio().evaluate(task, {"x": "a", "y": "b"}, state=at_work)
        self.assertAlmostEqual(later.cost, 0.5 + 0.85 / 2)

    def test_a_step_that_starts_later_meets_half_of_the_wait_for_a_seat(self):
        state, plan = ExecutionState(conditions={"b": {"wait_ms": 4000}}), {"x": "a", "y": "b"}
        for needs, wait_ms in (([], 4000), (["x"], 2000)):
            task = coding(x=[], y=needs)
            delay_ms = trio().evaluate(task, plan, state=state).latency_ms
            delay_ms -= trio().evaluate(task, plan).latency_ms
            self.assertAlmostEqual(delay_ms, wait_ms * (1 + task.coordination_overhead))

    def test_a_bid_replaces_the_quote_for_a_task_or_for_one_step(self):
        task, plan = coding(x=[], y=[]), {"x": "a", "y": "a"}
        whole = trio().evaluate(task, plan, [Bid("a", "t", 4, 100)])
        part = trio().evaluate(task, plan, [Bid("a", "t", 4, 100, requirement="x")])
        self.assertAlmostEqual(whole.cost, 4)
        self.assertAlmostEqual(part.cost, (4 + 0.5))
        self.assertAlmostEqual(part.latency_ms, (100 + 600))

    def test_load_and_low_availability_stretch_time(self):
        decision = SAGERouter([coder("a", 0.5, availability=0.5, load=0.5)]).route(one_step())
        self.assertAlmostEqual(decision.latency_ms, 1000 * 3)

    def test_latency_is_the_critical_path_with_overhead_for_each_edge(self):
        task, step_ms = coding(x=[], y=[], z=["x", "y"]), 400
        for agents, path, topology in [
            ("aaa", 3, ()),
            ("aba", 2, (("b", "a"),)),
            ("abc", 2, (("a", "c"), ("b", "c"))),
            ("bbc", 3, (("a", "b"), ("b", "c"))),  # the idle owner is linked to the team
        ]:
            decision = trio().evaluate(task, dict(zip("xyz", agents)))
            self.assertEqual(decision.topology, topology)
            self.assertAlmostEqual(decision.latency_ms, path * step_ms * (1 + len(topology) / 10))

    def test_an_agent_finishes_its_step_in_flight_first(self):
        state = ExecutionState(inflight={"y": StepProgress(0.5)})
        decision = trio().evaluate(coding(x=[], y=[], z=["y"]), dict(zip("xyz", "aab")), (), state)
        self.assertAlmostEqual(decision.latency_ms, 600 * 1.1)

    def test_a_finished_producer_is_linked_only_while_it_is_on_the_team(self):
        state = ExecutionState(completed_requirements=["x"], active_assignments={"x": "b"})
        task = coding(x=[], y=["x"], z=[])
        self.assertEqual(
            trio().evaluate(task, {"y": "a", "z": "b"}, (), state).topology, (("b", "a"),)
        )
        self.assertEqual(
            trio().evaluate(task, {"y": "a", "z": "c"}, (), state).topology, (("a", "c"),)
        )


class Ownership(unittest.TestCase):
    def outcome(self, agents, owner="a", **state):
        plan = dict(zip("xy", agents))
        decision = trio(owner).evaluate(coding(x=[], y=[]), plan, state=ExecutionState(**state))
        return decision.mode, "".join(decision.agents), decision.switch_recommended

    def test_the_three_modes(self):
        self.assertEqual(self.outcome("aa"), (Mode.SELF, "a", False))
        self.assertEqual(self.outcome("ab"), (Mode.COLLABORATE, "ab", False))
        self.assertEqual(self.outcome("bc"), (Mode.COLLABORATE, "abc", False))
        self.assertEqual(self.outcome("bb"), (Mode.HANDOFF, "b", True))

    def test_staying_put_keeps_the_owner_though_a_peer_holds_all_that_is_left(self):
        held = {"x": "b", "y": "b"}
        self.assertEqual(
            self.outcome("bb", active_assignments=held), (Mode.COLLABORATE, "ab", False)
        )
        self.assertEqual(
            self.outcome("ab", active_assignments=held), (Mode.COLLABORATE, "ab", True)
        )

    def test_a_peer_leads_when_the_owner_is_excluded_or_gone(self):
        self.assertEqual(self.outcome("bc", failed_agents=["a"]), (Mode.HANDOFF, "bc", True))
        self.assertEqual(self.outcome("cb", owner_id="left"), (Mode.HANDOFF, "cb", True))

    def test_with_no_owner_whoever_has_most_work_leads_for_free(self):
        self.assertEqual(self.outcome("bb", owner=None), (Mode.SELF, "b", False))
        task = Task("t", [Requirement("x", 1, skill="code"), Requirement("y", 2, skill="code")])
        decision = trio(None).evaluate(task, {"x": "a", "y": "c"})
        self.assertEqual((decision.agents, decision.terms["handoff"]), (("c", "a"), 0))

    def test_the_owner_is_the_named_one_then_an_active_incumbent_then_the_first_active(self):
        self.assertIs(self.outcome("cc", owner_id="c", active_agents=["a"])[0], Mode.SELF)
        self.assertIs(self.outcome("aa", active_agents=["b", "a"])[0], Mode.SELF)
        self.assertIs(self.outcome("cc", active_agents=["c", "b"])[0], Mode.SELF)

    def test_a_minimum_binds_only_an_agent_that_would_newly_take_the_step(self):
        task = Task("t", [Requirement("code", minimum=0.9)])
        state = ExecutionState(active_assignments={"code": "a"})
        self.assertTrue(trio().evaluate(task, {"code": "a"}, state=state).feasible)
        self.assertFalse(trio().evaluate(task, {"code": "b"}, state=state).feasible)


class Utility(unittest.TestCase):
    def test_the_terms_sum_to_the_utility_and_the_steps_to_the_cost(self):
        names = "value cost latency risk handoff coordination uncertainty exploration"
        names += " optimism load wait fallback overrun"
        for case in routable_cases(40):
            for plan in case.router(exploration=True).route_with_trace(*case.inputs).alternatives:
                self.assertEqual(" ".join(plan.terms), names)
                self.assertAlmostEqual(sum(plan.terms.values()), plan.utility)
                if plan.agents[0] in plan.assignments.values():
                    self.assertAlmostEqual(sum(s.cost for s in plan.steps.values()), plan.cost)

    def test_cost_and_time_are_shares_of_the_limits(self):
        router = trio(weights=RouterWeights(cost=0.3, latency=0.4))
        terms = router.route(one_step(budget=10, deadline_ms=2400)).terms
        self.assertAlmostEqual(terms["cost"], -0.3 * 0.1)
        self.assertAlmostEqual(terms["latency"], -0.4 * 0.5)

    def test_in_money_the_utility_is_expected_value_less_the_bill(self):
        agents = [coder("cheap", 0.5, 1, 3_600_000), coder("good", 1.0, 4, 3_600_000)]
        router = SAGERouter(agents, weights=RouterWeights.in_money(per_hour=2))
        small, large = router.route(one_step(value=5)), router.route(one_step(value=100))
        self.assertEqual((small.agents, large.agents), (("cheap",), ("good",)))
        self.assertAlmostEqual(large.utility - large.terms["optimism"], 100 * 0.9 - (4 + 2))

    def test_in_money_switching_is_priced_by_the_value(self):
        router = trio(weights=RouterWeights.in_money())
        decision = router.evaluate(one_step(value=100), {"code": "b"})
        self.assertAlmostEqual(decision.terms["handoff"], -100 * 0.5 * 0.03)

    def test_scalar_progress_changes_the_handoff_term_and_nothing_else(self):
        early, late = (trio().evaluate(one_step(progress=p), {"code": "b"}) for p in (0, 0.8))
        self.assertAlmostEqual(
            early.terms["handoff"] - late.terms["handoff"], 0.5 * 0.25 * 0.8 * 0.3
        )
        self.assertEqual({**early.terms, "handoff": 0}, {**late.terms, "handoff": 0})

    def test_replanning_costs_less_after_failures(self):
        calm, troubled = (
            trio().evaluate(one_step(), {"code": "b"}, state=ExecutionState(failure_count=count))
            for count in (0, 2)
        )
        self.assertAlmostEqual(troubled.terms["handoff"], calm.terms["handoff"] / 3)

    def test_a_barred_agents_quote_does_not_set_the_scale(self):
        agents = [coder("a", 0.7, 1, permissions=["p"])]
        task = one_step(required_permissions=["p"])
        with_outsider = SAGERouter([*agents, Agent("z", {"code": 1}, 1e6, 1e9)]).route(task)
        self.assertEqual(with_outsider.utility, SAGERouter(agents).route(task).utility)


class Prices(unittest.TestCase):
    def test_with_no_limit_the_dearer_of_two_agents_does_not_set_the_scale(self):
        for dear in (coder("dear", 0.95, cost=1e6), coder("dear", 0.95, latency_ms=1e9)):
            self.assertEqual(
                SAGERouter([coder("fair", 0.8), dear]).route(one_step()).agents, ("fair",)
            )

    def test_a_bid_for_one_step_is_its_whole_price_whatever_else_the_agent_lists(self):
        router = SAGERouter([Agent("a", {"x": 0.9}, 1, 1), Agent("b", {"x": 0.9, "y": 0.9}, 99, 1)])
        task = Task("t", [Requirement("x"), Requirement("y")])
        decision = router.route(task, [Bid("b", "t", 0.5, 1, requirement="y")])
        self.assertAlmostEqual(decision.steps["y"].cost, 0.5)

    def test_the_least_value_that_a_float_can_hold_is_still_routed(self):
        router = trio(weights=RouterWeights.in_money(), exploration=True)
        self.assertTrue(router.route(one_step(value=5e-324)).feasible)
