"""End-to-end cases: worked examples, faults known from other orchestrators, and the manual."""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from sprix_a2a import execution_plan, profile_from_agent_card
from sprix_sage import (
    Agent,
    ExecutionOutcome,
    ExecutionState,
    Mode,
    Requirement,
    SAGERouter,
    StepProgress,
    Task,
)

ROOT = Path(__file__).resolve().parent
STEPS = [Requirement("planning", 0.4), Requirement("coding", 0.6, depends_on=["planning"])]


class PlannerAndCoder(unittest.TestCase):
    task = Task("feature", STEPS, budget=0.30, deadline_ms=4000)
    state = ExecutionState(
        active_agents=["planner"],
        completed_requirements=["planning"],
        active_assignments={"planning": "planner", "coding": "planner"},
        inflight_requirement="coding",
        inflight_progress=0.35,
        inflight_quality=0.72,
        artifact_transferability={"planning": 0.95, "coding": 0.40},
    )

    def setUp(self):
        planner = Agent("planner", {"planning": 0.92, "coding": 0.55}, 0.08, 900)
        coder = Agent("coder", {"planning": 0.35, "coding": 0.96}, 0.12, 1200)
        self.router = SAGERouter([planner, coder], "planner")

    def test_a_third_of_the_way_in_the_coder_takes_over(self):
        decision = self.router.route(self.task, state=self.state)
        self.assertEqual((decision.mode, decision.assignments), (Mode.HANDOFF, {"coding": "coder"}))
        self.assertTrue(decision.feasible and decision.switch_recommended)

    def test_the_decision_flips_once_and_stays_put_from_sixty_percent(self):
        states = [replace(self.state, inflight_progress=percent / 100) for percent in range(101)]
        modes = [self.router.route(self.task, state=state).mode for state in states]
        flip = modes.index(Mode.SELF)
        self.assertTrue(35 < flip <= 60)
        self.assertEqual(modes, [Mode.HANDOFF] * flip + [Mode.SELF] * (101 - flip))

    def test_the_finished_step_is_credited_to_the_planner(self):
        decision = self.router.route(self.task, state=self.state)
        outcome = ExecutionOutcome(0.9, requirement_scores={"planning": 1.0, "coding": 0.9})
        before = self.router.trust("planner", "planning").mean
        self.router.record_outcome(decision, outcome)
        self.assertGreater(self.router.trust("planner", "planning").mean, before)
        records = self.router.export_state()["records"]
        learned = {agent: list(record["skills"]) for agent, record in records.items()}
        self.assertEqual(learned, {"planner": ["planning"], "coder": ["coding"]})

    def test_two_cards_become_a_team_with_one_edge(self):
        agents = [
            profile_from_agent_card(
                {"name": name, "skills": [{"id": skill}]},
                agent_id=name,
                skill_scores={skill: score},
                cost=0.1,
                latency_ms=1000,
            ).agent
            for name, skill, score in [("planner", "planning", 0.94), ("coder", "coding", 0.97)]
        ]
        task = Task("feature", STEPS, budget=0.25)
        plan = execution_plan(task, SAGERouter(agents, "planner").route(task))
        self.assertEqual((plan.mode, plan.feasible), (Mode.COLLABORATE, True))
        self.assertEqual(plan.communication_edges, (("planner", "coder"),))


class FaultsOfOtherOrchestrators(unittest.TestCase):
    def test_two_branches_that_are_nearly_done_stay_where_they_are(self):
        claims = {"a": 0.7, "b": 0.7, "star": 0.99}
        router = SAGERouter([Agent(a, {"x": s, "y": s}, 1, 1000) for a, s in claims.items()], "a")
        for judged in (None, 0.7):
            state = ExecutionState(
                active_agents=["a", "b"],
                active_assignments={"x": "a", "y": "b"},
                inflight=dict.fromkeys("xy", StepProgress(0.95, judged)),
            )
            decision = router.route(Task("t", [Requirement("x"), Requirement("y")]), state=state)
            self.assertEqual(decision.assignments, state.active_assignments)
            self.assertFalse(decision.switch_recommended)

    def test_only_the_holder_of_a_permission_takes_the_step_that_needs_it(self):
        writer = Agent("writer", {"draft": 0.95, "deploy": 0.99}, 1, 1000)
        operator = Agent("operator", {"draft": 0.4, "deploy": 0.7}, 1, 1000, ["prod"])
        deploy = Requirement("deploy", depends_on=["draft"], permissions=["prod"])
        task = Task("t", [Requirement("draft"), deploy])
        trace = SAGERouter([writer, operator], "writer").route_with_trace(task)
        self.assertEqual(trace.selected.assignments, {"draft": "writer", "deploy": "operator"})
        self.assertEqual(trace.barred_steps, {"writer": {"deploy": ("missing_permissions:prod",)}})

    def test_only_what_remains_is_priced_and_what_was_spent_counts(self):
        router = SAGERouter([Agent("a", {"work": 0.9}, 10, 1000)], "a")
        task = Task("t", [Requirement(name, skill="work") for name in "wxyz"], budget=12)
        state = ExecutionState(completed_requirements=["w", "x", "y"], spent=7.5)
        decision = router.route(task, state=state)
        self.assertAlmostEqual(decision.cost, 2.5)
        self.assertTrue(decision.feasible)
        overspent = router.route(task, state=replace(state, spent=10))
        self.assertEqual(overspent.constraint_violations, ("budget:12.5>12",))


class TheManual(unittest.TestCase):
    def test_its_python_runs_and_prints_what_it_shows(self):
        blocks, folder = 0, tempfile.TemporaryDirectory()  # for the files that a page writes
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            namespace = {"__name__": "manual"}
            pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
            for code, shown in re.findall(pattern, page.read_text("utf-8"), re.M | re.S):
                with self.subTest(page.name), contextlib.redirect_stdout(io.StringIO()) as printed:
                    exec(compile(code, page.name, "exec"), namespace)
                    self.assertEqual(printed.getvalue() if shown else "", shown)
                blocks += 1
        self.assertGreater(blocks, 3)

    def test_its_links_lead_somewhere(self):
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
            for path, anchor in links:
                target = page.parent / (path or page.name)
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    self.assertTrue(target.exists())
                    if anchor:
                        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                        self.assertIn(anchor, [re.sub(r"\W+", "-", title) for title in titles])

    def test_the_scripts_run_from_anywhere_with_nothing_installed(self):
        for script, shown in {
            "demo.py": "COLLABORATE.*missing_permissions.*HANDOFF.*SELF.*trust.*SELF.*done",
            "examples/replan_and_persist.py": "SELF.*HANDOFF.*restart",
            "examples/rollout.py": "offline.*shadow.*canary +20 done.*production +20 done, [1-9]",
            "examples/run_in_process.py": "cancel +squares +sloppy.*ConnectionError.*total is 1500",
        }.items():
            with self.subTest(script), tempfile.TemporaryDirectory() as elsewhere:
                command = [sys.executable, "-E", "-S", ROOT / script]
                printed = subprocess.check_output(command, cwd=elsewhere, text=True)
                self.assertRegex(printed, re.compile(shown, re.S))
