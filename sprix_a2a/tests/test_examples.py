"""The card examples, run as a user runs them: with no install, from another directory."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from sprix_sage.tests.tiers import second_tier

from .support import EXAMPLES, card_with

DEFAULT = {"score": 0.7, "cost": 1, "latency_ms": 100}


class ExamplesTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.home = Path(scratch.name)
        (self.home / "cards").mkdir()
        self.write("cards/writer.json", card_with())

    def write(self, name, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (self.home / name).write_bytes(data)

    def run_example(self, name, *arguments):
        # -S hides any installed copy, and ASCII stands for the narrowest terminal.
        return subprocess.run(
            [sys.executable, "-S", EXAMPLES / name, *arguments],
            cwd=self.home,
            env=os.environ | {"PYTHONPATH": "", "PYTHONIOENCODING": "ascii"},
            capture_output=True,
            text=True,
        )

    def output(self, name, *arguments):
        result = self.run_example(name, *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def test_two_cards_become_a_plan(self):
        output = self.output("cards_to_plan.py")
        self.assertIn("COLLABORATE", output)
        self.assertIn("planner -> coder", output)

    def test_the_bundled_folder_is_routed_on_the_bundled_evidence(self):
        output = self.output("route_card_folder.py")
        self.assertIn("Read 4 of 4 cards", output)
        self.assertIn("missing_credentials:oauth(admin)", output)
        self.assertIn("COLLABORATE", output)

    def test_a_folder_alone_is_routed_past_its_unreadable_cards(self):
        self.write("cards/cut.json", b'{"name": ')
        self.write("cards/deep.json", b"[" * 100_000)
        self.write("cards/empty.json", {})
        self.write("cards/windows.JSON", json.dumps(card_with()).encode("utf-16"))
        output = self.output("route_card_folder.py", "cards")
        self.assertRegex(output, "skipped cut.json: .*not valid JSON")
        self.assertRegex(output, "skipped empty.json: .*lacks a name and a list of skills")
        self.assertIn("Read 2 of 5 cards", output)
        self.assertIn("SELF", output)

    def test_a_cards_text_cannot_act_on_the_terminal(self):
        self.write("cards/odd.json", card_with(url="\x1b[2J", skills=["\x1b[2J\nfake", "翻译"]))
        output = self.output("route_card_folder.py", "cards")
        self.assertIn(r"\x1b[2J\nfake", output)
        self.assertNotIn("\x1b", output)
        self.assertNotIn("\nfake", output)

    def test_evidence_about_an_absent_card_is_reported_and_unused(self):
        results = [{"agent_id": "gone", "skill": "write", "score": 1}]
        self.write("evidence.json", {"default": DEFAULT, "results": results})
        output = self.output("route_card_folder.py", "cards", "evidence.json")
        self.assertIn("no readable card for 'gone'", output)

    @second_tier
    def test_a_mistake_gets_one_line_that_names_it(self):
        singing = {"task_id": "song", "requirements": [{"name": "sing"}]}
        cases = [
            ("nowhere", {}, "nowhere"),
            (".", {}, "no readable card"),
            ("cards", {"default": {"score": 1}}, "lacks cost and latency_ms"),
            ("cards", {"agent": {}}, "unknown key 'agent'"),
            ("cards", {"results": 1}, "must be a list"),
            ("cards", {"agents": {"writer": {"skill_scores": {"sing": 1}}}}, "undeclared"),
            ("cards", {"task": singing}, "sing"),
        ]
        for folder, fields, cause in cases:
            with self.subTest(cause):
                self.write("evidence.json", {"default": DEFAULT} | fields)
                result = self.run_example("route_card_folder.py", folder, "evidence.json")
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, rf"\Aerror: .*{cause}.*\n\Z")
