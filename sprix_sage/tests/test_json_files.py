"""JSON and JSON Lines give the rows that CSV does, and no endless row fills memory."""

import gzip
import json
import tracemalloc
import unittest
from random import Random
from unittest.mock import patch

from sprix_sage import InputError
from sprix_sage.history import json_stream, sizes

from .test_results_file import EXPECTED, HEADER, Reading

RECORDS = [
    {"task_id": "t1", "skill": "sql", "agent_id": "ann", "score": 1, "cost": 0.25},
    {"task_id": "t1", "skill": "sql", "agent_id": "bob", "score": 0.5, "cost": 1200.5},
]
ANN, BOB = map(json.dumps, RECORDS)


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


SAME = {
    "an array": json.dumps(RECORDS),
    "an indented array": json.dumps(RECORDS, indent=2),
    "lines": lines(*RECORDS),
    "blank lines and Windows line ends": f"\r\n{ANN}\r\n\r\n{BOB}",
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in RECORDS),
    "joined arrays, with their marks": f"\ufeff[{ANN}]\n\ufeff[]\ufeff[{BOB}]",
    "numbers as strings": lines(*({k: str(v) for k, v in each.items()} for each in RECORDS)),
    "a grade and a truth value": lines(RECORDS[0] | {"score": True}, RECORDS[1] | {"score": "P"}),
    "an ignored key given twice": f'{ANN[:-1]}, "note": 1, "note": 2}}\n{BOB}',
}
REFUSED = {
    "": "the file is empty",
    "[]": "the file is empty",
    f"[{ANN},\n{BOB}": "line 2: .* cut short",
    f"[{ANN},\n{BOB},]": "line 2: expected a record, not ']'",
    f"{ANN}\n{BOB[:-9]}": "line 2: it is not valid JSON",
    f"{ANN}\n{BOB.replace(', ', ' ', 1)}\n{ANN}": "line 2: it is not valid JSON",
    '[["ann", 1]]': "expected a record, not '\\['; the file must be an array of objects",
    json.dumps({"results": RECORDS}): "columns are: results. It holds only one record",
    lines(RECORDS[0], RECORDS[1] | {"score": {"value": 1}}): "record 2: score is '{",
    lines(RECORDS[0], RECORDS[1] | {"cost": "0,5"}): "record 2: cost is '0,5'",
    lines(RECORDS[0], {"score": 1}): "record 2: task_id is '', but every result needs one",
    lines(RECORDS[0] | {"agent_id": "\ud800"}): "record 1: agent_id .* control character",
    f'{ANN[:-1]}, "score": 0}}': "record 1: it gives 'score' twice",
    '{"a":' * 100_000: "nested too deeply",
}


class JsonFiles(Reading, unittest.TestCase):
    def test_every_form_reads_the_same_whatever_the_file_is_called(self):
        for form, text in SAME.items():
            for name in ("r.json", "r.txt"):
                with self.subTest(form):
                    self.assertEqual(self.read(text, name=name), EXPECTED)

    def test_it_may_be_gzipped(self):
        packed = gzip.compress(SAME["lines"].encode())
        self.assertEqual(self.read(packed, name="r.jsonl.gz"), EXPECTED)

    def test_a_refusal_names_the_file_and_the_cause(self):
        for text, message in REFUSED.items():
            with self.subTest(message), self.assertRaisesRegex(InputError, f"json: .*{message}"):
                self.read(text, name="r.json")

    def test_a_path_reaches_into_objects_and_lists(self):
        record = {"agent": {"id": "ann"}, "scores": {"match": "P"}, "calls": [{}, {"usd": 2}]}
        columns = {"score": "scores.match", "cost": "calls.1.usd"}
        (row,) = self.read(lines(record), columns=columns)
        self.assertEqual((row.agent_id, row.score, row.cost), ("ann", 0.5, 2))

    def test_a_key_that_only_the_last_record_has_is_read(self):
        early = [{"agent_id": "ann", "score": None, "files": {f"f{n}": 1}} for n in range(1500)]
        rows = self.read(lines(*early, {"agent_id": "ann", "cost": 3, "tags": ["b", "a"]}))
        self.assertEqual([(r.cost, r.tags) for r in rows[-2:]], [(None, ()), (3, ("a", "b"))])

    def test_a_row_with_no_task_id_keeps_its_id_when_later_records_have_new_keys(self):
        first = {"agent_id": "ann", "score": 1, "messages": ["hi"]}
        grown = self.read(lines(first, first | {"messages": ["ho"]}, first | {"note": "new"}))
        self.assertEqual(self.read(lines(first)), grown[:1])
        self.assertEqual(len({row.task_id for row in grown}), 3)

    def test_where_the_reads_fall_changes_nothing(self):
        random = Random(0)
        notes = ['a "b" \\', "\U0001f600\n", -1.5e-9, float("-inf"), False, None, [{"}": "]"}]]
        records = [RECORDS[n % 2] | {"note": random.sample(notes, 4)} for n in range(20)]
        for size in range(1, 40):
            with patch.object(json_stream, "_CHUNK", size):
                self.assertEqual(self.read(json.dumps(records, indent=size % 2)), EXPECTED * 10)


class EndlessRows(Reading, unittest.TestCase):
    def test_each_kind_is_refused_before_much_of_it_is_in_memory(self):
        for opening, repeated in (
            ("", "x"),
            (HEADER, "x"),
            (HEADER, ","),
            (HEADER, "\n"),
            (HEADER + '"', "x\n"),
            (HEADER, '"x\n",'),
            ('{"note": "', "x"),
            ('[{"', "x"),
            ('{"note": ', "1"),
            ('[{"note": [', "[],"),
            ('{"a": 1', ', "b": 1'),
        ):
            packed = gzip.compress((opening + repeated * (20_000_000 // len(repeated))).encode(), 1)
            tracemalloc.start()
            self.addCleanup(tracemalloc.stop)
            with (
                self.subTest(opening=opening, repeated=repeated),
                patch.multiple(sizes, LONGEST_ROW=100_000, MOST_SEPARATORS=10_000),
            ):
                with self.assertRaisesRegex(InputError, r"line \d.* over"):
                    self.read(packed, name="r.gz")
                self.assertLess(tracemalloc.get_traced_memory()[1], 10_000_000)
            tracemalloc.stop()
