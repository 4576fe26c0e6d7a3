import copy
import os
import pickle
import random
import subprocess
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from sprix_sage import (
    Agent,
    Bid,
    ExecutionOutcome,
    ExecutionState,
    InputError,
    Observation,
    Requirement,
    SAGERouter,
    StepProgress,
    Task,
)

from .cases import coder, one_step, routable_cases, teach
from .tiers import second_tier

ROOT = Path(__file__).parents[2]


def choice(decision):
    return decision.mode, decision.agents, decision.assignments, decision.feasible


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


class Purity(unittest.TestCase):
    def test_routing_changes_nothing_and_the_trace_agrees(self):
        for case in routable_cases(30, agent_count=6):
            router = teach(case.router(exploration=True, candidate_limit=4), case, 3)
            before = router.export_state()
            first = router.route(*case.inputs)
            self.assertEqual(router.route_with_trace(*case.inputs).selected, first)
            self.assertEqual(router.route(*case.inputs), first)
            self.assertEqual(router.export_state(), before)

    def test_roster_and_bid_order_do_not_matter(self):
        for case in routable_cases(60, agent_count=9):
            agents = random.Random(0).sample(case.agents, len(case.agents))
            shuffled = replace(case, agents=agents, bids=case.bids[::-1])
            self.assertEqual(
                case.router(candidate_limit=5).route_with_trace(*case.inputs),
                shuffled.router(candidate_limit=5).route_with_trace(*shuffled.inputs),
            )

    def test_units_of_money_and_time_do_not_matter(self):
        for case in routable_cases(80, agent_count=8):
            options = {"candidate_limit": 5, "exploration": True}
            expected = choice(case.router(**options).route(*case.inputs))
            for other in (case.in_units(100, 1e-3), case.in_units(1e-6 / 3, 60_000)):
                self.assertEqual(choice(other.router(**options).route(*other.inputs)), expected)

    def test_the_hash_seed_does_not_matter(self):
        code = """
import json
from sprix_sage.tests.cases import routable_cases, teach
for case in routable_cases(25, agent_count=9):
    router = teach(case.router(candidate_limit=5, exploration=True), case, 3)
    print(json.dumps([router.route_with_trace(*case.inputs).to_dict(), router.export_state()]))
"""
        self.assertEqual(run_python(code, PYTHONHASHSEED="1"), run_python(code, PYTHONHASHSEED="2"))

    def test_a_router_can_be_copied_and_pickled(self):
        case = next(routable_cases(1, agent_count=20))
        router = teach(case.router(), case, 5)
        for twin in (copy.deepcopy(router), pickle.loads(pickle.dumps(router))):
            self.assertEqual(twin.route(*case.inputs), router.route(*case.inputs))
            self.assertNotEqual(teach(twin, case, 1).export_state(), router.export_state())

    def test_importing_loads_nothing_heavy(self):
        code = (
            "import sys, sprix_sage; print({'asyncio', 'sqlite3', 'sprix_a2a'} & set(sys.modules))"
        )
        self.assertEqual(run_python(code), "set()\n")


class Threads(unittest.TestCase):
    def setUp(self):
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-5)
        self.agents = [coder(f"a{index}", 0.5 + index / 50) for index in range(16)]
        self.task = Task("t", [Requirement(name, skill="code") for name in "xy"], budget=3)
        self.bids = [[Bid(f"a{index}", "t", index / 10, 100)] for index in range(8)]

    def route_in_threads(self, router):
        with ThreadPoolExecutor(8) as pool:
            return list(
                pool.map(lambda b: [router.route(self.task, b) for _ in range(10)], self.bids)
            )

    def test_eight_threads_get_what_one_gets(self):
        router = SAGERouter(self.agents, "a0")
        expected = [[router.route(self.task, bids)] * 10 for bids in self.bids]
        self.assertEqual(self.route_in_threads(router), expected)

    @second_tier
    def test_while_another_learns_each_gets_what_one_gets_between_two_updates(self):
        batches = [
            [Observation(f"a{(turn + k) % 16}", "code", turn % 2, cost=1.5) for k in range(4)]
            for turn in range(30)
        ]
        alone = SAGERouter(self.agents, "a0")
        possible = {alone.route(self.task, bids) for bids in self.bids}
        for batch in batches:
            alone.observe(batch)
            possible.update(alone.route(self.task, bids) for bids in self.bids)

        shared = SAGERouter(self.agents, "a0")

        def learn():
            for batch in batches:
                shared.observe(batch)
                shared.route(self.task)

        learner = threading.Thread(target=learn)
        learner.start()
        decisions = self.route_in_threads(shared)
        learner.join()
        self.assertLessEqual({decision for row in decisions for decision in row}, possible)
        self.assertEqual(shared.export_state(), alone.export_state())


class BadCalls(unittest.TestCase):
    def test_each_names_its_cause_and_changes_nothing(self):
        a = coder("a", 0.9)
        router, task = SAGERouter([a], "a"), one_step()
        decision, bid, seen = router.route(task), Bid("a", "t", 1, 1), Observation("a", "code", 1)

        def at(**fields):
            return lambda: router.route(task, state=ExecutionState(**fields))

        def outcome(**fields):
            return lambda: router.record_outcome(decision, ExecutionOutcome(1, **fields))

        before = router.export_state()
        for message, call in [
            ("agents names 'a' more than once", lambda: SAGERouter([a, a])),
            ("agents must be of type Agent, got 'a'", lambda: SAGERouter(["a"])),
            ("incumbent_id .* 'z'", lambda: SAGERouter([a], "z")),
            ("beam_width .* 0", lambda: SAGERouter([a], beam_width=0)),
            ("max_collaborators .* '2'", lambda: SAGERouter([a], max_collaborators="2")),
            ("allow_degraded .* 'no'", lambda: SAGERouter([a], allow_degraded="no")),
            ("task .* 't'", lambda: router.route("t")),
            ("bids .*ExecutionState", lambda: router.route(task, ExecutionState())),
            ("task_id .* 'other'", lambda: router.route(task, [replace(bid, task_id="other")])),
            ("unknown agent 'z'", lambda: router.route(task, [replace(bid, agent_id="z")])),
            ("unknown step 'z'", lambda: router.route(task, [replace(bid, requirement="z")])),
            ("two bids of 'a'", lambda: router.route(task, [bid, bid])),
            ("completed_requirements .* 'z'", at(completed_requirements=["z"])),
            ("active_assignments .* 'z'", at(active_assignments={"z": "a"})),
            ("inflight .* 'z'", at(inflight={"z": StepProgress(0.5)})),
            ("inflight_requirement .* 'z'", at(inflight_requirement="z")),
            ("artifact_transferability .* 'z'", at(artifact_transferability={"z": 1})),
            ("past_attempts .* 'z'", at(past_attempts={"z": {}})),
            ("nothing to route", at(completed_requirements=["code"])),
            ("lacks the open step 'code'", lambda: router.evaluate(task, {})),
            ("unknown agent 'z'", lambda: router.evaluate(task, {"code": "z"})),
            ("outcome .* '1'", lambda: router.record_outcome(decision, "1")),
            ("requirement_scores .* 'z'", outcome(requirement_scores={"z": 1})),
            ("agent_scores .* 'z'", outcome(agent_scores={"z": 1})),
            ("pair_scores .* 'z'", outcome(pair_scores={("a", "z"): 1})),
            ("unknown agent 'z'", lambda: router.observe([seen, replace(seen, agent_id="z")])),
            ("unknown skill 'z'", lambda: router.observe([seen, replace(seen, skill="z")])),
            ("unknown skill 'z'", lambda: router.trust("a", "z")),
            ("unknown agent 'z'", lambda: router.remove_agent("z")),
            ("agent .* None", lambda: router.upsert_agent(None)),
        ]:
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                call()
        self.assertEqual(router.export_state(), before)

    def test_extreme_amounts_still_give_finite_decisions_and_learn(self):
        rng, extremes = random.Random(3), [0, 1e-320, 1e-30, 1, 1e30]
        for _ in range(150):
            agents = [
                Agent(
                    name,
                    {"code": rng.choice([0, 1])},
                    *rng.choices(extremes, k=2),
                    availability=rng.choice([1e-320, 1]),
                )
                for name in "ab"
            ]
            steps = [Requirement(n, rng.choice(extremes[2:]), skill="code") for n in "xy"]
            limits = rng.choices([*extremes, sys.float_info.max, None], k=2)
            task = Task("t", steps, rng.choice(extremes), *limits)
            router = SAGERouter(agents, "a", exploration=True)
            for _ in range(3):
                trace = router.route_with_trace(task)
                self.assertEqual(type(trace).from_dict(trace.to_dict()), trace)
                bill, time = rng.choices(extremes, k=2)
                outcome = ExecutionOutcome(1, actual_cost=bill, actual_latency_ms=time)
                router.record_outcome(trace.selected, outcome)
            router.restore_state(router.export_state())
