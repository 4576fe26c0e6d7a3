"""Each study at a small size, through its command line."""

import io
import json
import os
import tempfile
import unittest
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from xml.etree import ElementTree

from benchmarks import __main__ as everything
from benchmarks import (
    hostile,
    intervention,
    journal,
    learning,
    long_runs,
    replay,
    scaling,
    search,
    trust,
)
from sprix_sage.tests.tiers import second_tier

# Enumerating the real shapes takes seconds a case.
SMALL_SEARCH = {"_DEEP": (3, 3), "_WIDE": (4, 2), "_TIGHT": (3, 2), "_NARROW": (14, 2)}


def printed(main, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        main(list(map(str, arguments)))
    return output.getvalue()


def tables(main, *arguments):
    """The rows of each table that the command prints as JSON."""
    return [table["rows"] for table in json.loads(printed(main, *arguments, "--json"))["tables"]]


def command(module):
    return lambda arguments: module.STUDY.main(module.__doc__, arguments)


def means(rows, column):
    return {row: cells[column]["mean"] for row, cells in rows.items()}


class SimulatedStudyTest(unittest.TestCase):
    def test_replay_is_bounded_by_the_oracle_and_continuing_wastes_nothing(self):
        rows, _ = tables(command(replay), "--seeds", 2, "--checkpoints", 8)
        utility = means(rows, "Utility")
        self.assertEqual(max(utility.values()), utility["Hidden-state oracle"])
        self.assertEqual(means(rows, "Wasted work")["Always continue"], 0)
        self.assertEqual(means(rows, "Switched %")["Always continue"], 0)

    def test_aware_and_masked_agree_when_nothing_is_done(self):
        (rows,) = tables(command(intervention), "--seeds", 2, "--checkpoints", 4)
        self.assertEqual(means(rows, "Same plan %")["0% done"], 100)
        self.assertEqual(means(rows, "Utility gained")["0% done"], 0)
        self.assertLess(means(rows, "Same plan %")["90% done"], 100)

    def test_learning_is_bounded_by_the_oracle(self):
        rows, leads = tables(command(learning), "--seeds", 2, "--tasks", 6)
        utility = means(rows, "Utility")
        self.assertEqual(max(utility.values()), utility["Hidden-state oracle"])
        lead = utility["Router, learned"] - utility["Incumbent"]
        self.assertAlmostEqual(means(leads, "Utility")["Incumbent"], lead)

    def test_trust_per_skill_wins_among_specialists_and_not_in_the_control(self):
        _, varied, _, control = tables(command(trust), "--seeds", 2, "--verdicts", 400)
        self.assertLess(means(varied, "Squared error")["One reputation"], 0)
        self.assertGreater(means(control, "Squared error")["One reputation"], 0)

    def test_a_liar_wins_less_from_the_router_than_from_a_believer(self):
        wins, _, _ = tables(command(hostile), "--seeds", 1, "--tasks", 30)
        self.assertEqual(means(wins, "Out of")["Star, fallen"], 15)
        for liar in ("Over-claimer", "Under-quoter"):
            self.assertLess(means(wins, "Router")[liar], means(wins, "Best claims")[liar])

    @second_tier
    def test_scaling_stops_at_the_size_asked_for(self):
        by_agents, by_steps = tables(command(scaling), "--seeds", 1, "--agents", 300)
        self.assertEqual(list(by_agents), ["5", "20", "100", "300"])
        self.assertEqual(list(by_steps), ["4", "6"])
        memory = means(by_agents, "Memory, MiB")
        self.assertGreater(memory["300"], memory["20"])

    @patch.multiple(search, **SMALL_SEARCH)
    def test_search_finds_the_best_plan_of_a_tiny_case(self):
        exhaustive, tight, narrow = tables(command(search), "--seeds", 1, "--cases", 1)
        self.assertEqual(list(means(exhaustive, "As good %").values()), [100, 100, 100])
        self.assertEqual(list(means(tight, "Wrongly infeasible %").values()), [0])
        self.assertEqual(list(narrow), ["14 narrow specialists, 2 steps"])

    def test_the_pareto_front_drops_plans_that_are_no_cheaper_and_no_faster(self):
        pairs = [(3, 1), (1, 6), (1, 5), (2, 5), (2, 3), (4, 1)]
        front = search.pareto_front(SimpleNamespace(cost=c, latency_ms=t) for c, t in pairs)
        self.assertEqual([(p.cost, p.latency_ms) for p in front], [(1, 5), (2, 3), (3, 1)])

    def test_a_seed_gives_the_same_figures_wherever_the_run_starts(self):
        both, _ = tables(command(replay), "--seeds", 2, "--checkpoints", 3)
        last, _ = tables(command(replay), "--seeds", 1, "--first-seed", 1, "--checkpoints", 3)
        first, second = both["Progress-aware"]["Utility"]["by_seed"]
        self.assertNotEqual(first, second)
        self.assertEqual(second, means(last, "Utility")["Progress-aware"])

    @second_tier
    def test_the_journal_is_timed_beside_bare_inserts_on_each_store_that_is_given(self):
        url = os.environ.get("SPRIX_TEST_POSTGRES_DSN")
        server = ["--postgres", url] if url else []
        options = "--seeds", 1, "--outcomes", 8, "--workers", 1, 2, *server
        tasks, outcomes, decisions = tables(journal.main, *options)
        for row, commits in means(tasks, "Commits").items():
            self.assertTrue(2 <= commits <= 5, commits)
            trips = means(tasks, "Round trips")[row]
            self.assertTrue(commits < trips <= 25 if "PostgreSQL" in row else trips == 0, trips)
        self.assertEqual(len(outcomes), 4 if url else 2)
        for row, size in means(outcomes, "Bytes").items():
            self.assertGreater(means(decisions, "Bytes")[row], size)
            ours, bare = (means(outcomes, c)[row] for c in ("A second", "Bare inserts a second"))
            self.assertAlmostEqual(means(outcomes, "Times as long")[row], bare / ours)

    def test_a_long_run_is_logged_in_both_shapes(self):
        rows, _, _ = tables(command(long_runs), "--steps", 12)
        self.assertEqual(list(rows), ["Chain, 12 steps", "Wide, 12 steps"])
        self.assertGreater(min(means(rows, "Decisions").values()), 0)
        self.assertGreater(min(means(rows, "A step, kB").values()), 0.1)

    def test_a_size_of_zero_is_refused(self):
        with redirect_stderr(io.StringIO()) as errors, self.assertRaises(SystemExit):
            printed(command(replay), "--checkpoints", 0)
        self.assertIn("--checkpoints: must be a whole number from 1 up", errors.getvalue())


class EveryStudyTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = Path(__file__).parents[2] / "examples" / "made_up_runs.csv"

    @patch.multiple(search, **SMALL_SEARCH)
    @second_tier
    def test_one_command_runs_every_study_and_draws_every_chart(self):
        options = ["--seeds", 1, "--shrink", 20_000, "--charts", self.folder]
        text = printed(everything.main, *options, "--history", self.path)
        self.assertEqual(text.count("== benchmarks."), 12)
        charts = [ElementTree.parse(path).getroot() for path in self.folder.glob("*.svg")]
        self.assertEqual([chart.get("role") for chart in charts], ["img"] * 8)
