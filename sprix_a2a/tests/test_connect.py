"""`Dispatcher.connect`: its table of agents, the listed address, and what HTTP allows."""

import asyncio
import gzip
import json
import subprocess
import sys
import threading
from itertools import count

from sprix_a2a import METADATA_KEY, AgentBusy, Dispatcher, File
from sprix_sage import InputError, SAGERouter, Task

from .scripted import DONE, DRAFT
from .support import EXAMPLES, card_with, chunk, endings, snapshot, status, text_of
from .test_web import STREAMS, Case

KEY = "made-up-4f9a8b7c6d5e4f3a2b1c"
BEARER = {"Authorization": f"Bearer {KEY}"}


class Connected(Case):
    async def ask(self, entry, prompt="Tides.", **options):
        entry = {"url": entry} if isinstance(entry, str) else entry
        self.dispatcher = Dispatcher.connect({"a": entry})
        return await self.again(prompt, **options)

    async def again(self, prompt="Tides.", **options):
        router, task = SAGERouter(self.dispatcher.agents), Task("t", [DRAFT])
        running = self.dispatcher.run(router, task, prompt, log=self.log.append, **options)
        return await asyncio.wait_for(running, 60)

    async def assert_answers(self, entry, text="42", **options):
        self.assertEqual(text_of((await self.ask(entry, **options)).outputs["draft"]), text)


class Entries(Connected):
    async def test_an_entry_gives_its_agent_a_name_skills_and_numbers(self):
        entry = {"url": self.serve(skills=None).url, "skills": ["a", "b"], "cost": 0.2}
        entry |= {"skill_scores": {"a": 0.9}, "max_concurrent": 2, "permissions": ["pii"]}
        (agent,) = Dispatcher.connect({"mini": entry}).agents
        self.assertEqual(
            (agent.agent_id, agent.skills, agent.cost, agent.max_concurrent, agent.permissions),
            ("mini", {"a": 0.9, "b": 0.7}, 0.2, 2, {"pii"}),
        )

    async def test_a_renamed_skill_is_asked_for_by_the_cards_id(self):
        server = self.serve(skills=[{"id": "compose"}])
        await self.ask({"url": server.url, "skills": {"write": "compose"}})
        message = server.posts[0].call["params"]["message"]
        self.assertEqual(message["metadata"][METADATA_KEY]["skill"], "compose")

    async def test_a_renamed_skill_keeps_its_demands(self):
        url = self.serve(skills=[{"id": "compose", "security": [{"oauth": ["admin"]}]}]).url
        entry = {"url": url, "skills": {"write": "compose"}, "credentials": {}}
        with self.assertRaisesRegex(InputError, "missing_credentials:oauth"):
            Dispatcher.connect({"a": entry})

    async def test_a_bad_entry_is_named_with_its_key_and_no_secret(self):
        url = self.serve().url
        for entry, cause in [
            (f"{url}/{KEY}", "must be a mapping"),
            ({}, "either url or function"),
            ({"url": url, "function": str}, "either url or function"),
            ({"url": url, "price": KEY}, "'price' is unknown"),
            ({"url": url, KEY: 1}, "one key is unknown"),
            ({"url": f"{url}?key={KEY}"}, "url must have no password"),
            ({"url": url, "cost": KEY}, "cost must be a number"),
            ({"url": url, "credentials": {"bearer": KEY}}, "credentials must be"),
            ({"url": url, "headers": KEY}, "headers must map"),
            ({"url": url, "headers": {"Key": f"{KEY}\n"}}, "'Key' in headers"),
            ({"url": url, "proxy": f"socks5://me:{KEY}@127.0.0.1"}, "proxy must be"),
            ({"url": url, "meter": KEY}, "meter must be"),
            ({"url": url, "skills": "write"}, "skills must be a list"),
            ({"url": url, "skills": {"write": "typo"}}, r"skills names .*\['typo'\]"),
            ({"url": url, "skills": ["a"], "skill_scores": {"b": 1}}, "skill_scores names"),
            ({"function": KEY, "skills": ["write"]}, "function must take"),
            ({"function": str}, "skills must be given"),
            ({"function": str, "skills": ["write"], "headers": BEARER}, "'headers' is unknown"),
        ]:
            with self.subTest(cause):
                with self.assertRaisesRegex(InputError, f"^the entry 'big': .*{cause}") as caught:
                    Dispatcher.connect({"big": entry})
                self.assertNotIn(KEY[:10], str(caught.exception))

    async def test_a_file_goes_beside_text(self):
        server = self.serve(defaultInputModes=["text"])
        await self.ask(server.url, ["Describe it.", File(b"\x89PNG", "image/png", "a.png")])
        file = {"raw": "iVBORw==", "mediaType": "image/png", "filename": "a.png"}
        sent = server.posts[0].call["params"]["message"]["parts"]
        self.assertEqual(sent, [{"text": "Describe it."}, file])

    def test_a_path_is_no_file(self):
        with self.assertRaisesRegex(InputError, "bytes or a URL"):
            File("scans/a.png", "image/png")

    def test_the_thin_layer_loads_no_client(self):
        code = "import sys, sprix_a2a.cards.profile, sprix_a2a.plans; print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", code], cwd=EXAMPLES.parent)
        self.assertNotIn(b"sprix_a2a.client", loaded)


class Functions(Connected):
    async def output_of(self, function, **entry):
        run = await self.ask({"function": function, "skills": ["write"], **entry}, max_attempts=1)
        return run.outputs.get("draft")

    async def test_what_it_returns_is_an_output_like_any_agents(self):
        async def shout(start, prompt):
            return prompt.upper()

        formed = {"artifacts": [{"artifactId": "a", "parts": [{"text": "42"}]}]}
        for function, parts in [
            (shout, [{"text": "TIDES."}]),
            (lambda start, prompt: {"by": start.agent_id}, [{"data": {"by": "a"}}]),
            (lambda start, prompt: formed, [{"text": "42"}]),
        ]:
            self.assertEqual((await self.output_of(function))["artifacts"][0]["parts"], parts)

    async def test_one_that_blocks_holds_up_nothing_else(self):
        asyncio.get_running_loop().call_later(0.05, (released := threading.Event()).set)
        output = await self.output_of(lambda start, prompt: str(released.wait(20)))
        self.assertEqual(text_of(output), "True")

    async def test_its_error_fails_the_attempt_and_its_text_is_not_stored(self):
        self.assertIsNone(await self.output_of(lambda start, prompt: int(KEY)))
        self.assertEqual((endings(self.log), KEY in json.dumps(self.log)), (["lost"], False))

    async def test_it_may_say_that_it_is_busy(self):
        def busy_once(start, prompt):
            if start.attempt_id == "t#1":
                raise AgentBusy(1)

        await self.output_of(busy_once)
        self.assertEqual(endings(self.log), ["busy", "completed"])


class Meters(Connected):
    def metered(self, meter):
        counted = status("WORKING")
        counted["statusUpdate"]["metadata"] = {"tokens": 250, "key": KEY}
        events = [counted, chunk("42"), status("COMPLETED")]
        url = self.serve(lambda got: got.stream(events), capabilities=STREAMS).url
        return {"url": url, "cost": 1, "meter": meter, "headers": BEARER}

    async def test_its_last_reading_is_the_actual_cost(self):
        def meter(result):
            tokens = result.get("statusUpdate", {}).get("metadata", {}).get("tokens")
            return tokens and tokens / 1000

        self.assertEqual((await self.ask(self.metered(meter))).spent, (0.25, 0))

    async def test_it_sees_no_key(self):
        results = []
        await self.ask(self.metered(results.append))
        self.assertEqual(results[0]["statusUpdate"]["metadata"]["key"], "[withheld]")

    async def test_it_cannot_piece_a_key_together(self):
        results, events = [], [*map(chunk, KEY), status("COMPLETED")]
        url = self.serve(lambda got: got.stream(events), capabilities=STREAMS).url
        await self.ask({"url": url, "meter": results.append, "headers": BEARER})
        artifacts = [result["artifactUpdate"]["artifact"] for result in results[:-1]]
        self.assertRegex(text_of({"artifacts": artifacts}), r"^made-up(\[withheld\])+$")

    async def test_its_mistake_is_raised_and_no_agent_is_blamed(self):
        with self.assertRaisesRegex(InputError, "the meter's cost"):
            await self.ask(self.metered(lambda result: "cheap"))
        self.assertLessEqual(set(endings(self.log)), {"completed"})


class Secrets(Connected):
    async def test_a_function_gives_each_request_its_headers(self):
        server, tokens = self.serve(), count()

        async def fresh():
            return {"Authorization": f"Bearer {next(tokens)}"}

        await self.ask({"url": server.url, "headers": fresh})
        await self.again()
        sent = [got.headers["Authorization"] for got in server.gets + server.posts]
        self.assertEqual(sent, ["Bearer 0", "Bearer 1", "Bearer 2"])

    async def test_a_token_is_withheld_after_it_has_been_renewed(self):
        def answer(got):
            first = got.server.posts[0].headers["Authorization"]
            got.reply(
                snapshot("WORKING") if got is got.server.posts[0] else snapshot("COMPLETED", first)
            )

        tokens = count()
        entry = {"headers": lambda: {"Authorization": f"Bearer {next(tokens)}{KEY}"}}
        await self.assert_answers(entry | {"url": self.serve(answer).url}, "Bearer [withheld]")

    async def test_a_function_that_fails_is_the_callers_fault(self):
        headers = [{}]
        await self.ask({"url": self.serve().url, "headers": headers.pop}, max_attempts=1)
        self.assertEqual(endings(self.log), ["caller"])

    async def test_the_next_vendor_gets_no_key_even_from_work_that_was_cut_short(self):
        events = [*map(chunk, f"{KEY} and {KEY[:-1]}"), status("FAILED", "Oops.")]
        first, second = (
            self.serve(lambda got: got.stream(events), capabilities=STREAMS),
            self.serve(),
        )
        self.dispatcher = Dispatcher.connect(
            {
                "first": {"url": first.url, "headers": BEARER, "skill_scores": {"write": 0.99}},
                "second": {"url": second.url, "skill_scores": {"write": 0.5}},
            }
        )
        await self.again()
        partial = second.posts[0].call["params"]["message"]["parts"][1]
        self.assertEqual(partial["text"], "[withheld] and [withheld]")

    async def test_a_question_that_waits_is_saved_with_no_key(self):
        events = [*map(chunk, KEY), status("WORKING", KEY[:9]), status("INPUT_REQUIRED", KEY[9:])]
        url = self.serve(lambda got: got.stream(events), capabilities=STREAMS).url
        run = await self.ask({"url": url, "headers": BEARER})
        self.assertEqual(run.status, "waiting")
        self.assertNotIn(KEY[10:18], json.dumps([self.log, self.dispatcher.saved(run)]))

    async def test_what_the_prompt_says_is_no_secret(self):
        url = self.serve(lambda got: got.reply(snapshot("COMPLETED", "For acme-2027"))).url
        entry = {"url": url, "headers": {"Cookie": "tenant=acme-2027"}}
        await self.assert_answers(entry, "For acme-2027", prompt="Report on acme-2027.")
        await self.assert_answers(entry, "For [withheld]", prompt="Report.")


class Addresses(Connected):
    async def test_only_the_path_is_taken_from_the_card(self):
        other = self.serve()
        for named in (f"{other.url}/rpc", "/rpc", f"{other.url.removeprefix('http://')}/rpc"):
            server = self.serve(url=named)
            await self.assert_answers(server.url)
            self.assertEqual((server.posts[0].path, other.posts), ("/rpc", []))

    def card_only_at(self, path):
        def card(got):
            got.reply(card_with(url="/rpc"), 200 if got.path == path else 404)

        return self.serve(card=card).url

    async def test_a_card_may_be_at_the_listed_path_itself(self):
        await self.assert_answers(self.card_only_at("/card/v1") + "/card/v1")

    async def test_the_card_at_the_root_serves_only_the_path_that_it_names(self):
        url = self.card_only_at("/.well-known/agent-card.json")
        await self.assert_answers(f"{url}/rpc")
        with self.assertRaisesRegex(InputError, "root is for the path '/rpc'"):
            await self.ask(f"{url}/other")

    async def test_a_redirect_within_the_origin_is_followed_but_not_for_ever(self):
        def moved(got):
            got.reply(DONE) if got.path == "/new" else got.reply({}, 308, Location="/new")

        await self.assert_answers(self.serve(moved).url)
        with self.assertRaisesRegex(InputError, "HTTP 307"):
            await self.ask(self.serve(card=lambda got: got.reply({}, 307, Location="/a")).url)

    async def test_each_request_names_its_caller_and_a_version(self):
        await self.ask((server := self.serve()).url)
        sent = [
            (g.headers["User-Agent"], g.headers["A2A-Version"]) for g in server.gets + server.posts
        ]
        self.assertEqual(sent, [("sprix-sage-router", "1.0")] * 2)

    async def test_a_proxy_gets_every_request_and_its_own_password(self):
        agent, proxy = self.serve(), self.serve()
        await self.assert_answers({"url": agent.url, "proxy": proxy.url.replace("//", "//me:pw@")})
        self.assertEqual(
            [
                (got.path.startswith(agent.url), got.headers["Proxy-Authorization"])
                for got in proxy.gets + proxy.posts
            ],
            [(True, "Basic bWU6cHc=")] * 2,
        )
        self.assertEqual(agent.gets + agent.posts, [])


class Http(Connected):
    async def test_interim_replies_are_skipped(self):
        def answer(got):
            got.wfile.write(
                b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </>\r\n\r\n"
            )
            got.reply(DONE)

        await self.assert_answers(self.serve(answer).url)

    def packed(self, body):
        return self.serve(lambda got: got.reply(body, **{"Content-Encoding": "gzip"})).url

    async def test_gzip_is_unpacked(self):
        text = "tide " * 50_000
        body = json.dumps(snapshot("COMPLETED", text)).encode()
        await self.assert_answers(
            self.packed(gzip.compress(body[:9]) + gzip.compress(body[9:])), text
        )

    async def test_the_limit_on_size_holds_for_what_gzip_unpacks_to(self):
        await self.ask(self.packed(gzip.compress(b" " * 2**26, 1)), max_attempts=1)
        self.assertIn("larger than 32 MiB", json.dumps(self.log))

    async def test_a_stream_of_only_pings_may_have_started_a_task_and_is_not_sent_again(self):
        def answer(got):
            got.reply(b": ping\n\n", **{"Content-Type": "text/event-stream"})

        await self.ask((server := self.serve(answer, capabilities=STREAMS)).url, max_attempts=1)
        self.assertEqual((endings(self.log), len(server.posts)), (["lost"], 1))
