import re
import unittest
from itertools import pairwise

from sprix_sage import (
    Agent,
    ExecutionState,
    InputError,
    Requirement,
    RoutingTrace,
    SAGERouter,
    Task,
)

from .cases import coder, one_step, routable_cases

HOSTILE = 'x"]\nclick s0 call `go()` <b>\x1b[2J\u202e%%{init}#;'


class Alternatives(unittest.TestCase):
    def test_they_are_distinct_and_best_first_and_hold_every_solo_plan(self):
        for case in routable_cases(60):
            trace = case.router().route_with_trace(*case.inputs)
            plans = trace.alternatives
            self.assertEqual(plans[0], trace.selected)
            self.assertEqual(len({plan.assignments for plan in plans}), len(plans))
            for better, worse in pairwise(plans):
                self.assertGreaterEqual(better.feasible, worse.feasible)
                if worse.feasible:
                    self.assertGreaterEqual(better.utility + 1e-9, worse.utility)
            for agent in set.intersection(*(set(case.allowed(step)) for step in case.open_steps)):
                self.assertIn({agent}, [set(plan.assignments.values()) for plan in plans])

    def test_the_policy_version_follows_the_settings_alone(self):
        def version(agent, **options):
            return SAGERouter([agent], **options).route_with_trace(one_step()).policy_version

        self.assertEqual(version(coder("a", 0.5)), version(coder("b", 0.9)))
        self.assertNotEqual(version(coder("a", 0.5)), version(coder("a", 0.5), beam_width=9))

    def test_a_trace_from_a_newer_release_is_refused(self):
        data = SAGERouter([coder("a", 0.5)]).route_with_trace(one_step()).to_dict()
        with self.assertRaisesRegex(InputError, "schema_version 99, newer"):
            RoutingTrace.from_dict(data | {"schema_version": 99})


class Drawing(unittest.TestCase):
    def test_the_table_gives_the_choice_its_rival_and_who_was_left_out(self):
        agents = [coder("a", 0.5), coder("b", 0.9), coder("c", 1, availability=0)]
        lines = str(SAGERouter(agents, "a").route_with_trace(one_step())).splitlines()
        self.assertRegex(lines[0], "t: HANDOFF: b takes the task from a.* Against staying put")
        self.assertRegex(lines[2], r"\* +HANDOFF .* 82% .* code=b")
        self.assertRegex(lines[3], " +SELF .* 50% .* code=a")
        self.assertRegex(lines[4], r"against the next plan: .*value \+0.32, handoff -0.015")
        self.assertEqual(lines[5], "excluded: c (unavailable)")

    def test_the_table_stays_short_for_a_large_roster(self):
        agents = [coder(f"a{index}", 0.5, availability=index % 2) for index in range(1000)]
        self.assertLess(len(str(SAGERouter(agents).route_with_trace(one_step())).splitlines()), 20)

    def test_the_chart_has_a_box_for_each_agent_and_an_arrow_for_each_dependency(self):
        task = Task("t", [Requirement("plan"), Requirement("code", depends_on=["plan"])])
        state = ExecutionState(completed_requirements=["plan"], active_assignments={"plan": "p"})
        self.assertEqual(
            SAGERouter([coder("c", 0.9)]).route_with_trace(task, state=state).to_mermaid(),
            "flowchart LR\n"
            '  subgraph a0["c (owner)"]\n    s1["code"]\n  end\n'
            '  subgraph a1["p"]\n    s0["plan (done)"]\n  end\n'
            "  s0 --> s1",
        )

    def test_ids_stay_text(self):
        agents = [Agent(HOSTILE, {HOSTILE: 0.5}, 1, 1), Agent(HOSTILE * 2, {}, 1, 1)]
        task = Task(HOSTILE, [Requirement(HOSTILE, minimum=0.9)])
        trace = SAGERouter(agents).route_with_trace(task)
        self.assertTrue(trace.selected.explanation.isprintable())
        self.assertEqual([line.isprintable() for line in str(trace).split("\n")], [True] * 4)
        chart = trace.to_mermaid()
        self.assertEqual(len(chart.splitlines()), 4)
        for label in re.findall(r'\["(.*)"\]', chart):
            self.assertRegex(label, r"^([A-Za-z0-9 .-]|#\d+;)+( \(owner\))?$")
