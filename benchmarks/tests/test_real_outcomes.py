"""The studies on real results, run on small made-up ones."""

import json
import tempfile
import unittest
from pathlib import Path

from benchmarks import baseline, openhands, real_outcomes
from benchmarks.scenes.stage import SCENES, Stage
from sprix_sage import InputError
from sprix_sage.history.rules import Setting
from sprix_sage.tests.tiers import second_tier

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

    def played(self, path, *options):
        return tables(real_outcomes.main, path, "--seeds", 1, *options)

    @second_tier
    def test_a_text_that_tells_who_passes_gains_what_true_skills_do(self):
        texts = "file the tax return", "unlock my account now"
        lines = [
            f"t{n},s{n % 2},{agent},{int(n % 2 == turn)},1,{texts[n % 2]}"
            for n in range(340)
            for turn, agent in enumerate("ab")
        ]
        path = self.folder / "results.csv"
        path.write_text("\n".join(["task_id,skill,agent_id,score,cost,text", *lines]))
        _, gains = self.played(path, "--text", "--scene", "warm", "--tries", 1, "--value", 10)
        text, labels = (means(gains, name)["warm: all"] for name in ("Text", "True skills"))
        self.assertGreater(text, 0.3)
        self.assertAlmostEqual(text, labels, delta=0.05)

    @second_tier
    def test_only_a_history_tells_who_passes(self):
        net, leads, _ = self.played(self.write(30, bad=(0, 1), good=(1, 1)))
        best = 1 - (1 / 2 + 1 / 10) / 2
        for name in ("Router", "One fitted list", "Lists fitted in hindsight"):
            self.assertAlmostEqual(means(net, "warm")[name], best, delta=0.02)
        for name in ("Router", "One fitted list"):
            self.assertLess(means(net, "blind")[name], best - 0.01)
        self.assertEqual([row.partition(":")[0] for row in leads], [*SCENES, "all"])

    def test_a_judge_that_errs_changes_what_is_heard_and_not_what_is_earned(self):
        heard, told = [], []

        class Listener:
            def __init__(self, brief):
                self.hear = told.append

            def serve(self, task_id, skill, ask):
                heard.append(ask("bad")[0])

        cases = real_outcomes.read_or_exit(self.write(620, bad=(0, 1), good=(1, 1))).cases
        self.assertEqual(
            Stage(cases, SCENES["noisy"], Setting(2, 1), 0).play(Listener), (0, 1, -0.5)
        )
        self.assertAlmostEqual(sum(heard) / 600, 0.3, delta=0.05)
        self.assertAlmostEqual(len(told) / 600, 0.1, delta=0.04)
        self.assertEqual(set(told), {0})

    def test_a_fitted_list_keeps_to_a_spoiled_favourite_and_the_router_does_not(self):
        path = self.write(300, first=(1, 1), second=(1, 1.1))
        solved = self.played(path, "--scene", "spoil", "--tries", 1, "--value", 10)[2]
        self.assertAlmostEqual(means(solved, "spoil: solved %")["One fitted list"], 75, delta=7)
        self.assertGreater(means(solved, "spoil: solved %")["Router"], 93)

    def test_every_try_is_paid_for(self):
        path = self.write(10, cheap=(0, 1), dear=(0, 2))
        net = self.played(path, "--scene", "cold", "--tries", 2, "--value", 1000)[0]
        for name in ("Router", "Bandit", "One fitted list"):
            self.assertAlmostEqual(means(net, "cold")[name], -3 / 1000)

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
