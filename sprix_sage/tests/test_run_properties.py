"""Whole runs on a virtual clock, in a world that misbehaves in every way it can."""

import heapq
import itertools
import random
import unittest
from collections import Counter
from dataclasses import replace

from sprix_sage import Cancel, Completed, Failed, Progress, SAGERouter, TaskRun, Waiting

from .cases import random_agent, random_task, through_json
from .runs import anonymous
from .tiers import sized

RUNS = sized(30, 400)
MOST_TURNS = 400  # far more than any run here needs, so reaching it means a loop
ACCEPTABLE = 0.25
POLICIES = [None, None, lambda decision: False, lambda decision: decision.switch_recommended]


class World:
    """Plays the agents and the operator for one run, and checks every action as it comes."""

    def __init__(self, test, seed, restores):
        self.test, self.rng = test, random.Random(seed)
        self.restores = random.Random(seed) if restores else None
        rng = self.rng
        self.roster = {f"a{index}": random_agent(rng, f"a{index}") for index in range(5)}
        self.task = random_task(rng, rng.randint(1, 4))
        self.task = replace(
            self.task, budget=2 * self.task.budget, deadline_ms=2 * self.task.deadline_ms
        )
        self.steps = {step.name: step for step in self.task.requirements}
        self.new_router = lambda: SAGERouter(self.roster.values(), "a0", exploration=seed % 5 == 0)
        self.router = self.new_router()
        self.records = []
        self.hooks = {"needs_approval": rng.choice(POLICIES), "log": self.records.append}
        self.run = TaskRun(
            self.router, self.task, stall_after_ms=900, accept_score=ACCEPTABLE, **self.hooks
        )
        self.now, self.queue, self.order = 0.0, [], itertools.count()
        self.starts, self.live, self.outputs, self.left = (
            {},
            {},
            {},
            {name: set() for name in self.steps},
        )
        self.must_teach, self.may_teach, self.seen = Counter(), Counter(), Counter()
        self.stalls = {}

    def play(self):
        for _ in range(MOST_TURNS):
            self.advance(approved=False)
            if self.run.pending and (not self.queue or self.rng.random() < 0.5):
                approved = self.rng.random() < 0.8
                self.run.approve() if approved else self.run.reject()
                self.seen["approved" if approved else "rejected"] += 1
                self.advance(approved)
            wake = self.run.wake_at_ms
            if self.queue and (wake is None or self.queue[0][0] < wake):
                self.now, _, event = heapq.heappop(self.queue)
                self.report(event)
            elif wake is not None:
                self.now = wake
            elif not self.run.pending:
                return self
            if self.rng.random() < 0.05:
                self.churn()
        raise AssertionError("the run did not come to rest")

    def maybe_restore(self):
        if self.restores and self.restores.random() < 0.06:
            saved, learned = through_json([self.run.to_dict(), self.router.export_state()])
            # A new router knows neither its agents' health and pace, nor its roster's changes.
            if len(self.starts) == len(self.live) and not self.seen["churn"] + self.seen["pace"]:
                self.router = self.new_router()
            self.router.restore_state(learned)
            self.run = TaskRun.from_dict(self.router, saved, **self.hooks)

    def churn(self):
        self.seen["churn"] += 1
        agent_id = f"a{self.rng.randrange(1, 7)}"
        if agent_id in self.roster and self.rng.random() < 0.5:
            self.router.remove_agent(self.roster.pop(agent_id).agent_id)
        else:
            self.roster[agent_id] = random_agent(self.rng, agent_id)
            self.router.upsert_agent(self.roster[agent_id])

    def allowed(self, name):
        step = self.steps[name]
        return {
            agent.agent_id
            for agent in self.roster.values()
            if agent.availability
            and step.skill in agent.skills
            and step.permissions | self.task.required_permissions <= agent.permissions
            and step.input_modes <= agent.input_modes.get(step.skill, step.input_modes)
        }

    def advance(self, approved):
        self.maybe_restore()
        test, logged = self.test, len(self.records)
        actions = self.run.advance(self.now)
        decisions = [r for r in self.records[logged:] if r["kind"] == "decision"]
        for action in actions:
            if isinstance(action, Cancel):
                self.seen[action.reason.split()[0]] += 1
                start = self.end(action.attempt_id, teaches=False)
                if action.reason == "permission revoked":
                    continue
                self.left[start.requirement].add(start.agent_id)
                if action.reason == "stalled":
                    self.stalls.setdefault(start.requirement, []).append(start.agent_id)
                    continue
                if action.reason.startswith("the budget"):  # a runaway, which needs no decision
                    about = [r for r in self.records if r.get("attempt_id") == action.attempt_id]
                    billed = max(record.get("cost") or 0 for record in about)
                    test.assertGreater(billed, 2 * about[0]["reserved"])
                    continue
            else:
                self.begin(action)
                if not approved:
                    test.assertLess(self.run.state.spent, self.task.budget)
            decision, policy = decisions[-1]["decision"], self.hooks["needs_approval"]
            if not approved:
                test.assertFalse(policy is None and not decision["feasible"])
                test.assertFalse(policy is POLICIES[-1] and decision["switch_recommended"])
        test.assertCountEqual([s.attempt_id for s in self.run.open_attempts], self.live)
        for start in self.live.values():
            needed = self.steps[start.requirement].permissions | self.task.required_permissions
            if start.agent_id in self.roster:
                test.assertLessEqual(needed, self.roster[start.agent_id].permissions)

    def begin(self, start):
        test, name = self.test, start.requirement
        test.assertNotIn(start.attempt_id, self.starts)
        test.assertNotIn(name, [*self.outputs, *(s.requirement for s in self.live.values())])
        test.assertEqual(start.inputs, {n: self.outputs[n] for n in self.steps[name].depends_on})
        test.assertIn(start.agent_id, self.allowed(name))
        may_be_forgiven = self.stalls.get(name) == [start.agent_id]
        if start.agent_id in self.left[name] and not may_be_forgiven:
            self.seen["returned"] += 1
            test.assertLessEqual(self.allowed(name), self.left[name])
        self.starts[start.attempt_id] = self.live[start.attempt_id] = start
        self.seen["parallel"] += len(self.live) > 1
        for delay, event in self.script(start.attempt_id):
            for _ in range(self.rng.choice([1, 1, 1, 2])):
                lag = self.rng.choice([0, 0, 0, self.rng.uniform(0, 400)])
                heapq.heappush(self.queue, (self.now + delay + lag, next(self.order), event))

    def script(self, attempt_id):
        rng, level, cost = self.rng, self.rng.random(), self.rng.uniform(0, 0.08)

        def judged():
            return rng.choice([None, *[min(max(rng.gauss(level, 0.25), 0), 1)] * 4])

        for part in (0.2, 0.6):
            yield (
                500 * part,
                Progress(attempt_id, rng.choice([None, part]), judged(), cost * part, part),
            )
        fate = rng.random()
        if fate < 0.1:
            yield 400, Waiting(attempt_id, "a password")
        if 0.05 < fate < 0.75:
            yield 500, Completed(attempt_id, judged(), cost, {"by": attempt_id})
        elif fate > 0.87:
            yield 500, Failed(attempt_id, "crash")

    def report(self, event):
        self.maybe_restore()
        self.run.report(event, self.now)
        self.seen["pace"] += isinstance(event, Progress) and event.fraction is not None
        if event.attempt_id not in self.live:
            self.seen["late"] += 1
        elif isinstance(event, (Completed, Failed)):
            start = self.end(event.attempt_id, teaches=True)
            if isinstance(event, Completed) and (event.score is None or event.score >= ACCEPTABLE):
                self.outputs[start.requirement] = event.output
            else:
                self.left[start.requirement].add(start.agent_id)
        self.test.assertEqual(self.run.outputs, self.outputs)

    def end(self, attempt_id, teaches):
        start = self.live.pop(attempt_id)
        self.may_teach[start.agent_id, start.skill] += 1
        self.must_teach[start.agent_id, start.skill] += teaches
        return start

    def all_that_is_kept(self):
        return anonymous([self.records, self.run.to_dict(), self.router.export_state()], self.run)

    def check_the_end(self):
        test, run = self.test, self.run
        test.assertEqual(run.status == "done", len(self.outputs) == len(self.steps))
        test.assertTrue(run.status == "done" or run.waiting_reason or run.blocked_reason)
        self.seen[run.status] += 1
        learned = self.router.export_state()
        taught = {
            (a, skill) for a, record in learned["records"].items() for skill in record["skills"]
        }
        test.assertTrue(set(+self.must_teach) <= taught <= set(self.may_teach))
        for skill, count in learned["results_seen"].items():
            least, most = (
                sum(n for (_, s), n in tally.items() if s == skill)
                for tally in (self.must_teach, self.may_teach)
            )
            test.assertTrue(least <= count <= most)


class SeededRuns(unittest.TestCase):
    def test_every_promise_holds_and_a_restored_run_goes_on_as_the_original(self):
        seen = Counter()
        for seed in range(RUNS):
            with self.subTest(seed=seed):
                world = World(self, seed, restores=True).play()
                world.check_the_end()
                seen += world.seen
                twin = World(self, seed, restores=False).play()
                self.assertEqual(twin.all_that_is_kept(), world.all_that_is_kept())
        troubles = (
            "done waiting blocked moved stalled permission returned late parallel approved rejected"
        )
        for trouble in troubles.split():
            self.assertGreater(seen[trouble], 0, trouble)
        self.assertGreater(seen["done"], RUNS / 3)  # about three in five are, in the long run
