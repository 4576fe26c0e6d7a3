"""Saved forms of the same results read alike, and doubtful ones are refused with the cause."""

import tempfile
import unittest
from pathlib import Path

from sprix_sage import InputError
from sprix_sage.audit.history.results import Row
from sprix_sage.audit.history.spreadsheet import Spreadsheet

HEADER = "task_id,skill,agent_id,score,cost\n"
SEMICOLON_HEADER = HEADER.replace(",", ";")
ANN, BOB = "t1,sql,ann,1,0.25\n", "t1,sql,bob,0.5,1200.5\n"
PLAIN = HEADER + ANN + BOB
EXPECTED = [Row("t1", "sql", "ann", 1, 0.25), Row("t1", "sql", "bob", 0.5, 1200.5)]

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
    "joined with their marks": "\ufeff" + HEADER + ANN + "\ufeff" + HEADER + BOB,
    "empty optional cells": HEADER.replace("\n", ",size,tags\n") + ANN + BOB.replace("\n", ",,\n"),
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
    HEADER: "a header, but no rows",
    HEADER + ANN + '"t2,sql,ann,1,1\n' + BOB: "line 3: .* check its quotation marks",
    PLAIN + "t2,sql,ann\u200b,1,1\n": "line 4: agent_id .* but 'ann' on line 2",
    "tags," + HEADER + "|".join("abcdefghijklmnopq") + "," + ANN: "line 2: .* at most 16 tags",
    "size," + HEADER + "big," + ANN: "line 2: size is 'big', but must be an amount",
    PLAIN + "t2,SQL,ann,1,1\n": "line 4: skill is 'SQL', but 'sql' on line 2",
}


class SpreadsheetTest(unittest.TestCase):
    def read(self, text, mark=None, encoding="utf-8"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.csv")
            path.write_bytes(text.encode(encoding))
            return list(Spreadsheet(path, mark))

    def test_saved_forms_read_the_same(self):
        for form, text in SAME.items():
            with self.subTest(form):
                self.assertEqual(self.read(text), EXPECTED)

    def test_a_refusal_names_the_file_and_the_cause(self):
        for text, message in REFUSED.items():
            with self.subTest(message), self.assertRaisesRegex(InputError, f"csv: .*{message}"):
                self.read(text)

    def test_names_that_look_the_same_are_the_same(self):
        rows = self.read(HEADER + "t1,sql,Zo\u00eb B,1,1\nt2,sql,Zoe\u0308\u00a0B,1,1\n")
        self.assertEqual({row.agent_id for row in rows}, {"Zo\u00eb B"})

    def test_a_name_may_hold_a_joiner(self):
        name = "\U0001f469\u200d\U0001f4bb"
        self.assertEqual(self.read(f"{HEADER}t1,sql,{name},1,1")[0].agent_id, name)

    def test_another_encoding_is_refused(self):
        with self.assertRaisesRegex(InputError, "save it as CSV UTF-8"):
            self.read(PLAIN, encoding="utf-16")

    def test_the_decimal_mark_or_a_later_row_settles_a_doubtful_number(self):
        doubtful = SEMICOLON_HEADER + "t1;sql;ann;1;1.234\n"
        for mark, cost in {".": 1.234, ",": 1234}.items():
            self.assertEqual(self.read(doubtful, mark)[0].cost, cost)
            self.assertEqual(self.read(f"{doubtful}t2;sql;ann;0{mark}5;1")[0].cost, cost)

    def test_time_size_and_tags_are_read_and_a_gap_is_unknown(self):
        for tags in ('"scan, long"', "scan|long", "{scan;long}", '"[""scan"", ""long""]"'):
            (row,) = self.read(f"Time (ms),Size,Tags,{HEADER}1500,200,{tags},t1,sql,ann,N/A,")
            self.assertEqual(row, Row("t1", "sql", "ann", None, None, 1500, 200, ("long", "scan")))
