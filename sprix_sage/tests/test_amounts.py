"""Whatever is learned, in any unit and of any magnitude, is usable and reads back."""

import math
import random
import unittest
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sprix_sage import (
    Agent,
    Bid,
    ExecutionOutcome,
    ExecutionState,
    InputError,
    Journal,
    JournaledRouter,
    Observation,
    Quote,
    Requirement,
    RouterWeights,
    RoutingTrace,
    SAGERouter,
    StepProgress,
    Task,
    replay,
)

from .cases import one_step, some_of, through_json
from .tiers import second_tier

EXTREMES = 0, 5e-324, 1e-300, 1e-30, 1e-9, 1, 1, 3, 1e9, 1e30
SKILLS, TAGS, IDS = ("code", "plan"), ("scan", "legal"), "abc"


class World:
    """Random inputs that use every kind of quote and evidence. `draw(rng)` gives an amount."""

    def __init__(self, seed, draw, money=1, time=1, size=1):
        self._rng, self._draw = random.Random(seed), draw
        self._money, self._time, self._size = money, time, size
        in_money = RouterWeights.in_money(0.1 * money / time)
        self.weights = self._rng.choice([RouterWeights(), in_money])
        self.agents = [self.agent(agent_id) for agent_id in IDS]

    def _amount(self, unit, chance=1.0):
        return self._draw(self._rng) * unit if self._rng.random() < chance else None

    def _score(self):
        return self._rng.choice([0, 1, 1, self._rng.random()])

    def _kind(self):
        return {"size": self._amount(self._size, 0.6), "tags": some_of(self._rng, TAGS, 0.3)}

    def agent(self, agent_id):
        rng, money, time = self._rng, self._money, self._time
        quotes = {
            skill: Quote(
                self._amount(money),
                self._amount(time),
                cost_per_unit=self._amount(money / self._size, 0.5) or 0,
                ms_per_unit=self._amount(time / self._size, 0.5) or 0,
            )
            for skill in some_of(rng, SKILLS, 0.4)
        }
        claims = {skill: self._score() for skill in SKILLS}
        whole = self._amount(money, 0.6), self._amount(time, 0.6)
        return Agent(agent_id, claims, *whole, quotes=quotes, version=rng.choice([None, *"112"]))

    def observation(self):
        rng = self._rng
        return Observation(
            rng.choice(IDS),
            rng.choice(SKILLS),
            rng.choice([None, *[self._score()] * 5]),
            cost=self._amount(self._money, 0.8),
            latency_ms=self._amount(self._time, 0.8),
            quoted_cost=self._amount(self._money, 0.1),
            retry=rng.random() < 0.1,
            task_id=rng.choice([None, "t1", "t2", "t3"]),
            **self._kind(),
        )

    def checkpoint(self):
        rng, money, time = self._rng, self._money, self._time
        names = ["s0", "s1"][: rng.choice([1, 2])]
        task = Task(
            "t",
            [Requirement(name, skill=rng.choice(SKILLS), **self._kind()) for name in names],
            value=self._amount(money if self.weights.monetary else 1),
            budget=self._amount(money, 0.3),
            deadline_ms=self._amount(time, 0.3),
        )
        bids = [
            Bid(who, "t", self._amount(money), self._amount(time), requirement=step)
            for who in IDS
            for step in some_of(rng, [None, "s0"], 0.1)
        ]
        flying, tried = some_of(rng, names, 0.4), some_of(rng, names, 0.3)
        progress = StepProgress(
            rng.choice([None, 0, 1e-300, 0.4, 1 - 1e-16, 1]),
            rng.choice([None, self._score()]),
            spent=self._amount(money, 0.7),
            elapsed_ms=self._amount(time, 0.7),
        )
        state = ExecutionState(
            active_assignments={name: rng.choice(IDS) for name in flying},
            inflight=dict.fromkeys(flying, progress),
            past_attempts={name: {"a": rng.choice([None, 0.2])} for name in tried},
            past_bills={name: {"a": self._amount(money)} for name in tried},
            retries_left=rng.choice([0, 1]),
        )
        return task, bids, state

    def traces(self, router, rounds):
        """Route and learn, with now and then a new quote or version."""
        for _ in range(rounds):
            router.observe([self.observation() for _ in range(5)])
            for agent_id in some_of(self._rng, IDS, 0.1):
                router.upsert_agent(self.agent(agent_id))
            trace = router.route_with_trace(*self.checkpoint())
            yield trace
            spent, took = self._amount(self._money, 0.8), self._amount(self._time, 0.8)
            outcome = ExecutionOutcome(self._score(), actual_cost=spent, actual_latency_ms=took)
            router.record_outcome(trace.selected, outcome)


def ordinary(rng):
    return rng.lognormvariate(0, 1)


def extreme(rng):
    return rng.choice(EXTREMES)


class Units(unittest.TestCase):
    def decisions(self, seed, **units):
        world = World(seed, ordinary, **units)
        router = SAGERouter(world.agents, weights=world.weights)
        return [trace.selected for trace in world.traces(router, 10)]

    def test_those_of_money_time_and_size_change_nothing(self):
        units = {"money": 2.0**-20, "time": 2.0**14, "size": 2.0**10}
        for seed in range(12):
            with self.subTest(seed=seed):
                for plain, scaled in zip(self.decisions(seed), self.decisions(seed, **units)):
                    self.assertEqual(scaled.assignments, plain.assignments)
                    self.assertEqual(scaled.fallbacks, plain.fallbacks)
                    self.assertAlmostEqual(scaled.success_probability, plain.success_probability)
                    self.assertAlmostEqual(scaled.cost / units["money"], plain.cost)
                    self.assertAlmostEqual(scaled.latency_ms / units["time"], plain.latency_ms)


class Extremes(unittest.TestCase):
    @second_tier
    def test_every_trace_and_snapshot_is_finite_and_reads_back(self):
        for seed in range(32):
            with self.subTest(seed=seed):
                world = World(seed, extreme if seed % 4 else ordinary)
                router = SAGERouter(world.agents, weights=world.weights)
                for trace in world.traces(router, 8):
                    read = RoutingTrace.from_dict(through_json(trace.to_dict()))
                    self.assertEqual(read, trace)
                    self.assertEqual(replay(read), trace.selected)
                twin = SAGERouter(router.agents.values(), weights=world.weights)
                twin.restore_state(through_json(router.export_state()))
                self.assertEqual(twin.export_state(), router.export_state())
                inputs = world.checkpoint()
                self.assertEqual(twin.route(*inputs), router.route(*inputs))

    def test_every_update_reads_back_from_a_journal(self):
        for seed in range(6):
            with self.subTest(seed=seed), TemporaryDirectory() as folder:
                world = World(seed, extreme)
                with closing(Journal(Path(folder, "journal.db"))) as journal:
                    router = JournaledRouter(world.agents, journal, weights=world.weights)
                    list(world.traces(router, 6))
                    reader = JournaledRouter(router.agents.values(), journal)
                    self.assertEqual(reader.export_state(), router.export_state())

    def test_a_newcomer_among_many_liars_has_a_trace_that_reads_back(self):
        liars = [f"liar{n}" for n in range(100)]
        router = SAGERouter([Agent(name, {"code": 1}) for name in (*liars, "new")])
        router.observe([Observation(name, "code", 0) for name in liars for _ in range(10)])
        trace = router.route_with_trace(one_step())
        self.assertEqual(trace.selected.agents, ("new",))
        self.assertEqual(RoutingTrace.from_dict(through_json(trace.to_dict())), trace)


class BadInput(unittest.TestCase):
    NUMBERS = -1, math.nan, math.inf, 1e31, "3", True, [3]
    TAGS = "scan", [""], [3], [None], {"scan": 1}, [f"tag{n}" for n in range(17)]

    def test_the_error_names_the_field(self):
        makers = {
            "size": lambda bad: Requirement("code", size=bad),
            "cost": lambda bad: Quote(bad, 1),
            "latency_ms": lambda bad: Quote(1, bad),
            "cost_per_unit": lambda bad: Quote(1, 1, cost_per_unit=bad),
            "ms_per_unit": lambda bad: Quote(1, 1, ms_per_unit=bad),
            "spent": lambda bad: StepProgress(None, spent=bad),
            "elapsed_ms": lambda bad: StepProgress(None, elapsed_ms=bad),
            "retries_left": lambda bad: ExecutionState(retries_left=bad),
        }
        for field, make in makers.items():
            for bad in self.NUMBERS:
                with self.subTest(field=field, bad=bad), self.assertRaisesRegex(InputError, field):
                    make(bad)
        for bad in self.TAGS:
            with self.subTest(bad=bad), self.assertRaisesRegex(InputError, "tags"):
                Requirement("code", tags=bad)
        for bad in ({"plan": Quote(1, 1)}, {"code": 0.1}, {"code": (1, 1)}, Quote(1, 1)):
            with self.subTest(bad=bad), self.assertRaisesRegex(InputError, "quotes"):
                Agent("a", ["code"], quotes=bad)

    def test_one_bad_row_keeps_the_whole_batch_from_being_learned(self):
        router = SAGERouter([Agent("a", ["code"])])
        before, good = router.export_state(), {"agent_id": "a", "skill": "code", "score": 1}
        for field, values in (
            ("size", self.NUMBERS),
            ("quoted_cost", self.NUMBERS),
            ("tags", self.TAGS),
        ):
            for bad in values:
                with self.subTest(field=field, bad=bad), self.assertRaisesRegex(InputError, field):
                    router.observe(Observation(**row) for row in (good, good | {field: bad}))
        self.assertEqual(router.export_state(), before)
