"""The real study of work in flight on made-up files, and the simulated one's exhaustive rival."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from random import Random
from unittest.mock import patch

from benchmarks import in_flight
from benchmarks.exhaustive import best_on_paper
from benchmarks.tests.test_studies import means, printed, tables
from benchmarks.turns.routed import Routed
from benchmarks.turns.traces import PRICES, Problem, Stakes, Trace
from benchmarks.worlds.checkpoints import draw_checkpoint
from benchmarks.worlds.jobs import Attempt
from benchmarks.worlds.workers import Worker
from sprix_sage import Progress, TaskRun

HEADER = "agent,task,success,turns"


class InFlightTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, *runs, tasks=20):
        listed = ["task,skill", *(f"t{number},sql" for number in range(tasks))]
        (self.folder / "tasks.csv").write_text("\r\n".join(listed), encoding="utf-8-sig")
        (self.folder / "runs.csv").write_text("\n".join(runs), encoding="utf-8")

    def test_rules_earn_what_they_should_when_a_cheap_agent_solves_at_once_or_never(self):
        cheap = [f"vicuna,t{n},{'1,1' if n % 2 else '0,10'}" for n in range(20)]
        self.write(HEADER, *cheap, *(f"gpt-4,t{n},1,4" for n in range(20)))
        earned, _, conduct = tables(in_flight.main, self.folder, "--seeds", 1)
        net, solved = means(earned, "Time 0, V=20"), means(conduct, "Solved %")
        handed_on = means(conduct, "Cut off %")["Best cut-offs"] / 100
        self.assertAlmostEqual(net["Best agent alone"], 1 - 4 / 20)
        self.assertAlmostEqual(net["Best cut-offs"], 1 - (0.02 + 4 * handed_on) / 20)
        self.assertAlmostEqual(
            net["Best cut-offs"] - net["Hand off only after failure"], handed_on * 9 * 0.02 / 20
        )
        self.assertEqual(solved["Router"], 100)

    def test_the_router_hears_each_turns_bill_and_gets_two_attempts_at_most(self):
        problem = Problem("t", "sql", {a: Trace(a, 3, solved=False) for a in PRICES})
        for listens in (True, False):
            player = Routed([problem], ["sql"], Stakes(0.25, 20), listens=listens)
            with patch.object(TaskRun, "report", autospec=True, side_effect=TaskRun.report) as told:
                attempts = player(replace(problem, task_id="new"))
            bills = [c.args[1].cost for c in told.call_args_list if isinstance(c.args[1], Progress)]
            turns = [PRICES[a.agent_id] * turn for a in attempts for turn in (1, 2)]
            self.assertEqual((len(attempts), bills), (2, turns if listens else []))

    def test_files_that_cannot_be_replayed_end_with_the_reason(self):
        with self.assertRaisesRegex(SystemExit, "tasks.csv: No such file"):
            printed(in_flight.main, self.folder)
        for reason, lines in {
            "lacks the columns turns": ["agent,task,success"],
            "only these agents have a price": [HEADER, "other,t0,1,1"],
            "not in tasks.csv": [HEADER, "gpt-4,unknown,1,1"],
            "two such rows": [HEADER, "gpt-4,t0,1,1", "gpt-4,t0,0,1"],
            "turns must be 1 to 10": [HEADER, "gpt-4,t0,1"],
            "4 tasks that every agent ran, not 0": [HEADER, "gpt-4,t0,1,1", "vicuna,t1,1,1"],
        }.items():
            self.write(*lines)
            with self.subTest(reason), self.assertRaisesRegex(SystemExit, reason):
                printed(in_flight.main, self.folder)


class ExhaustiveTest(unittest.TestCase):
    def test_no_hidden_truth_changes_its_plan(self):
        rng = Random(0)
        for _ in range(10):
            real = draw_checkpoint(rng)
            job, draft = real.job, real.draft
            attempts = {step: dict.fromkeys(job.roster, Attempt(0.5, 1, 1)) for step in job.steps}
            judged = job.attempts[draft.step][real.held[draft.step]].quality
            attempts[draft.step][real.held[draft.step]] = Attempt(judged, 1, 1)
            roster = {name: Worker(worker.agent, {}) for name, worker in job.roster.items()}
            other = replace(
                real,
                job=replace(job, roster=roster, attempts=attempts),
                draft=replace(draft, portability=1 - draft.portability),
            )
            self.assertEqual(best_on_paper(other), best_on_paper(real))
