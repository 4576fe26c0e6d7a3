"""`Dispatcher.from_urls`, against servers on loopback."""

import asyncio
import io
import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import threading
import unittest
import warnings
from contextlib import ExitStack, redirect_stdout
from unittest import mock

from sprix_a2a import Dispatcher
from sprix_sage import InputError, SAGERouter, Task, TaskRun

from .loopback import served
from .scripted import DONE, DRAFT
from .support import (
    EXAMPLES,
    card_with,
    chunk,
    endings,
    profile_of,
    snapshot,
    status,
    text_of,
    until,
)

KEY = {"Authorization": "Bearer s3cret-token"}
STREAMS = {"streaming": True}


class Case(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)
        self.stack, self.log = ExitStack(), []
        self.addCleanup(self.stack.close)

    def serve(self, *arguments, **options):
        return self.stack.enter_context(served(*arguments, **options))

    async def finish(self, dispatcher, agents=None, **options):
        router, task = SAGERouter(agents or dispatcher.agents), Task("t", [DRAFT])
        self.log.clear()
        running = dispatcher.run(router, task, "Tides.", log=self.log.append, **options)
        return await asyncio.wait_for(running, 60)


class Cards(Case):
    async def test_a_card_is_found_where_any_version_serves_it_or_where_it_is_named(self):
        def only_at(path):
            def card(got):
                got.reply(card_with(url=got.server.url), 200 if got.path == path else 404)

            return self.serve(card=card).url

        urls = [
            only_at("/a/.well-known/agent-card.json") + "/a/",
            only_at("/.well-known/agent.json"),
            only_at("/cards/a.json") + "/cards/a.json",
        ]
        self.assertEqual([agent.agent_id for agent in Dispatcher.from_urls(urls).agents], urls)

    async def test_a_url_with_no_usable_card_is_skipped_and_all_of_them_are_an_error(self):
        sound, unlisted, hung = self.serve(), self.serve(), threading.Event()
        self.addCleanup(hung.set)
        with served() as gone:
            pass
        required = {"extensions": [{"uri": "urn:a", "required": True}]}
        bad = {
            "HTTP 401": self.serve(card=lambda got: got.reply(KEY, 401)),
            "within its origin": self.serve(
                card=lambda got: got.reply({}, 307, Location=unlisted.url)
            ),
            "not JSON": self.serve(card=lambda got: got.reply(b"<html>")),
            "lacks a name": self.serve(card=lambda got: got.reply(KEY)),
            "larger than 1 MiB": self.serve(description="x" * 2**20),
            "no JSON-RPC": self.serve(preferredTransport="GRPC"),
            "it lists none": self.serve(skills=[]),
            "missing_extensions:urn:a": self.serve(capabilities=required),
            "no card came": self.serve(card=lambda got: hung.wait()),
        }
        urls = [server.url for server in (*bad.values(), gone)]
        causes = [*bad, "no connection"]
        self.stack.enter_context(mock.patch("sprix_a2a.client.discovery._CARD_S", 1.0))
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", UserWarning)
            dispatcher = Dispatcher.from_urls([*urls, sound.url], headers=dict.fromkeys(urls, KEY))
        self.assertEqual([agent.agent_id for agent in dispatcher.agents], [sound.url])
        said = [str(each.message) for each in warned if each.category is UserWarning]
        for url, cause, text in zip(urls, causes, said, strict=True):
            self.assertRegex(text, f"^{url}: .*{cause}")
            self.assertNotIn("s3cret", text)
        self.assertEqual(unlisted.gets + unlisted.posts, [])
        with self.assertRaisesRegex(
            InputError, "no URL gives a usable card.*401.*within its origin"
        ):
            Dispatcher.from_urls(urls[:2])

    async def test_a_mistake_is_named_before_any_call_and_shows_no_secret(self):
        server = self.serve()
        url = server.url
        for urls, headers, cause in [
            (url, None, "a list"),
            ([], None, "at least one"),
            ([url, url], None, "more than once"),
            ([url, "ftp://s3cret"], None, r"urls\[1\] must be an http"),
            ([f"{url}:s3cret"], None, "must be an http"),
            ([f"{url}/?key=s3cret"], None, "no password, query"),
            ([url.replace("//", "//me:s3cret@")], None, "no password, query"),
            ([url], KEY, "each key of headers"),
            ([url], [KEY], "must map each URL"),
            ([url], {f"{url}/typo": KEY}, "none of urls"),
            ([url], {url: "Bearer s3cret"}, "must map names"),
            ([url], {url: {"Key: s3cret": ""}}, "a name that HTTP"),
            ([url], {url: {"Key": "s3cret\n"}}, "'Key' .* no line break"),
            ([url], {url: {"Key": b"s3cret"}}, "'Key' .* a string"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(InputError, cause) as caught:
                Dispatcher.from_urls(urls, headers=headers)
            self.assertNotIn("s3cret", str(caught.exception))
        self.assertEqual(server.gets, [])


class Calls(Case):
    async def test_each_agent_gets_its_own_headers_and_no_others(self):
        shared, bare = (self.serve(lambda got: got.reply({}, 401)) for _ in range(2))
        urls = [f"{shared.url}/a", f"{shared.url}/b", bare.url]
        headers = {urls[0]: {"Key": "a"}, shared.url: {"Key": "origin"}}
        run = await self.finish(Dispatcher.from_urls(urls, headers=headers))
        self.assertEqual(run.status, "blocked")
        for asked in (shared.gets, shared.posts):
            self.assertCountEqual([got.headers["Key"] for got in asked], ["a", "origin"])
        self.assertEqual([got.headers["Key"] for got in bare.gets + bare.posts], [None, None])

    async def test_each_fault_has_its_cause_and_no_key_is_stored(self):
        unlisted = self.serve()
        self.stack.enter_context(mock.patch("sprix_a2a.client.web._LARGEST_REPLY", 2**20))
        quoting = {"error": {"code": -32602, "message": "no such key: s3cret-token"}}
        for answer, cause, reason in [
            (lambda got: got.reply(quoting, 403), "refused", "HTTP 403"),
            (lambda got: got.reply(quoting), "refused", "withheld"),
            (lambda got: got.reply({}, 307, Location=unlisted.url), "unreachable", "HTTP 307"),
            (lambda got: got.connection.shutdown(2), "lost", "the connection broke"),
            (lambda got: got.wfile.write(b"s3cret-token\r\n"), "lost", "the connection broke"),
            (lambda got: got.reply(b" " * 2**21), "lost", "larger than 1 MiB"),
        ]:
            answers = [answer, lambda got: got.reply(DONE)]
            url = self.serve(lambda got, answers=answers: answers.pop(0)(got)).url
            await self.finish(Dispatcher.from_urls([url], headers={url: KEY}), max_attempts=1)
            failure = next(record for record in self.log if record.get("ending"))
            self.assertEqual(failure["ending"], cause)
            self.assertIn(reason, failure["reason"])
            self.assertNotIn("s3cret", json.dumps(self.log))
        self.assertEqual(unlisted.gets + unlisted.posts, [])

    async def test_a_key_that_a_task_quotes_in_its_reason_is_not_stored_and_work_is_untouched(self):
        said = {"role": "agent", "parts": [{"text": "no such key: s3cret-token"}]}
        for state in ("FAILED", "REJECTED", "AUTH_REQUIRED", "INPUT_REQUIRED"):
            for reply in (
                {"result": {"task": snapshot(state, said="no such key: s3cret-token")}},
                {"result": status(state, "no such key: s3cret-token")},
                {"result": snapshot(state) | {"kind": "task", "history": [said]}},
            ):
                url = self.serve(lambda got, reply=reply: got.reply(reply)).url
                dispatcher = Dispatcher.from_urls([url], headers={url: KEY})
                run = await self.finish(dispatcher, max_attempts=1)
                stored = json.dumps([self.log, dispatcher.saved(run)])
                self.assertIn("no such key: [withheld]", stored)
                self.assertNotIn("s3cret", stored)
        url = self.serve(lambda got: got.reply(snapshot("COMPLETED", said="acme-corp wins"))).url
        run = await self.finish(Dispatcher.from_urls([url], headers={url: {"Tenant": "acme-corp"}}))
        self.assertEqual(text_of(run.outputs["draft"]), "acme-corp wins")

    async def test_a_credential_is_withheld_from_the_work_too_however_its_header_wraps_it(self):
        said = "Negotiate an access_token with s3cret-token"
        url = self.serve(lambda got: got.reply(snapshot("COMPLETED", said=said))).url
        for name, value in (
            ("Authorization", "Negotiate s3cret-token"),
            ("Authorization", 'Token token="s3cret-token"'),
            ("Cookie", "access_token=s3cret-token; theme=dark"),
            ("Cookie", "id=s3cret-token; verb=Negotiate"),
            ("X-Api-Key", "s3cret-token"),
        ):
            run = await self.finish(Dispatcher.from_urls([url], headers={url: {name: value}}))
            kept = text_of(run.outputs["draft"])
            self.assertEqual(kept, "Negotiate an access_token with [withheld]")

    async def test_120_streams_are_all_under_way_at_once(self):
        all_have_come = threading.Barrier(120, timeout=50)

        def events():
            yield chunk("4")
            all_have_come.wait()
            yield from (chunk("2"), status("COMPLETED"))

        server = self.serve(lambda got: got.stream(events()), capabilities=STREAMS)
        dispatcher = Dispatcher.from_urls([server.url])
        runs = await asyncio.gather(*(self.finish(dispatcher) for _ in range(120)))
        self.assertEqual({text_of(run.outputs["draft"]) for run in runs}, {"42"})
        self.assertEqual(
            [got.headers["Accept"] for got in server.posts], ["text/event-stream"] * 120
        )

    async def test_a_call_that_is_given_up_leaves_no_thread_and_no_connection(self):
        hung_up = threading.Event()

        def answer(got):
            if "message" not in got.call["params"]:
                return got.reply(
                    snapshot("CANCELED" if "Cancel" in got.call["method"] else "WORKING")
                )

            def events():
                yield status("WORKING")
                got.rfile.read()
                hung_up.set()

            got.stream(events())

        dispatcher = Dispatcher.from_urls([self.serve(answer, capabilities=STREAMS).url])
        await self.finish(dispatcher, stall_after_ms=500, max_attempts=1)
        self.assertEqual(endings(self.log), ["lost"])
        await until(hung_up.is_set)
        await until(lambda: not any("sprix-a2a" in each.name for each in threading.enumerate()))

    async def test_an_added_agent_is_called_only_at_a_server_that_the_user_has_named(self):
        listed, named, unlisted = (self.serve() for _ in range(3))
        dispatcher = Dispatcher.from_urls([listed.url], headers={listed.url: KEY})
        for agent_id, server, outcome in [
            ("new", listed, "done"),
            (named.url, named, "done"),
            ("new", unlisted, "blocked"),
            (listed.url, unlisted, "done"),
        ]:
            profile = profile_of(card_with(url=server.url), agent_id=agent_id)
            dispatcher.add(profile)
            self.assertIn(profile.agent, dispatcher.agents)
            self.assertEqual((await self.finish(dispatcher, [profile.agent])).status, outcome)
        self.assertEqual((named.posts[0].headers["Authorization"], unlisted.posts), (None, []))

    async def test_the_manuals_examples_with_live_agents_run(self):
        def answer(text):
            return lambda got: got.reply(snapshot("COMPLETED", text))

        servers = {"writer": self.serve(answer("Water.")), "rival": self.serve(answer("The moon."))}
        for page in ("README.md", "docs/a2a.md"):
            text = (EXAMPLES.parent / page).read_text("utf-8")
            (code,) = re.findall(r"^```py\n(.*?)^```", text, re.M | re.S)
            code = re.sub(r"https://(\w+)\.example", lambda name: servers[name[1]].url, code)
            self.assertNotIn("https://", code)
            with redirect_stdout(io.StringIO()) as printed:
                await asyncio.to_thread(exec, code, {})
            self.assertRegex(printed.getvalue(), "^done .*The moon")

    async def test_drive_asks_for_a_prompt(self):
        url = self.serve().url
        dispatcher = Dispatcher.from_urls([url])
        run = TaskRun(SAGERouter(dispatcher.agents), Task("t", [DRAFT]))
        with self.assertRaisesRegex(InputError, "given a prompt"):
            await dispatcher.drive(run)
        await Dispatcher.from_urls([url], prompt=lambda start: "Go.").drive(run)
        self.assertEqual(run.status, "done")


@unittest.skipUnless(shutil.which("openssl"), "needs openssl, to make a certificate")
class Tls(Case):
    def server_named(self, name):
        folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        key, certificate = f"{folder}/key.pem", f"{folder}/certificate.pem"
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key]
        command += ["-out", certificate, "-subj", "/CN=a", "-addext", f"subjectAltName={name}"]
        subprocess.run(command, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        return self.serve(tls=tls).url, mock.patch.dict(os.environ, SSL_CERT_FILE=certificate)

    async def test_a_certificate_must_be_trusted_and_must_name_the_server(self):
        url, trusted = self.server_named("IP:127.0.0.1")
        with self.assertRaisesRegex(InputError, "certificate was refused: self.signed"):
            Dispatcher.from_urls([url])
        with trusted:
            self.assertEqual((await self.finish(Dispatcher.from_urls([url]))).status, "done")
        url, trusted = self.server_named("DNS:other.example")
        with trusted, self.assertRaisesRegex(InputError, "certificate was refused: .*mismatch"):
            Dispatcher.from_urls([url])

    async def test_a_proxy_is_asked_for_a_tunnel_and_sees_no_key(self):
        (url, trusted), proxy = self.server_named("IP:127.0.0.1"), self.serve()
        with trusted:
            entry = {"url": url, "proxy": proxy.url, "headers": KEY}
            self.assertEqual((await self.finish(Dispatcher.connect({"a": entry}))).status, "done")
        self.assertEqual([got.headers["Authorization"] for got in proxy.tunnels], [None, None])
