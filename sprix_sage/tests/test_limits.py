"""The limits give the same answers in memory and in SQL, and never guess an agent's price."""

import gc
import random
import unittest
from dataclasses import replace
from unittest import mock

from sprix_sage import (
    Agent,
    Bid,
    BudgetPool,
    Completed,
    Failed,
    JournaledRouter,
    Progress,
    Requirement,
    RouterWeights,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .stores import OnPostgres, OnSQLite
from .tiers import sized
from .workers import figures, finish, task

DAY = 86_400_000
MONEY = RouterWeights.in_money()
UNPRICED, PRICED = Agent("unpriced", {"x": 0.95}), Agent("priced", {"x": 0.6}, 1, 1000)
FLEET = [
    Agent("one", {"x": 0.9}, 1, 1000, max_concurrent=1),
    Agent("two", {"x": 0.8, "y": 0.8}, 0.5, 1000, max_concurrent=2),
    Agent("free", {"y": 0.5}, 0, 1000),
    Agent("unpriced", {"z": 0.9}),
]


def history(seed, router, make_pool):
    """All that a random series of calls is told."""
    rng, runs, told, now_ms = random.Random(seed), [], [], 0
    pool = make_pool(rng.choice([1, 2.5, 6]), rng.choice([None, "day"]))
    for number in range(120):
        now_ms += rng.choice([1, 50, 900] * 20 + [DAY])
        if len(runs) < 3 or rng.random() < 0.15:
            steps = [
                Requirement(f"s{n}", skill=rng.choice("xxyyz")) for n in range(rng.randint(1, 2))
            ]
            runs.append(TaskRun(router, Task(f"t{number}", steps, value=9), pool=pool))
        at, move = rng.randrange(len(runs)), rng.random()
        attempts = [start.attempt_id for start in runs[at].open_attempts]
        if move < 0.45 and attempts:
            name, cost = rng.choice(attempts), rng.choice([None, 0.25, 0.5, 1, 3])
            events = (
                Completed(name, 1, cost),
                Failed(name, "no", cost),
                Progress(name, 0.5, cost=cost),
            )
            others = Waiting(name, "Which?"), Failed(name, "429", cause="busy")
            runs[at].report(rng.choice((*events, *events, *others)), now_ms)
        elif move < 0.5 and runs[at].to_dict()["attempts"]:
            runs[at].report(Completed(f"{runs[at].task.task_id}#1", cost=1.25), now_ms)
        elif move < 0.53:
            runs[at].cancel()
        elif move < 0.56:
            runs.pop(at).forget(now_ms)
            continue
        elif move < 0.6 and runs[at].status == "blocked":
            runs[at].retry()
        actions = [(type(a), a.attempt_id, a.agent_id) for a in runs[at].advance(now_ms)]
        told.append((number, actions, runs[at].status, runs[at].blocked_code, figures(pool)))
    return told


class Unpriced:
    """`self.fleet(*agents)` gives a router and a pool, which later calls share if they can."""

    def spent_trial(self, *others):
        router, pool = self.fleet(UNPRICED, *others)
        first = TaskRun(router, task("first"), pool=pool)
        self.assertEqual(first.advance(0)[0].agent_id, "unpriced")
        finish(first)
        return first, TaskRun(router, task(), pool=pool), router

    def test_after_one_attempt_with_no_cost_the_run_blocks_and_says_what_to_set(self):
        _, run, _ = self.spent_trial()
        self.assertEqual(
            (run.advance(1), run.status, run.blocked_code), ((), "blocked", "unpriced")
        )
        self.assertRegex(run.blocked_reason, "'unpriced'.*cost .0 if it is free.*meter")

    def test_or_it_goes_elsewhere(self):
        self.assertEqual(self.spent_trial(PRICED)[1].advance(1)[0].agent_id, "priced")

    def test_a_late_cost_a_quote_a_bid_or_a_retry_lets_it_go_on(self):
        for cure in ("late cost", "quote", "bid", "retry"):
            with self.subTest(cure):
                self.setUp()
                (first, run, router), bids = self.spent_trial(), None
                run.advance(1)
                if cure == "late cost":
                    first.report(Completed("first#1", cost=0.5), 2)
                elif cure == "quote":
                    router.upsert_agent(replace(UNPRICED, cost=0))
                elif cure == "bid":
                    bids = [Bid("unpriced", "t", 0.5, 100)]
                else:
                    run.retry()
                self.assertEqual(len(run.advance(3, bids)), 1)

    def test_a_refusal_does_not_use_the_one_attempt(self):
        router, pool = self.fleet(UNPRICED)
        run = TaskRun(router, task(), pool=pool)
        run.report(Failed(run.advance(0)[0].attempt_id, "429", cause="busy"), 1)
        self.assertEqual((run.advance(1), len(run.advance(5_000))), ((), 1))

    def test_meanwhile_others_go_elsewhere_or_wait_for_it(self):
        router, pool = self.fleet(UNPRICED, PRICED)
        runs = [TaskRun(router, task(f"t{n}"), pool=pool) for n in range(3)]
        self.assertEqual([run.advance(0)[0].agent_id for run in runs[:2]], ["unpriced", "priced"])
        router.remove_agent("priced")
        self.assertEqual((runs[2].advance(0), runs[2].status), ((), "running"))
        finish(runs[0], 1, cost=0.1)
        self.assertEqual(runs[2].advance(runs[2].wake_at_ms)[0].agent_id, "unpriced")

    def test_a_hard_budget_does_the_same_and_a_soft_one_does_not(self):
        for is_hard, expected in ((True, [1, 0]), (False, [1, 1])):
            self.setUp()
            router, started = self.fleet(UNPRICED)[0], []
            for name in "ab":
                run = TaskRun(router, task(name, budget=1), stop_at_limits=is_hard)
                started.append(len(run.advance(0)))
                run.open_attempts and finish(run)
            self.assertEqual(started, expected)


class InMemory(Unpriced, unittest.TestCase):
    def fleet(self, *agents):
        return SAGERouter(agents, weights=MONEY), BudgetPool(5)


class AnyStore(Unpriced):
    def fleet(self, *agents):
        journal = self.journal()
        return JournaledRouter(agents, journal, weights=MONEY), journal.pool("acme", 5)

    def test_the_one_attempt_is_for_all_workers(self):
        self.spent_trial()
        router, pool = self.fleet(UNPRICED)
        self.assertEqual(TaskRun(router, task(), pool=pool).advance(1), ())

    def test_a_free_agent_starts_on_a_pool_that_is_exactly_reserved(self):
        router, pool = self.fleet(Agent("paid", ["y"], 5, 1000), Agent("free", ["x"], 0, 1000))
        holder = TaskRun(router, Task("holder", [Requirement("y")], value=50), pool=pool)
        self.assertEqual((len(holder.advance(0)), pool.reserved), (1, 5))
        self.assertEqual(len(TaskRun(router, task(), pool=pool).advance(0)), 1)

    def test_one_history_gets_the_same_answers_as_in_memory(self):
        codes = set()
        for seed in range(sized(4, 25)):
            with self.subTest(seed), mock.patch("sprix_sage.journal.limits._QUEUE_AFTER_S", 1e9):
                self.setUp()
                journal = self.journal()
                plain = SAGERouter(FLEET, weights=MONEY)
                expected = history(seed, plain, lambda cap, per: BudgetPool(cap, period=per))
                router = JournaledRouter(FLEET, journal, weights=MONEY)
                found = history(
                    seed, router, lambda cap, per, j=journal: j.pool("p", cap, period=per)
                )
                for one, other in zip(found, expected):
                    self.assertEqual(one, other)
                codes.update(code for _, _, _, code, _ in expected)
                gc.collect()
        self.assertLessEqual({"pool", "unpriced"}, codes)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
