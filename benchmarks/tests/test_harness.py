"""Intervals, tables, charts and progress."""

import io
import unittest
from contextlib import redirect_stderr
from xml.etree import ElementTree

from benchmarks.harness.charts import Bars, Lines
from benchmarks.harness.estimates import difference, estimate
from benchmarks.harness.progress import progress
from benchmarks.harness.tables import tabulate
from sprix_sage.reports.pages.svg import linear_axis, log_axis


class EstimateTest(unittest.TestCase):
    def test_the_interval_is_students(self):
        result = estimate([1, 2, 3, 4, 5])
        self.assertEqual(result.mean, 3)
        self.assertAlmostEqual(result.margin, 1.963, places=3)

    def test_one_seed_gives_no_interval(self):
        self.assertIsNone(estimate([4]).margin)

    def test_pairing_cancels_shared_luck(self):
        gain = difference(estimate([11, 51, 91]), estimate([10, 50, 90]))
        self.assertEqual((gain.mean, gain.margin), (1, 0))


class TableTest(unittest.TestCase):
    table = tabulate("Title", [{"A": {"Gain": 2, "Late %": 5}, "Bee": {"Gain": 0.5}}])

    def test_columns_line_up_and_a_missing_cell_is_blank(self):
        lines = ["Title", "       Gain   Late %", "A     2.000      5.0", "Bee   0.500"]
        self.assertEqual(str(self.table).splitlines(), lines)

    def test_a_lead_and_a_gain_have_opposite_signs(self):
        self.assertEqual(self.table.lead_of("A", "Gain").rows["Bee"]["Gain"].mean, 1.5)
        self.assertEqual(self.table.gains_over("A", "Gain")["Bee"].mean, -1.5)


class ChartTest(unittest.TestCase):
    def test_a_linear_axis_has_round_ticks_and_includes_zero(self):
        axis = linear_axis([12, 93], 0, 500)
        self.assertEqual(axis.ticks, [0, 20, 40, 60, 80, 100])
        self.assertEqual(axis.place(20), 100)

    def test_a_log_axis_spaces_powers_of_ten_evenly(self):
        self.assertAlmostEqual(log_axis([2, 900], 0, 300).place(10), 100)

    def test_charts_are_well_formed_whatever_their_labels_or_with_nothing_to_show(self):
        zero = estimate([0, 0])
        for chart in (
            Bars("Title", "Subtitle", {"<R&D>": zero}, coloured=()),
            Lines("Title", "Subtitle", "x", {"<R&D>": {0: zero}}),
        ):
            self.assertIn("<R&D>", ElementTree.fromstring(chart.draw()).itertext())


class Terminal(io.StringIO):
    def isatty(self):
        return True


class ProgressTest(unittest.TestCase):
    def shown_on(self, stream):
        with redirect_stderr(stream):
            self.assertEqual(list(progress("letters", "ab")), ["a", "b"])
        return stream.getvalue()

    def test_a_terminal_sees_the_count(self):
        self.assertIn("letters: 2 of 2", self.shown_on(Terminal()))

    def test_a_pipe_sees_nothing(self):
        self.assertEqual(self.shown_on(io.StringIO()), "")
