"""The studies on real results, run on small made-up ones."""

import json
import tempfile
import unittest
from pathlib import Path

from benchmarks import baseline, openhands, real_outcomes
from sprix_sage import InputError

from .test_studies import means, printed, tables


class FolderTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)


class StudyTest(FolderTest):
    def write(self, tasks, **results):
        """Each agent gets the same `(score, cost)` on every task."""
        lines = [
            f"t{number},sql,{agent_id},{score},{cost}"
            for number in range(tasks)
            for agent_id, (score, cost) in results.items()
        ]
        path = self.folder / "results.csv"
        path.write_text("\n".join(["task_id,skill,agent_id,score,cost", *lines]))
        return path

    def test_only_a_warm_start_knows_who_passes(self):
        rows = tables(real_outcomes.main, self.write(30, bad=(0, 1), good=(1, 1)), "--seeds", 1)[0]
        best = 1 - sum(1 / value for value in real_outcomes.VALUES) / 3
        for net_value in means(rows, "Warm").values():
            self.assertAlmostEqual(net_value, best)
        self.assertLess(means(rows, "Cold")["Best so far, then next best"], best - 0.01)

    def test_every_policy_gets_a_second_try_by_another_agent_and_pays_for_both(self):
        found = tables(real_outcomes.main, self.write(10, cheap=(0, 1), dear=(0, 2)), "--seeds", 1)
        for rows in found[2:4]:
            for name, net_value in means(rows, "V=25, 2 tries").items():
                self.assertAlmostEqual(net_value, -1 / 25 if "hindsight" in name else -3 / 25)

    def test_results_that_cannot_be_replayed_end_with_the_reason(self):
        with self.assertRaisesRegex(SystemExit, "No such file"):
            printed(real_outcomes.main, self.folder / "missing.csv")
        with self.assertRaisesRegex(SystemExit, "this has 1 on 10"):
            printed(real_outcomes.main, self.write(10, alone=(1, 1)))

    def test_the_baseline_is_graded_against_the_record(self):
        path = self.write(14, bad=(0, 0.1), good=(1, 1))
        score, spend = tables(baseline.main, path, "--seeds", 1)
        self.assertEqual(means(score, "Given %")["With none: the best"], 100)
        for role in ("the best", "the cheapest"):
            self.assertLess(spend[f"With a history: {role}"]["Mean error"]["mean"], 0.25)
        self.assertEqual(means(score, "Covered %")["With a history: the cheapest"], 100)


class IndexTest(FolderTest):
    def write(self, agent_id, results):
        folder = self.folder / "results" / agent_id / "instance_results"
        folder.mkdir(parents=True)
        (folder / "gaia.json").write_text(json.dumps(results))

    def test_a_missing_verdict_and_a_cost_of_nothing_are_unknown(self):
        agent_id = openhands.AGENTS[0]
        results = {
            "kept": {"resolved": False, "cost": 0.5},
            "unjudged": {"resolved": None, "cost": 0.5},
            "unbilled": {"resolved": True, "cost": None},
            "free": {"resolved": True, "cost": 0},
        }
        self.write(agent_id, results)
        self.write("unlisted", {})
        figures = [(row.score, row.cost) for row in openhands.read_index(self.folder)]
        self.assertEqual(figures, [(0, 0.5), (None, 0.5), (1, None), (1, None)])

    def test_another_folder_is_refused(self):
        with self.assertRaisesRegex(InputError, "give the top folder of a clone"):
            openhands.read_index(self.folder)

    def test_a_file_of_another_shape_is_named(self):
        self.write(openhands.AGENTS[0], [1])
        with self.assertRaisesRegex(InputError, "gaia.json of .* must map each task"):
            openhands.read_index(self.folder)
