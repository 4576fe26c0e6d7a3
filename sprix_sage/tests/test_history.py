"""`sprix-sage backtest` and `sprix-sage import`."""

import json
import tempfile
import unittest
from pathlib import Path
from random import Random
from unittest.mock import patch
from xml.etree import ElementTree

from sprix_sage.audit.history import overlap

from .test_command_line import command

SAMPLE = Path(__file__).parents[2] / "examples" / "made_up_runs.csv"


class Results:
    def write(self, rows, header="task_id,skill,agent_id,score,cost"):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "runs.csv")
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), "utf-8")
        return path


def fleet(tasks, skill="sql"):
    """The cheap agent fails every fourth task, and the dear one none."""
    for n in range(tasks):
        yield f"t{n}", skill, "cheap", int(n % 4 > 0), 1
        yield f"t{n}", skill, "dear", 1, 10


class Backtest(Results, unittest.TestCase):
    def backtest(self, rows, *options):
        code, printed, complaint = command("backtest", self.write(rows), "--json", *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed)

    def test_with_one_try_nobody_gets_two(self):
        rows = [(f"t{n}", "sql", agent, 0, 1) for n in range(12) for agent in "ab"]
        for tries in (1, 2):
            policies = self.backtest(rows, "--tries", tries)["policies"]
            self.assertEqual({figures["spend"] for figures in policies.values()}, {tries})

    def test_neither_the_order_of_rows_nor_the_currency_changes_it(self):
        rows = list(fleet(20))
        cents = [(*row[:4], 100 * row[4]) for row in Random(0).sample(rows, len(rows))]
        for one, other in zip(*(self.backtest(r)["policies"].values() for r in (rows, cents))):
            self.assertAlmostEqual(one["net_value"], other["net_value"])

    def test_it_names_what_it_leaves_out(self):
        rare = [("t1", "sql", "rare", 1, 1), ("extra", "sql", "dear", 1, 10)]
        found = self.backtest([*fleet(20), *rare, ("p", "prose", "poet", 1, 1)])
        self.assertEqual((found["tasks"], found["replayed"]), (22, 20))
        self.assertRegex(
            " ".join(found["caveats"]), "prose is not replayed.*anything of rare.*1 of 21 tasks"
        )

    def test_specialists_are_compared_within_their_skill(self):
        poets = [(f"p{n}", "prose", agent, 1, 1) for n in range(12) for agent in ("ann", "dear")]
        found = self.backtest([*fleet(12), *poets])
        self.assertEqual((found["replayed"], list(found["agents"])), (24, ["dear"]))

    def test_tasks_shared_only_by_escalation_support_no_conclusion(self):
        escalated = [row for row in fleet(80) if row[2] == "cheap" or int(row[0][1:]) % 4 == 0]
        code, printed, _ = command("backtest", self.write(escalated))
        self.assertEqual(code, 0)
        self.assertRegex(printed, "not a fair sample, since cheap scores 0% on them and 75% on all")
        self.assertIn("Nothing can be concluded", printed)

    def test_a_long_history_is_sampled_but_wholly_counted(self):
        with patch.object(overlap, "MOST_TASKS", 15):
            found = self.backtest(fleet(100))
        self.assertEqual((found["replayed"], found["recorded"][0]["tasks"]), (15, 100))

    def test_the_chart_has_every_point_and_names_stay_text(self):
        path = self.write([(*row[:2], f"<{row[2]}&>", *row[3:]) for row in fleet(12)])
        chart = path.with_name("chart.svg")
        self.assertEqual(command("backtest", path, "--chart", chart)[0], 0)
        words = "\n".join(ElementTree.parse(chart).getroot().itertext())
        for shown in ("<dear&>: 100.0% for 10", "V = 300: 100.0%", "Thompson sampling: "):
            self.assertIn(shown, words)
        self.assertIn("would overwrite the results", command("backtest", path, "--chart", path)[2])

    def test_the_sample_says_that_it_is_made_up_and_shows_a_saving(self):
        self.assertIn("Made-up", SAMPLE.read_text("utf-8").splitlines()[0])
        found = json.loads(command("backtest", SAMPLE, "--json")[1])
        self.assertLess(found["policies"]["Router"]["spend"], found["agents"]["premium"]["spend"])
