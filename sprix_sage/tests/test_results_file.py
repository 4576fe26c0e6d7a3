"""Saved forms of the same results read alike, and doubtful ones are refused with the cause."""

import csv
import gzip
import tempfile
import unittest
from pathlib import Path
from unittest.mock import patch

from sprix_sage import InputError
from sprix_sage.history import sizes
from sprix_sage.history.grouping import by_task
from sprix_sage.history.results import Row
from sprix_sage.history.results_file import Layout, ResultsFile

HEADER = "task_id,skill,agent_id,score,cost\n"
SEMICOLON_HEADER = HEADER.replace(",", ";")
TIMED, DATED = (HEADER.replace("\n", f",{name}\n") for name in ("latency_ms", "timestamp"))
NOTED = HEADER.replace("\n", ",note\n")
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
    "a comma after every row": HEADER + (ANN + BOB).replace("\n", ",\n"),
    "joined files": HEADER + ANN + HEADER + BOB,
    "other headings": "Cost ($),Note,Task ID,SKILL,agentId,Score\n"
    "0.25,,t1,sql,ann,1\n"
    '1200.5,"slow, but\nright",t1,sql,bob,0.5\n',
    "a note on two lines, among tabs": (NOTED + ANN[:-1] + ',"if x:\n,y"\n' + BOB).replace(
        ",", "\t"
    ),
    "a heading on two lines": PLAIN.replace("cost", '"Cost\n($)"'),
    "a title with a stray quotation mark": '"Results\n' + PLAIN.replace("task_id", '"task_id"'),
    "rounding error": PLAIN.replace("ann,1,", "ann,1.0000000000000002,"),
    "formatted": HEADER + 't1,sql,ann,TRUE,$.25\nt1,sql,bob,50%,"$1,200.50"\n',
    "exponents": HEADER + "t1,sql,ann,1.0,2.5E-01\nt1,sql,bob,5e-1,1 200.5\n",
}
REFUSED = {
    "": "the file is empty",
    "Export\n" + PLAIN.replace("agent_id", "model"): "--column agent_id=.*: task_id, skill, model,",
    "who,turns\nann,1|0|0|1\n": "Its columns are: who, turns$",
    "agent_id,grade\nann,1\n": "no column is named score or cost",
    PLAIN.replace("cost", "cost,Cost"): "'cost' and 'Cost' could each be cost",
    HEADER + "t1,sql,ann,85,1\n": "line 2: score is '85', but must be from 0 to 1; .*--out-of",
    HEADER + "t1,sql,ann,maybe,1\n": "line 2: score is 'maybe', but must be a score",
    TIMED + "t1,sql,ann,1,0.5,900\nt2,sql,ann,1,0,25,\n": "line 3: cost may be '0,25'",
    TIMED + "t1,sql,ann,1,0,25,\nt2,sql,ann,1,0,5,\n": "line 2: cost may be '0,25'",
    TIMED + "t1,sql,ann,1,0,25\nt2,sql,ann,1,3\n": "line 2: cost may be '0,25'",
    TIMED + "t1,sql,ann,1,$2,900\nt2,sql,ann,1,$1,200.50\n": r"line 3: cost may be '\$1,200.50'",
    TIMED + "t1,sql,ann,1,0,05\n": "line 2: cost may be '0,05'",
    TIMED + "t1,sql,ann,0,75,0.5,\nt2,sql,ann,1,0.5,9\n": "line 2: score may be '0,75'",
    "note,agent_id,score,cost\nhi,ann,1,\nhi, you,7,1,\n": "line 3: expected 4 fields, not 5",
    DATED + "t1,sql,ann,1,1,01/02/2026\n": "line 2: timestamp is '01/02/2026', .* two ways",
    DATED + "t1,sql,ann,1,1,13/1/2026\nt2,sql,ann,1,1,1/13/2026\n": "line 3: .* no date",
    DATED + "t1,sql,ann,1,1,2026-02-30\n": "line 2: .* no date .* --column timestamp=",
    HEADER + "t" * 3000 + ANN: "line 2: task_id .* only text and ignored",
    HEADER + "t1,sql,ann,1,-1\n": "line 2: cost is '-1', but must be an amount",
    HEADER + "t1,sql,ann,1,inf\n": "line 2: cost is 'inf'",
    HEADER + f"t1,sql,ann,1,{'9' * 400}\n": "line 2: cost is '999",
    HEADER + "t1,sql,ann,1,0,25\n": "line 2: expected 5 fields, not 6",
    HEADER + "t1,sql,ann,1\n": "line 2: expected 5 fields, not 4",
    HEADER + "t1,sql\x1b,ann,1,1\n": "line 2: skill .* holds a control character",
    HEADER + "NULL,sql,ann,1,1\n": "line 2: task_id is 'NULL', but every result needs one",
    HEADER + "t1,sql,ann,P,1\nt2,sql,ann,F,1\n": "line 3: score is 'F', .* two ways",
    "agent_id,score,latency_s\nann,1,1e10\n": "line 2: latency_s .* at most 1e.09 seconds",
    NOTED + "t1,sql,ann,1,$1,200.50\n": r"cost may be '\$1,200.50'",
    HEADER + "t1,,ann,1,1\n": "line 2: skill is ''",
    HEADER + "t1,sql,ann,1,$1\nt1,sql,bob,1,€1\n": "line 3: .* use one currency",
    HEADER + 't1,sql,ann,1,"1,234"\n': "line 2: cost is '1,234', which can be read two ways",
    SEMICOLON_HEADER + "t1;sql;ann;1;1.234\n": "two ways; pass --decimal",
    SEMICOLON_HEADER + "t1;sql;ann;1;0,5\nt1;sql;bob;1;0.5\n": "line 3: cost is '0.5'",
    HEADER: "a header, but no rows",
    HEADER + ANN + '"t2,sql,ann,1,1\n' + BOB: "line 3: .* check its quotation marks",
    f'{NOTED}{ANN[:-1]},"Hi\n{ANN[:-1]},\n{BOB[:-1]},a 27"\n'.replace(
        ",", "\t"
    ): "lines 2 to 4 may",
    PLAIN + "t2,sql,ann\u200b,1,1\n": "line 4: agent_id .* but 'ann' on line 2",
    "tags," + HEADER + "|".join("abcdefghijklmnopq") + "," + ANN: "line 2: .* at most 16 tags",
    "size," + HEADER + "big," + ANN: "line 2: size is 'big', but must be an amount",
    PLAIN + "t2,\uff53ql.,ann,1,1\n": "line 4: skill .* but 'sql' on line 2",
    PLAIN + "t2,SQL,ann,1,1\n": "line 4: skill is 'SQL', but 'sql' on line 2",
}


class Reading:
    def read(self, text, saved_as="utf-8", name="results.csv", **layout):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            path.write_bytes(text if isinstance(text, bytes) else text.encode(saved_as))
            return list(ResultsFile(path, Layout(**layout)))


class CsvFiles(Reading, unittest.TestCase):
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

    def test_another_encoding_is_read_once_it_is_named(self):
        text = PLAIN.replace("ann", "Zo\u00eb")
        for encoding in ("utf-16", "utf-16-le", "cp1252"):
            self.assertEqual(self.read(text, encoding, encoding=encoding), self.read(text))
            with self.assertRaisesRegex(InputError, "--encoding"):
                self.read(text, encoding)
        with self.assertRaisesRegex(InputError, "--encoding"):
            self.read(PLAIN, "utf-16-le")

    def test_a_gzipped_file_is_read_unless_it_is_cut_short(self):
        packed = gzip.compress(PLAIN.encode())
        self.assertEqual(self.read(packed, name="r.csv.gz"), EXPECTED)
        with self.assertRaisesRegex(InputError, "r.csv.gz: .*ended before"):
            self.read(packed[:-9], name="r.csv.gz")

    def test_an_export_is_read_by_its_own_headings(self):
        export = 'Trace,model,"Grade, final",cost,total_cost,size\nt1,ann,100,9,0.25,big\n'
        columns = {"task_id": "trace", "agent_id": "model", "score": "Grade, final"}
        columns |= {"cost": "Total Cost", "size": ""}
        self.assertEqual(self.read(export, columns=columns, skill="sql", out_of=100), EXPECTED[:1])
        with self.assertRaisesRegex(InputError, "named 'price', .* are: Trace, model"):
            self.read(export, columns=columns | {"cost": "price"})

    def test_verdicts_are_read_in_the_words_of_many_tools(self):
        for bad, good in (("f", "t"), ("ERROR", "Success"), ("unresolved", "resolved"), "NY"):
            rows = self.read(f"agent_id,score\nann,{bad}\nann,{good}\n", out_of=5)
            self.assertEqual([row.score for row in rows], [0, 1])

    def test_letter_grades_are_correct_partial_and_incorrect(self):
        rows = self.read("agent_id,score\nann,C\nann,P\nann,I\n")
        self.assertEqual([row.score for row in rows], [1, 0.5, 0])

    def test_seconds_become_milliseconds(self):
        for heading, columns in (("Latency (s)", {}), ("took", {"latency_s": "took"})):
            (row,) = self.read(f"agent_id,score,{heading}\nann,1,1.5\n", columns=columns)
            self.assertEqual(row.latency_ms, 1500)

    def test_of_two_columns_of_time_the_one_that_is_asked_for_is_read(self):
        text = "agent_id,score,latency_ms,latency_s\nann,1,7,2\n"
        self.assertEqual(self.read(text)[0].latency_ms, 7)
        self.assertEqual(self.read(text, columns={"latency_s": "latency_s"})[0].latency_ms, 2000)

    def test_a_long_ignored_cell_is_read_up_to_the_limit(self):
        text, limit = f"transcript,{HEADER}{'word ' * 40_000},{ANN}", csv.field_size_limit()
        self.assertEqual(self.read(text), EXPECTED[:1])
        self.assertEqual(csv.field_size_limit(), limit)
        with (
            patch.object(sizes, "LONGEST_ROW", 1000),
            self.assertRaisesRegex(InputError, "line 2: this row has over 1,000 characters"),
        ):
            self.read(text)

    def test_one_moment_reads_the_same_however_it_is_written(self):
        for text in (
            "2026-01-25T13:05:00Z",
            "2026-01-25 14:05:00.000000000+01",
            "2026-01-25T07:35:00-0530",
            "20260125T130500Z",
            "2026/1/25 13:05 UTC",
            "25.01.2026 13:05",
            "1/25/26 13:05",
            "2026-01-25 13:05:00 +0000 UTC",
            "Jan 25, 2026 @ 13:05:00.000",
            "25/01/2026 13:05",
            "1/25/2026, 1:05:00 PM",
            "Sun, 25 Jan 2026 13:05:00 GMT",
            "January 25, 2026 1:05pm",
            *(f"1769346300{more}" for more in ("", ".0", "000", "000000", "000000000")),
        ):
            with self.subTest(text):
                (row,) = self.read(f'{DATED}t1,sql,ann,1,1,"{text}"')
                self.assertEqual(row.timestamp, 1_769_346_300)

    def test_rows_come_in_time_order_whichever_end_the_file_begins_at(self):
        dates = "1/2/2026", "1/2/2026", "2/2/2026", "", "2/2/2026", "13/2/2026", "1/3/2026"
        lines = [f"t{n},sql,ann,1,1,{date}\n" for n, date in enumerate(dates)]
        for order in (lines, lines[::-1]):
            with by_task(self.read(DATED + "".join(order))) as tasks:
                self.assertEqual([row.task_id for (row,) in tasks], [f"t{n}" for n in range(7)])

    def test_the_decimal_mark_or_a_later_row_settles_a_doubtful_number(self):
        doubtful = SEMICOLON_HEADER + "t1;sql;ann;1;1.234\n"
        for mark, cost in {".": 1.234, ",": 1234}.items():
            self.assertEqual(self.read(doubtful, mark=mark)[0].cost, cost)
            self.assertEqual(self.read(f"{doubtful}t2;sql;ann;0{mark}5;1")[0].cost, cost)

    def test_time_size_and_tags_are_read_and_a_gap_is_unknown(self):
        for tags in ('"scan, long"', "scan|long", "{scan;long}", '"[""scan"", ""long""]"'):
            (row,) = self.read(f"Time (ms),Size,Tags,{HEADER}1500,200,{tags},t1,sql,ann,N/A,")
            self.assertEqual(row, Row("t1", "sql", "ann", None, None, 1500, 200, ("long", "scan")))
