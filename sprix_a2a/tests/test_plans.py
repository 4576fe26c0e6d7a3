"""From a decision to a plan."""

import dataclasses
import random
import unittest

from sprix_a2a import ExecutionPlan, ExecutionStep, execution_plan
from sprix_sage import Agent, ExecutionState, InputError, Mode, Requirement, SAGERouter, Task

from .support import card_with, copies, profile_of

PLANNING = Requirement("planning", 0.4)
CODING = Requirement("coding", 0.6, 0.5, ["planning"])
TASK = Task("export", [CODING, PLANNING], budget=0.25)


def two_specialists():
    agents = [
        profile_of(card_with(skills=[{"id": skill}]), agent_id=name, skill_scores={skill: score})
        for name, skill, score in [("planner", "planning", 0.94), ("coder", "coding", 0.97)]
    ]
    return SAGERouter([profile.agent for profile in agents], "planner")


def plan_for_one_worker(needs, completed=()):
    task = Task("job", [Requirement(n, depends_on=d, skill="work") for n, d in needs.items()])
    router = SAGERouter([Agent("worker", {"work": 0.9}, 1, 1)], "worker")
    state = ExecutionState(completed_requirements=completed)
    return execution_plan(task, router.route(task, state=state))


class PlansTest(unittest.TestCase):
    def test_two_specialists_collaborate(self):
        decision = two_specialists().route(TASK)
        expected = ExecutionPlan(
            task_id="export",
            mode=Mode.COLLABORATE,
            owner_agent_id="planner",
            executor_agent_ids=["planner", "coder"],
            steps=[
                ExecutionStep("planning", "planner", [], 0.4, 0.0),
                ExecutionStep("coding", "coder", ["planning"], 0.6, 0.5),
            ],
            communication_edges=[("planner", "coder")],
            estimated_cost=decision.cost,
            estimated_latency_ms=decision.latency_ms,
            rationale=decision.explanation,
            feasible=True,
        )
        self.assertEqual(execution_plan(TASK, decision), expected)

    def test_an_owner_with_no_open_step_is_no_executor(self):
        state = ExecutionState(
            ["planner", "coder"],
            Mode.COLLABORATE,
            completed_requirements=["planning"],
            active_assignments={"planning": "planner", "coding": "coder"},
        )
        plan = execution_plan(
            TASK, two_specialists().evaluate(TASK, {"coding": "coder"}, state=state)
        )
        self.assertEqual((plan.owner_agent_id, plan.executor_agent_ids), ("planner", ("coder",)))
        self.assertEqual(plan.steps, (ExecutionStep("coding", "coder", [], 0.6, 0.5),))

    def test_a_plan_over_budget_says_so(self):
        task = dataclasses.replace(TASK, budget=0.01)
        self.assertFalse(execution_plan(task, two_specialists().route(task)).feasible)

    def test_a_decision_for_another_task_is_refused(self):
        decision = two_specialists().route(TASK)
        cases = [
            (Task("import", [PLANNING, CODING]), "'export', not 'import'"),
            (Task("export", [PLANNING]), "step 'coding'"),
            (Task("export", [PLANNING, CODING, Requirement("review")]), "step 'review'"),
            (Task("export", [PLANNING, Requirement("coding", skill="sql")]), "step 'coding'"),
            ("export", "task must be of type Task"),
        ]
        for task, message in cases:
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                execution_plan(task, decision)

    def test_each_open_step_comes_once_and_after_its_open_dependencies(self):
        rng = random.Random(3)
        for _ in range(100):
            names = [f"step{index}" for index in range(rng.randint(1, 9))]
            needs = {name: rng.sample(names[:i], rng.randint(0, i)) for i, name in enumerate(names)}
            completed = names[: rng.randrange(len(names))]
            shuffled = dict(rng.sample(list(needs.items()), len(needs)))
            done = list(completed)
            for step in plan_for_one_worker(shuffled, completed).steps:
                self.assertLessEqual(set(needs[step.requirement]), set(done))
                self.assertCountEqual(
                    step.depends_on, set(needs[step.requirement]) - set(completed)
                )
                done.append(step.requirement)
            self.assertCountEqual(done, names)

    def test_a_long_chain_listed_backwards_is_put_in_order(self):
        names = [f"step{index}" for index in range(2000)]
        needs = {name: names[max(i - 1, 0) : i] for i, name in reversed(list(enumerate(names)))}
        self.assertEqual([step.requirement for step in plan_for_one_worker(needs).steps], names)

    def test_plans_and_steps_survive_copying(self):
        plan = execution_plan(TASK, two_specialists().route(TASK))
        for value in (plan, *plan.steps):
            self.assertEqual(copies(value), [value] * 4)

    def test_a_stored_plan_that_is_out_of_order_is_refused(self):
        stored = execution_plan(TASK, two_specialists().route(TASK)).to_dict()
        stored["steps"].reverse()
        with self.assertRaisesRegex(InputError, "'planning' before 'coding'"):
            ExecutionPlan.from_dict(stored)
