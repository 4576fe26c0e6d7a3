"""Four processes on one journal, one of them killed again and again. This file is also theirs."""

import json
import random
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sprix_sage import Journal, JournaledRouter, Requirement, SAGERouter, Task

from .stores import AGENTS, OnPostgres, OnSQLite, connect
from .tiers import second_tier, sized

WORKERS, OUTCOMES_EACH, KILLS = 4, sized(400, 2_500), sized(2, 10)


def work(where, worker, first):
    """Record outcomes, acknowledging each, and print the state once everyone has finished."""
    router, planner = JournaledRouter(AGENTS, Journal(connect(where))), SAGERouter(AGENTS)
    for number in range(first, OUTCOMES_EACH):
        name = f"{worker}/{number}"
        rng = random.Random(name)
        decision = planner.evaluate(Task(name, [Requirement("code")]), {"code": rng.choice("abc")})
        router.record_outcome(decision, rng.random(), key=name)
        print(number, flush=True)
    sys.stdin.read()
    router.sync()
    print(json.dumps(router.export_state()))


class AnyStore:
    def start(self, worker, first=0):
        command = [sys.executable, "-m", __name__, self.where, str(worker), str(first)]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        process = subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, worker):
        """Worker 0 is killed, and takes up again after the last outcome that it acknowledged."""
        rng, acknowledged = random.Random(0), 0
        for _ in range(KILLS if worker == 0 else 0):
            process = self.start(worker, acknowledged)
            heard = [process.stdout.readline() for _ in range(rng.randint(1, 150))]
            process.kill()
            acknowledged += len([*heard, *process.stdout])
        process = self.start(worker, acknowledged)
        for number in range(acknowledged, OUTCOMES_EACH):
            self.assertEqual(process.stdout.readline(), f"{number}\n")
        return process

    @second_tier
    def test_every_outcome_is_there_once_and_all_reach_one_state(self):
        with ThreadPoolExecutor(WORKERS) as pool:
            processes = list(pool.map(self.finish, range(WORKERS)))
        states = [json.loads(process.communicate()[0]) for process in processes]
        expected = [f"{worker}/{n}" for worker in range(WORKERS) for n in range(OUTCOMES_EACH)]
        self.assertCountEqual([record["task_id"] for record in self.journal().records()], expected)
        self.assertEqual(states, [self.router().export_state()] * WORKERS)
        self.assertEqual(states[0]["results_seen"], {"code": len(expected)})


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass


if __name__ == "__main__":
    work(sys.argv[1], *map(int, sys.argv[2:]))
