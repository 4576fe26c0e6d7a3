"""Saved forms of the same results read alike, and doubtful ones are refused with the cause."""

import json
import tempfile
import unittest
from pathlib import Path

from benchmarks.history import openhands
from benchmarks.history.records import History, HistoryError, Record, Run
from benchmarks.history.spreadsheet import read_csv

HEADER = "task_id,skill,agent_id,score,cost\n"
SEMICOLON_HEADER = HEADER.replace(",", ";")
ANN, BOB = "t1,sql,ann,1,0.25\n", "t1,sql,bob,0.5,1200.5\n"
PLAIN = HEADER + ANN + BOB
EXPECTED = History(
    ["ann", "bob"], [Record("t1", "sql", {"ann": Run(1, 0.25), "bob": Run(0.5, 1200.5)})], 0
)

SAME = {
    "plain": PLAIN,
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "padding": PLAIN.replace(",", " , "),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "title and empty rows": "Results, May\n\n" + HEADER + ANN + ",,,,\n\n" + BOB,
    "other order": HEADER + BOB + ANN,
    "joined files": HEADER + ANN + HEADER + BOB,
    "other headings": "Cost ($),Note,Task ID,SKILL,agentId,Score\n"
    "0.25,,t1,sql,ann,1\n"
    '1200.5,"slow, but\nright",t1,sql,bob,0.5\n',
    "formatted": HEADER + 't1,sql,ann,TRUE,$.25\nt1,sql,bob,50%,"$1,200.50"\n',
    "exponents": HEADER + "t1,sql,ann,1.0,2.5E-01\nt1,sql,bob,5e-1,1 200.5\n",
}
REFUSED = {
    "": "the file is empty",
    PLAIN.replace("cost", "price"): "no column is named cost;",
    PLAIN.replace("cost", "cost,Cost"): "line 1: exactly one column must be named cost",
    HEADER + "t1,sql,ann,85,1\n": "line 2: score is '85', but must be from 0 to 1",
    HEADER + "t1,sql,ann,1,-1\n": "line 2: cost is '-1', but must be an amount",
    HEADER + "t1,sql,ann,1,inf\n": "line 2: cost is 'inf'",
    HEADER + f"t1,sql,ann,1,{'9' * 400}\n": "line 2: cost is '999",
    HEADER + "t1,sql,ann,1,0,25\n": "line 2: expected 5 fields, not 6",
    HEADER + "t1,sql,ann,1\n": "line 2: expected 5 fields, not 4",
    HEADER + "t1,sql\x1b,ann,1,1\n": "line 2: skill .* holds a control character",
    HEADER + "t1,,ann,1,1\n": "line 2: skill is ''",
    HEADER + "t1,sql,ann,1,$1\nt1,sql,bob,1,€1\n": "line 3: .* use one currency",
    HEADER + 't1,sql,ann,1,"1,234"\n': "line 2: cost is '1,234', which can be read two ways",
    SEMICOLON_HEADER + "t1;sql;ann;1;1.234\n": "two ways; pass --decimal",
    SEMICOLON_HEADER + "t1;sql;ann;1;0,5\nt1;sql;bob;1;0.5\n": "line 3: cost is '0.5'",
    PLAIN + ANN: "line 4: agent_id is 'ann', which ran the same task on line 2",
    PLAIN + "t2,SQL,ann,1,1\n": "line 4: skill is 'SQL', but 'sql' on line 2",
}


class FolderTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)


class SpreadsheetTest(FolderTest):
    def read(self, text, mark=None, encoding="utf-8"):
        path = self.folder / "results.csv"
        path.write_bytes(text.encode(encoding))
        return read_csv(path, mark)

    def test_saved_forms_read_the_same(self):
        for form, text in SAME.items():
            with self.subTest(form):
                self.assertEqual(self.read(text), EXPECTED)

    def test_a_refusal_names_the_cause(self):
        for text, message in REFUSED.items():
            with self.subTest(message), self.assertRaisesRegex(HistoryError, message):
                self.read(text)

    def test_names_that_look_the_same_are_the_same(self):
        history = self.read(HEADER + "t1,sql,Zo\u00eb B,1,1\nt2,sql,Zoe\u0308\u00a0B,1,1\n")
        self.assertEqual(history.agent_ids, ["Zo\u00eb B"])

    def test_another_encoding_is_refused(self):
        with self.assertRaisesRegex(HistoryError, "save it as CSV UTF-8"):
            self.read(PLAIN, encoding="utf-16")

    def test_the_decimal_mark_settles_a_doubtful_number(self):
        for mark, cost in {".": 1.234, ",": 1234}.items():
            history = self.read(SEMICOLON_HEADER + "t1;sql;ann;1;1.234\n", mark)
            self.assertEqual(history.records[0].runs["ann"].cost, cost)

    def test_tasks_with_a_gap_are_left_out_and_counted(self):
        history = self.read(PLAIN + "t2,sql,ann,1,1\nt3,sql,ann,1,1\nt3,sql,bob,N/A,1\n")
        self.assertEqual((history.records, history.incomplete), (EXPECTED.records, 2))


class IndexTest(FolderTest):
    def write(self, agent_id, results):
        folder = self.folder / "results" / agent_id / "instance_results"
        folder.mkdir(parents=True)
        (folder / "gaia.json").write_text(json.dumps(results))

    def test_a_task_needs_a_verdict_and_a_positive_cost(self):
        agent_id = openhands.AGENTS[0]
        results = {
            "kept": {"resolved": False, "cost": 0.5},
            "unjudged": {"resolved": None, "cost": 0.5},
            "unbilled": {"resolved": True, "cost": None},
            "free": {"resolved": True, "cost": 0},
        }
        self.write(agent_id, results)
        self.write("unlisted", {})
        history = openhands.read_index(self.folder)
        self.assertEqual(history.records, [Record("kept", "gaia", {agent_id: Run(0, 0.5)})])
        self.assertEqual(history.incomplete, 3)
        self.assertIn("OpenHands team", history.credit)

    def test_another_folder_is_refused(self):
        with self.assertRaisesRegex(HistoryError, "give the top folder of a clone"):
            openhands.read_index(self.folder)

    def test_a_file_of_another_shape_is_named(self):
        self.write(openhands.AGENTS[0], [1])
        with self.assertRaisesRegex(HistoryError, "gaia.json of .* must map each task"):
            openhands.read_index(self.folder)
