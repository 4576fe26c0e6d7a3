"""The dispatcher and each transport, against servers of the official SDK on loopback."""

import asyncio
import json
import runpy
import tempfile
import time
import unittest
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from sprix_a2a import Dispatcher, profile_from_agent_card
from sprix_sage import Journal, Requirement, SAGERouter, Task, TaskRun
from sprix_sage.tests.tiers import IS_FULL, second_tier

from .loopback import served
from .support import EXAMPLES, HAS_SDK, endings, exchanges_in, needs_sdk, process_of, text_of, until

if HAS_SDK:
    import httpx
    import httpx2
    from a2a.client import ClientConfig, create_client

HERE = Path(__file__).parent
AGENTS = ("1.0-stream", "1.0-poll", "0.3-stream", "0.3-poll")
SERVERS = ExitStack()


def setUpModule():
    if HAS_SDK and IS_FULL:
        Live.address = SERVERS.enter_context(process_of(HERE / "live_server.py")).stdout.readline()
        Live.address = Live.address.strip()


def tearDownModule():
    SERVERS.close()


@second_tier
@needs_sdk
class Live(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)  # its tracebacks would double the time
        asyncio.get_running_loop().slow_callback_duration = 60
        # The server drops a connection that is idle for 5 s, and httpx reuses one for just as long.
        limits = httpx.Limits(keepalive_expiry=0.5)
        self.http = httpx.AsyncClient(trust_env=False, timeout=60, limits=limits)
        self.addAsyncCleanup(self.http.aclose)

    async def control(self, verb, text):
        return (await self.http.get(f"{self.address}/{verb}/{text}")).json()


class WithHttpx(Live):
    async def transport(self, urls):
        transport = runpy.run_path(str(EXAMPLES / "httpx_transport.py"))["transport"]
        return partial(transport, self.http, urls)

    async def dispatcher(self, profiles, prompt, **options):
        transport = await self.transport([profile.agent.agent_id for profile in profiles])
        return Dispatcher(profiles, transport, prompt, **options)

    async def prepare(self, text, *urls, **options):
        """A run of two steps, the first of which is given this text, and its log."""
        profiles, log = [], []
        for url, score in zip(urls, (0.99, 0.6)):
            card = (await self.http.get(f"{url}/.well-known/agent-card.json")).json()
            numbers = {"skill_scores": {"draft": score, "edit": score}, "cost": 0.01}
            profiles.append(profile_from_agent_card(card, agent_id=url, latency_ms=9e3, **numbers))
        prompts = {"draft": text, "edit": "edit it"}
        dispatcher = await self.dispatcher(profiles, lambda s: prompts[s.requirement], **options)
        task = Task("t", [Requirement("draft"), Requirement("edit", depends_on=["draft"])])
        run = TaskRun(SAGERouter([p.agent for p in profiles]), task, log=log.append)
        return dispatcher, run, log

    async def on_every_agent(self, word, scenario):
        async def on(agent):
            text = f"{word} {type(self).__name__} {agent} é\u2028."
            await scenario(text, *await self.prepare(text, f"{self.address}/{agent}"))

        await asyncio.wait_for(asyncio.gather(*map(on, AGENTS)), 60)

    def assert_drafted(self, run, log, text, failures=()):
        self.assertEqual((run.status, text_of(run.outputs["draft"])), ("done", text))
        self.assertEqual(endings(log), [*failures, "completed", "completed"])

    async def test_a_task_is_finished_by_artifacts_by_a_message_and_after_a_429(self):
        async def scenario(text, dispatcher, run, log):
            await dispatcher.drive(run)
            self.assert_drafted(run, log, text, ["busy"] * text.startswith("busy"))
            self.assertEqual(await self.control("begun", text), 1)

        await asyncio.gather(*(self.on_every_agent(w, scenario) for w in ("a", "message", "busy")))

    async def test_a_question_is_answered_though_the_answer_meets_a_429(self):
        async def scenario(text, dispatcher, run, log):
            for _ in range(2):
                await dispatcher.drive(run)
                self.assertIn('"need": "language"', run.waiting_reason)
            dispatcher.answer(run, "draft", f"busy {text}")
            await dispatcher.drive(run)
            self.assert_drafted(run, log, f"busy {text}")

        await self.on_every_agent("ask", scenario)

    async def test_a_drive_returns_while_access_is_awaited_and_the_next_sees_it_granted(self):
        async def scenario(text, dispatcher, run, log):
            await dispatcher.drive(run)
            self.assertIn("auth-required: Sign in.", run.waiting_reason)
            await self.control("open", text)
            while run.status == "waiting":
                await dispatcher.drive(run)
            self.assert_drafted(run, log, text)

        await self.on_every_agent("auth", scenario)

    async def test_a_clean_stop_leaves_the_task_running_and_a_cancel_ends_it(self):
        async def scenario(text, dispatcher, run, log):
            shown = []
            showing = dispatcher.drive(run, on_text=lambda start, piece: shown.append(piece))
            driving = asyncio.create_task(showing)
            await until(lambda: shown)
            driving.cancel()
            await asyncio.wait([driving])
            self.assertEqual(await self.control("canceled", text), 0)
            run.cancel("enough")
            await dispatcher.drive(run)
            self.assertEqual((run.status, await self.control("canceled", text)), ("canceled", 1))

        await self.on_every_agent("hold", scenario)

    async def test_an_agent_that_dies_in_mid_stream_loses_its_step_and_no_trust(self):
        with process_of(HERE / "live_server.py", "mortal") as mortal:
            urls = [f"{at}/1.0-stream" for at in (mortal.stdout.readline().strip(), self.address)]
            dispatcher, run, log = await self.prepare("die now", *urls, reconnect_ms=200)
            with suppress(asyncio.TimeoutError):  # the log will say where it got to
                await asyncio.wait_for(dispatcher.drive(run), 60)
        self.assertEqual(run.status, "done", log)
        self.assertEqual(text_of(run.outputs["draft"]), "die now")
        self.assertEqual(endings(log)[0], "lost")
        self.assertLessEqual(set(endings(log)), {"lost", "unreachable", "completed"})


class WithTheSdksClient(WithHttpx):
    async def transport(self, urls):
        config = ClientConfig(httpx_client=self.http_for_the_sdk())
        clients = {url: await create_client(url, config) for url in urls}
        return partial(runpy.run_path(str(EXAMPLES / "sdk_transport.py"))["transport"], clients)

    def http_for_the_sdk(self):
        return self.http

    async def test_a_refused_key_and_a_closed_port_are_told_apart(self):
        def card(got):
            interface = {"url": got.server.url, "protocolBinding": "JSONRPC"}
            interfaces = [interface | {"protocolVersion": "1.0"}]
            skills = [{"id": "draft"}, {"id": "edit"}]
            got.reply({"name": "A", "supportedInterfaces": interfaces, "skills": skills})

        with served(lambda got: got.reply({}, 401, Connection="close"), card) as server:
            dispatcher, run, log = await self.prepare("Go.", server.url)
            await dispatcher.drive(run)
        run.retry()
        driving = asyncio.create_task(dispatcher.drive(run))
        await until(lambda: len(endings(log)) > 1)
        driving.cancel()
        await asyncio.wait([driving])
        self.assertEqual(endings(log)[:2], ["refused", "unreachable"])


class WithTheSdksClientOnHttpx2(WithTheSdksClient):
    def http_for_the_sdk(self):
        http = httpx2.AsyncClient(trust_env=False, timeout=60)
        self.addAsyncCleanup(http.aclose)
        return http


class WithTheStandardLibrary(WithHttpx):
    async def dispatcher(self, profiles, prompt, **options):
        urls = [profile.agent.agent_id for profile in profiles]
        return Dispatcher.from_urls(urls, prompt=prompt, **options)


class Programs(Live):
    async def test_more_streams_than_httpx_usually_allows_all_reach_their_agent(self):
        example, url = (
            runpy.run_path(str(EXAMPLES / "httpx_transport.py")),
            f"{self.address}/1.0-stream",
        )
        card = (await self.http.get(f"{url}/.well-known/agent-card.json")).json()
        profile = profile_from_agent_card(card, agent_id="echo")
        router, task = SAGERouter([profile.agent]), Task("t", [Requirement("draft")])
        async with example["client"](trust_env=False) as http:
            dispatcher = Dispatcher([profile], partial(example["transport"], http, [url]))
            runs = asyncio.gather(*(dispatcher.run(router, task, "hold all") for _ in range(120)))
            give_up = time.monotonic() + 60
            while await self.control("begun", "hold all") < 120 and time.monotonic() < give_up:
                await asyncio.sleep(0.1)
            begun = await self.control("begun", "hold all")
            await self.control("open", "hold all")
            self.assertEqual((begun, {run.status for run in await runs}), (120, {"done"}))

    async def test_a_server_that_the_user_did_not_name_is_never_called(self):
        url, other = f"{self.address}/1.0-stream", "http://127.0.0.1:1"
        card = (await self.http.get(f"{url}/.well-known/agent-card.json")).json()
        profile = profile_from_agent_card(card, agent_id="echo")
        transport, log = await WithHttpx.transport(self, [other]), []
        run = TaskRun(
            SAGERouter([profile.agent]), Task("t", [Requirement("draft")]), log=log.append
        )
        driving = asyncio.create_task(Dispatcher([profile], transport, lambda _: "x y").drive(run))
        await until(lambda: endings(log))
        driving.cancel()
        await asyncio.wait([driving])
        self.assertEqual((endings(log)[0], await self.control("begun", "x y")), ("unreachable", 0))

    async def test_another_process_finishes_the_run_of_one_that_was_killed(self):
        async def scenario(agent, folder):
            path, text = f"{folder}/{agent}.db", f"hold {agent}"
            worker = HERE / "live_worker.py", path, f"{self.address}/{agent}"

            def is_following():
                exchanges = [e for saved in journal.unfinished_runs() for e in exchanges_in(saved)]
                return any(each["remote"]["task_id"] for each in exchanges)

            with Journal(path) as journal:
                with process_of(*worker) as first:
                    print("t", text, file=first.stdin, flush=True)
                    await until(is_following)
                await self.control("open", text)
                with process_of(*worker) as second:
                    printed, _ = await asyncio.to_thread(second.communicate, f"t {text}\n", 60)
                _, ending = json.loads(printed)
                self.assertEqual((ending["status"], text_of(ending["memo"])), ("done", text))
                begun = await self.control("begun", text)  # once for each step
                self.assertEqual((begun, journal.unfinished_runs()), (2, []))
                self.assertEqual(set(endings(journal.records())), {"completed"})

        with tempfile.TemporaryDirectory() as folder:
            await asyncio.gather(scenario("1.0-stream", folder), scenario("0.3-poll", folder))
