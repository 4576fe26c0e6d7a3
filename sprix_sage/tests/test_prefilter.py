import random
import sys
import unittest

from sprix_sage import Agent, Bid, ExecutionState, Observation, Requirement, SAGERouter, Task

from .cases import coder, one_step, random_agent, routable_cases
from .tiers import second_tier


def crowd(count, claim=0.9, **fields):
    return [coder(f"crowd{index}", claim, **fields) for index in range(count)]


class Seats(unittest.TestCase):
    def test_the_trace_accounts_for_every_agent_once(self):
        for case in routable_cases(40, agent_count=25):
            trace = case.router(candidate_limit=8).route_with_trace(*case.inputs)
            listed = [*trace.eligible_agents, *trace.prefiltered_agents, *trace.excluded_agents]
            self.assertCountEqual(listed, [agent.agent_id for agent in case.agents])
            allowed = {agent for step in case.open_steps for agent in case.allowed(step)}
            self.assertFalse(allowed & set(trace.excluded_agents))
            self.assertLessEqual(set(trace.prefiltered_agents), allowed)
            if trace.prefiltered_agents:
                self.assertGreaterEqual(len(trace.eligible_agents), 8)

    def test_the_owner_and_active_agents_keep_their_seats(self):
        router = SAGERouter([*crowd(50), coder("owner", 0.1), coder("helper", 0.1)], "owner")
        state = ExecutionState(active_agents=["owner", "helper"])
        eligible = router.route_with_trace(one_step(), state=state).eligible_agents
        self.assertEqual((len(eligible), eligible[-2:]), (12, ("helper", "owner")))

    def test_every_step_keeps_a_candidate_even_past_the_limit(self):
        specialists = [Agent(name, {name: 0.2}, 1, 1) for name in "xy"]
        router = SAGERouter([*crowd(50), *specialists], candidate_limit=1)
        decision = router.route(Task("t", [Requirement(name) for name in ("code", "x", "y")]))
        self.assertEqual(decision.assignments, {"code": "crowd0", "x": "x", "y": "y"})

    def test_the_cheapest_and_the_fastest_get_seats_when_limits_bind(self):
        odd = [coder("cheap", 0.2, cost=0.1), coder("fast", 0.2, latency_ms=10)]
        router = SAGERouter([*crowd(500), *odd])
        self.assertEqual(router.route(one_step(budget=0.5)).agents, ("cheap",))
        self.assertEqual(router.route(one_step(deadline_ms=50)).agents, ("fast",))

    def test_the_shortlist_counts_money_and_time_already_spent(self):
        odd = [coder("cheap", 0.2, cost=0.1), coder("fast", 0.2, latency_ms=10)]
        router = SAGERouter([*crowd(500), *odd], candidate_limit=1)
        for task, state, only in (
            (one_step(budget=100), ExecutionState(spent=99.5), "cheap"),
            (one_step(deadline_ms=100_000), ExecutionState(elapsed_ms=99_950), "fast"),
        ):
            decision = router.route(task, state=state)
            self.assertEqual((decision.agents, decision.feasible), ((only,), True))

    def test_speed_wins_a_seat_only_for_a_step_that_delays_the_task(self):
        rivals = [Agent("slow", {"x": 0.9}, 1, 2000), Agent("quick", {"x": 0.8}, 1, 200)]
        router = SAGERouter([coder("a", 0.9, latency_ms=1800), *rivals], candidate_limit=2)
        for depends_on, seated in (([], "slow"), (["code"], "quick")):
            steps = [Requirement("code", 2), Requirement("x", depends_on=depends_on)]
            decision = router.route(Task("t", steps, deadline_ms=2500))
            self.assertEqual(decision.assignments["x"], seated)

    def test_a_bid_can_win_a_seat(self):
        router = SAGERouter([*crowd(500), coder("bidder", 0.3, cost=9)])
        decision = router.route(one_step(budget=0.5), [Bid("bidder", "t", 0.1, 1000)])
        self.assertEqual(decision.agents, ("bidder",))

    def test_a_generalist_that_makes_a_small_team_possible_is_found(self):
        skills = "uvwxyz"
        agents = [Agent(f"{s}{index}", {s: 0.9}, 1, 1) for s in skills for index in range(40)]
        agents.append(Agent("generalist", dict.fromkeys(skills, 0.4), 1, 1))
        self.assertTrue(SAGERouter(agents).route(Task("t", map(Requirement, skills))).feasible)

    def test_untried_claims_cannot_evict_a_proven_agent(self):
        router = SAGERouter([*crowd(200, claim=1.0), coder("proven", 0.7)])
        router.observe([Observation("proven", "code", 0.8)] * 30)
        self.assertIn("proven", router.route_with_trace(one_step()).eligible_agents)

    def test_exposed_liars_give_up_their_seats(self):
        router = SAGERouter([*crowd(40, claim=1.0), coder("honest", 0.7)])
        router.observe([Observation(f"crowd{i}", "code", 0) for i in range(40) for _ in range(3)])
        self.assertEqual(router.route(one_step()).agents, ("honest",))


class TheIndex(unittest.TestCase):
    @second_tier
    def test_after_any_churn_it_equals_one_built_afresh(self):
        for seed, case in enumerate(routable_cases(12, agent_count=30)):
            rng, router = random.Random(seed), case.router(candidate_limit=4)
            roster = {agent.agent_id: agent for agent in case.agents}
            for _ in range(150):
                agent = random_agent(rng, f"b{rng.randrange(20)}")
                if agent.agent_id in roster and rng.random() < 0.4:
                    router.remove_agent(roster.pop(agent.agent_id).agent_id)
                    continue
                router.upsert_agent(agent)
                roster[agent.agent_id] = agent
                router.observe(
                    [Observation(agent.agent_id, s, rng.random(), cost=0.1) for s in agent.skills]
                )
            fresh = SAGERouter(roster.values(), case.incumbent, **case.options, candidate_limit=4)
            fresh.restore_state(router.export_state())
            self.assertEqual(
                fresh.route_with_trace(*case.inputs), router.route_with_trace(*case.inputs)
            )

    def test_a_permission_is_found_whether_its_holders_rank_high_or_low(self):
        for seed in range(20):
            rng = random.Random(seed)
            holders = [coder(f"h{i}", rng.random(), permissions=["prod"]) for i in range(15)]
            task = one_step(required_permissions=["prod"])
            alone = SAGERouter(holders, candidate_limit=3).route(task)
            hidden = SAGERouter([*holders, *crowd(200, rng.random())], candidate_limit=3)
            self.assertEqual(hidden.route(task), alone)

    @second_tier
    def test_a_larger_roster_takes_no_more_work_even_when_few_are_permitted(self):
        def calls(count, step):
            rare = coder("rare", 0.1, permissions=["prod"], input_modes={"code": ["image/png"]})
            router = SAGERouter([*crowd(count, input_modes={"code": ["text"]}), rare])
            events, task = [], Task("t", [step])
            sys.setprofile(lambda *event: events.append(None))
            try:
                router.route(task)
            finally:
                sys.setprofile(None)
            return len(events)

        for needs in (
            {},
            {"permissions": ["prod"]},
            {"input_modes": ["image/png"]},
            {"minimum": 1},
        ):
            step = Requirement("code", **needs)
            self.assertLess(calls(3000, step), 1.1 * calls(300, step))


class Compromises(unittest.TestCase):
    def test_the_one_agent_that_meets_every_limit_is_found_though_it_leads_in_nothing(self):
        stars = crowd(300, 0.99, cost=10, latency_ms=10)
        cheap = [coder(f"cheap{n}", 0.3, cost=0.1, latency_ms=9000) for n in range(5)]
        router = SAGERouter([*stars, *cheap, coder("middling", 0.85, cost=0.5, latency_ms=500)])
        for task in (
            Task("t", [Requirement("code", minimum=0.8)], budget=1),
            one_step(budget=1, deadline_ms=1000),
        ):
            self.assertEqual(router.route(task).agents, ("middling",))
