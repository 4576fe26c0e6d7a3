"""The main job on six real servers, each with its default card. `.ci/peers` installs them."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from sprix_a2a import Dispatcher
from sprix_sage import Requirement, SAGERouter, Task

from .support import endings, text_of

INSTALLED = os.environ.get("SPRIX_TEST_PEERS")
AGENTS = Path(__file__).parent / "peers"
ANSWER = "Tides follow the moon."
# No peer may report on itself, or look for a cloud's metadata service.
OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
}
# Importing a framework on a busy machine, and then any one task.
START_S, TASK_S = 180, 30


@unittest.skipUnless(INSTALLED, "run .ci/peers FOLDER, and set SPRIX_TEST_PEERS=FOLDER")
class Peer:
    path = ""
    streams_text = True

    @classmethod
    def command(cls, home, port):
        return [home / "bin/python", "-B", AGENTS / f"on_{cls.name}.py", port]

    @classmethod
    def setUpClass(cls):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.printed, cls.url = Path(folder.name, "printed"), f"http://127.0.0.1:{port}{cls.path}"
        command = cls.command(Path(INSTALLED, cls.name).resolve(), str(port))
        with cls.printed.open("w") as file:
            options = {"cwd": folder.name, "env": os.environ | OFFLINE}
            process = subprocess.Popen(command, stdout=file, stderr=file, **options)
        cls.addClassCleanup(process.wait)
        cls.addClassCleanup(process.kill)
        gives_up_s = time.monotonic() + START_S
        while process.poll() is None and time.monotonic() < gives_up_s:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.1)
        raise AssertionError(f"{cls.name} did not start:\n{cls.printed.read_text()}")

    def setUp(self):
        self.judged, self.log, self.earlier = [], [], 0
        self.earlier = len(self.prompts())

    def prompts(self):
        """Those that have reached the agent's own code during this test."""
        return re.findall("^asked (.*)", self.printed.read_text(), re.M)[self.earlier :]

    def judge(self, start, output):
        self.judged.append(text_of(output))
        return text_of(output) == ANSWER

    def finish(self, prompt, meter=None, steps=None, **options):
        entry = {"url": self.url, "skills": ["explain"], "cost": 0.1, "meter": meter}
        self.dispatcher = Dispatcher.connect({"peer": entry})
        router, task = (
            SAGERouter(self.dispatcher.agents),
            Task("t", steps or [Requirement("explain")]),
        )
        options |= {"max_attempts": 1, "log": self.log.append}
        running = self.dispatcher.run(router, task, prompt, self.judge, **options)
        return asyncio.run(asyncio.wait_for(running, TASK_S))

    def test_a_good_answer_is_sent_once_judged_once_and_returned_whole(self):
        run = self.finish("tides")
        self.assertEqual((self.prompts(), self.judged), (["tides"], [ANSWER]))
        self.assertEqual(text_of(run.outputs["explain"]), ANSWER)

    def test_the_pieces_that_the_caller_sees_add_up_to_the_answer(self):
        pieces = []
        self.finish("tides", on_text=lambda start, text: pieces.append(text))
        self.assertEqual(("".join(pieces), len(pieces) > 1), (ANSWER, self.streams_text))

    def test_one_step_can_be_handed_the_output_of_another(self):
        second = Requirement("again", skill="explain", depends_on=["explain"])
        run = self.finish("tides", steps=[Requirement("explain"), second])
        self.assertEqual((run.status, self.judged), ("done", [ANSWER] * 2))

    def test_a_crash_ends_the_attempt(self):
        run = self.finish("crash")
        self.assertEqual((run.status, self.prompts()), ("blocked", ["crash"]))

    def test_a_hang_ends_at_the_stall_limit(self):
        run = self.finish("hang", stall_after_ms=1000)
        self.assertEqual((run.status, endings(self.log), self.judged), ("blocked", ["lost"], []))


class Asking(Peer):
    def answer_to(self, question):
        return "Baltic"

    def test_a_question_is_shown_once_and_answered_once(self):
        run = self.finish("ask")
        (question,) = [record["reason"] for record in self.log if record["kind"] == "waiting"]
        self.assertIn("Which sea?", question)
        self.dispatcher.answer(run, "explain", self.answer_to(question))
        asyncio.run(asyncio.wait_for(self.dispatcher.drive(run, self.judge), TASK_S))
        self.assertEqual((self.prompts(), self.judged), (["ask", "Baltic"], [ANSWER]))


class Metered(Peer):
    def test_a_meter_reads_its_token_count(self):
        def meter(result):
            tokens = self.tokens_in(result)
            return tokens and tokens / 1000

        self.assertEqual(self.finish("tides", meter).spent, (0.25, 0))


class JavaScript(Asking):
    @classmethod
    def command(cls, home, port):
        # Node looks for packages beside the script.
        return ["node", shutil.copy(AGENTS / "javascript.mjs", home), port, cls.protocol]


class JavaScript1(JavaScript, unittest.TestCase):
    name, protocol = "js-1.3", "1.0"


class JavaScript03(JavaScript, unittest.TestCase):
    name, protocol = "js-0.3", "0.3"


class Adk(Asking, Metered, unittest.TestCase):
    name, streams_text = "adk", False

    def tokens_in(self, result):
        metadata = result.get("statusUpdate", {}).get("metadata", {})
        return metadata.get("adk_usage_metadata", {}).get("totalTokenCount")


class Agno(Metered, unittest.TestCase):
    name, path = "agno", "/a2a/agents/tides"

    def tokens_in(self, result):
        last = result.get("history", [{}])[-1]
        return last.get("metadata", {}).get("metrics", {}).get("total_tokens")


class Fasta2a(Asking, unittest.TestCase):
    name, streams_text = "fasta2a", False


class Strands(Asking, unittest.TestCase):
    name, streams_text = "strands", False

    def answer_to(self, question):
        interrupt_id = re.search('"interruptId": "(.*?)"', question)[1]
        return {"interruptResponse": {"interruptId": interrupt_id, "response": "Baltic"}}
