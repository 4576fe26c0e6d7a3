import pickle
import unittest
from unittest import mock

from sprix_sage import (
    Agent,
    ExecutionState,
    InputError,
    NoRouteError,
    Requirement,
    SAGERouter,
    Task,
)
from sprix_sage.routing.eligibility import RULES, Reason, filter_for

from .cases import coder, one_step, random_case


class NothingRelaxesTheFilter(unittest.TestCase):
    def test_no_plan_gives_a_step_to_a_barred_agent(self):
        degraded = explored = blocked = 0
        for seed in range(400):
            case = random_case(seed, agent_count=3 + seed % 8)
            router = case.router(exploration=True, seed=seed, candidate_limit=1 + seed % 5)
            allowed = {step.name: case.allowed(step) for step in case.open_steps}
            try:
                trace = router.route_with_trace(*case.inputs)
            except NoRouteError as error:
                blocked += 1
                self.assertCountEqual(error.blocked_steps, [n for n in allowed if not allowed[n]])
                self.assertTrue(all(error.excluded_agents.values()))
                continue
            degraded += not trace.selected.feasible
            explored += trace.selected.diagnostics["explored"]
            roster = {agent.agent_id: agent for agent in case.agents}
            for plan in (trace.selected, *trace.alternatives):
                self.assertCountEqual(plan.assignments, allowed)
                for name, agent_id in plan.assignments.items():
                    self.assertIn(agent_id, allowed[name], case)
                self.assertLessEqual(set(plan.agents[1:]), set(plan.assignments.values()))
                owner = roster[plan.agents[0]]
                self.assertLessEqual(case.task.required_permissions, owner.permissions)
                self.assertNotIn(owner.agent_id, case.state.failed_agents)
        self.assertTrue(degraded and explored and blocked)

    def test_evaluate_refuses_a_barred_agent(self):
        router = SAGERouter([coder("a", 0.9)])
        with self.assertRaisesRegex(InputError, "'code' to 'a'.*missing_permissions:prod"):
            router.evaluate(one_step(required_permissions=["prod"]), {"code": "a"})


class Reasons(unittest.TestCase):
    def test_each_exclusion_says_why(self):
        both = ["a", "b"]
        agents = [
            coder("fit", 0.5, permissions=both),
            coder("down", 1, permissions=both, availability=0),
            coder("crashed", 1, permissions=both),
            coder("outsider", 1),
            Agent("poet", {"verse": 1}, 1, 1, both),
            coder("blind", 1, permissions=both, input_modes={"code": ["text"]}),
        ]
        step = Requirement("code", permissions=["b"], input_modes=["image/png"])
        task = Task("t", [step], required_permissions=["a"])
        state = ExecutionState(failed_agents=["crashed"])
        trace = SAGERouter(agents).route_with_trace(task, state=state)
        self.assertEqual(trace.eligible_agents, ("fit",))
        self.assertEqual(
            trace.excluded_agents,
            {
                "down": ("unavailable",),
                "crashed": ("failed",),
                "outsider": ("missing_permissions:a,b",),
                "poet": ("missing_skills",),
                "blind": ("incompatible_modes",),
            },
        )

    def test_no_route_carries_its_causes_even_across_processes(self):
        task = Task(
            "t", [Requirement("code"), Requirement("ship", skill="code", permissions=["p"])]
        )
        with self.assertRaisesRegex(RuntimeError, "'ship'.*missing_permissions:p") as caught:
            SAGERouter([coder("a", 0.9)]).route(task)
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual(error.blocked_steps, ("ship",))
        self.assertEqual(error.excluded_agents, {"a": ("missing_permissions:p",)})

    def test_an_empty_roster_has_no_route(self):
        with self.assertRaisesRegex(NoRouteError, "roster is empty"):
            SAGERouter([]).route(one_step())


class MediaTypes(unittest.TestCase):
    def suits(self, side, listed, wanted):
        router = SAGERouter([coder("a", 0.9, **{side: {"code": listed}}), coder("any", 0.1)])
        trace = router.route_with_trace(Task("t", [Requirement("code", **{side: wanted})]))
        return "a" in trace.eligible_agents

    def test_spellings(self):
        for listed, wanted, expected in [
            ("text", "text/plain", True),
            ("text/plain", "TEXT", True),
            ("Text/Plain; charset=utf-8", "text/plain", True),
            ("json", "application/json", True),
            ("image/*", "image/png", True),
            ("image/png", "image/*", True),
            ("*/*", "audio/ogg", True),
            ("text", "text/csv", False),
            ("image/*", "text/plain", False),
        ]:
            for side in ("input_modes", "output_modes"):
                self.assertEqual(self.suits(side, [listed], [wanted]), expected, (listed, wanted))

    def test_an_agent_reads_every_input_but_need_write_only_one_output(self):
        self.assertFalse(self.suits("input_modes", ["text"], ["text", "image/png"]))
        self.assertTrue(self.suits("output_modes", ["text"], ["text", "image/png"]))


class OneListOfRules(unittest.TestCase):
    def test_a_rule_added_to_the_list_alone_is_obeyed_and_gives_its_reason(self):
        def abroad(agent, demands):
            return Reason("abroad") if agent.agent_id.startswith("far") else None

        far = [coder(f"far{index}", 0.9) for index in range(50)]
        filter_for.cache_clear()
        self.addCleanup(filter_for.cache_clear)
        with mock.patch.dict(RULES, {abroad: ()}):
            # The one agent left comes last in every order of the index.
            near = coder("near", 0.2, cost=9, latency_ms=9000)
            trace = SAGERouter([*far, near]).route_with_trace(one_step())
            with self.assertRaisesRegex(NoRouteError, "abroad") as caught:
                SAGERouter(far).route(one_step())
        reasons = {agent.agent_id: ("abroad",) for agent in far}
        self.assertEqual(trace.selected.agents, ("near",))
        self.assertEqual(trace.excluded_agents, reasons)
        self.assertEqual(caught.exception.excluded_agents, reasons)
