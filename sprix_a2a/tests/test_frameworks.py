"""The examples of docs/frameworks.md, each in a process where any use of the network is fatal."""

import importlib.util
import os
import re
import subprocess
import sys
import unittest

from sprix_sage.tests.tiers import second_tier

from .support import EXAMPLES

OFFLINE = """
import os, runpy, sys

def forbid(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        print("the network was used:", event, arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(forbid)
runpy.run_path(sys.argv[1], run_name="__main__")
"""


@second_tier
class Frameworks(unittest.TestCase):
    def output(self, script, *packages):
        if not all(map(importlib.util.find_spec, packages)):
            self.skipTest('needs: pip install ".[frameworks]"')
        paths = {"PYTHONPATH": os.pathsep.join(map(str, (EXAMPLES.parent, EXAMPLES)))}
        command = [sys.executable, "-c", OFFLINE, EXAMPLES / script]
        return subprocess.check_output(command, env=os.environ | paths, text=True)

    def test_langgraph_resumes_a_run_from_its_own_checkpoint_and_repeats_nothing(self):
        self.assertRegex(
            self.output("langgraph_router.py", "langgraph"),
            r"\Ahttps://quick.example says 41\npaused.*\n.*careful.* is busy\n.*careful.* says 42\n"
            r"done {'sum': 42}\n\Z",
        )

    def test_an_autogen_team_passes_over_a_member_who_was_wrong(self):
        self.assertRegex(
            self.output("autogen_selector.py", "autogen_agentchat"),
            r"\Aquick says 41\ncareful says 42\nwriter says .*\ndone {'sum': '42', 'write'",
        )

    def test_opentelemetry_gets_a_span_for_each_attempt_and_all_that_was_spent(self):
        printed = self.output("opentelemetry_log.py", "opentelemetry", "opentelemetry.sdk")
        self.assertRegex(printed, r"span squares sloppy squares moved sums \w+ sums#\d \w+")
        self.assertRegex(printed, r"span total steady total completed")
        self.assertRegex(printed, r"span cubes flaky cubes (\w+) \1 sums")  # ending, and error.type
        self.assertRegex(printed, r"failed attempts took \d\.\d+ s")
        attempts = re.findall(r"sums#\d+", printed)
        self.assertEqual(len(attempts), len(set(attempts)))
        counted, spent = re.search(r"adds up to (\S+) of (\S+)", printed).groups()
        self.assertAlmostEqual(float(counted), float(spent), places=2)
        self.assertGreater(float(spent), 0.5)  # with its late bill
