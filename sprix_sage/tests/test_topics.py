"""A request's text gives a topic, specialties are claims by tag, and kinds share one hierarchy."""

import json
import pickle
import random
import tempfile
import unittest
from dataclasses import replace

from sprix_sage import (
    Agent,
    InputError,
    Journal,
    JournaledRouter,
    Observation,
    Requirement,
    RouterWeights,
    SAGERouter,
    Task,
)
from sprix_sage.reports.report import report

from .cases import through_json
from .test_command_line import command
from .tiers import second_tier

WORDS = {
    "tax": ["vat", "invoice", "treaty", "levy", "refund", "duty", "customs", "excise"],
    "login": ["password", "unlock", "account", "code", "token", "browser", "reset", "email"],
    "fish": ["pike", "trout", "bait", "river", "hook", "reel", "lure", "perch"],
    "税": [*"税金発票還付関額"],
    "鍵": [*"鍵認証暗号解除錠"],
}
AGENTS = [Agent("general", ["x"], 0.1), Agent("expert", ["x"], 1.0)]


def text_on(topic, dice):
    return ("" if len(topic) == 1 else " ").join(dice.sample(WORDS[topic], 5))


def history(topics, hard, count, dice):
    """Only `expert` can do the `hard` topic."""
    for _ in range(count):
        text = text_on(topic := dice.choice(topics), dice)
        yield Observation("general", "x", topic != hard, text=text)
        yield Observation("expert", "x", 1, text=text)


def router_of(agents=AGENTS):
    return SAGERouter(agents, weights=RouterWeights.in_money())


def decide(router, **kind):
    return router.route(Task("t", [Requirement("x", **kind)], value=5))


def experts(router, topic):
    dice = random.Random(9)
    return sum(decide(router, text=text_on(topic, dice)).agents == ("expert",) for _ in range(20))


class Texts(unittest.TestCase):
    def test_a_step_keeps_no_word(self):
        step = Requirement("x", text="Refund the zebrafish")
        self.assertNotIn(
            "zebrafish", repr(step) + json.dumps(step.to_dict()) + str(pickle.dumps(step))
        )

    def test_its_hashed_words_survive_json_and_replace(self):
        step = Requirement("x", text="Refund the zebrafish")
        self.assertEqual(Requirement.from_dict(through_json(step.to_dict())), step)
        self.assertEqual(replace(step, weight=2).words, step.words)

    def test_a_text_of_any_length_or_script_is_kept_in_a_few_hundred_characters(self):
        dice = random.Random(0)
        noise = "".join(chr(dice.randrange(0x11000)) for _ in range(10_000))
        for text in (noise * 500, "a" * 5_000_000, "สวัสดีครับ" * 999, "\ud800 x"):
            self.assertTrue(0 < len(Requirement("x", text=text).words) <= 256)

    def test_a_text_with_no_words_is_no_text(self):
        self.assertEqual(Requirement("x", text=" 123 \n"), Requirement("x"))

    def test_a_word_is_the_same_beside_any_sign_or_space(self):
        for text, same in (("“Refund”\xa0NOW", "“ refund ” \xa0 now"), ("a1b,c", "c , b a")):
            self.assertEqual(Requirement("x", text=text), Requirement("x", text=same))

    def test_a_word_with_combining_marks_is_one_word(self):
        hindi, english = (Requirement("x", text=word).words for word in ("चालान", "invoice"))
        self.assertEqual(len(hindi), len(english))

    def test_plain_data_may_have_a_text(self):
        step = Requirement.from_dict({"name": "x", "text": "Refund it"})
        self.assertEqual(step, Requirement("x", text="Refund it"))

    def test_a_task_refuses_what_is_no_text(self):
        for text in (None, b"a"):
            self.assertRaisesRegex(
                InputError, "string", Task("t", [Requirement("x")]).with_text, text
            )

    def test_what_is_no_text_is_refused_and_not_shown(self):
        for given in ({"text": b"secret"}, {"words": "a secret"}):
            with self.assertRaises(InputError) as caught:
                Requirement("x", **given)
            self.assertNotIn("secret", str(caught.exception))


class Topics(unittest.TestCase):
    def test_the_text_finds_the_specialist_with_or_without_spaces(self):
        for hard, easy in (("tax", "login"), ("税", "鍵")):
            router = router_of()
            router.observe(history([hard, easy], hard, 200, random.Random(0)))
            self.assertEqual((experts(router, hard), experts(router, easy)), (20, 0))

    @second_tier
    def test_from_a_cold_start_an_agent_that_failed_one_topic_still_gets_the_other(self):
        router, dice = router_of(), random.Random(1)
        for _ in range(500):
            decision = decide(router, text=text_on(topic := dice.choice(["tax", "login"]), dice))
            is_hard = (topic, decision.agents) == ("tax", ("general",))
            router.record_outcome(decision, dice.random() < (0.1 if is_hard else 0.95))
        self.assertGreater(experts(router, "tax") - experts(router, "login"), 14)

    @second_tier
    def test_a_history_with_no_texts_does_not_hide_what_an_agent_is_good_at(self):
        found = 0
        for dice in map(random.Random, range(5)):
            router = router_of()
            router.observe(Observation("general", "x", n % 2) for n in range(100))
            router.observe(Observation("expert", "x", n % 20 > 0) for n in range(100))
            for topic in dice.choices(["tax", "login"], k=500):
                decision = decide(router, text=text_on(topic, dice))
                is_hard = (topic, decision.agents) == ("tax", ("general",))
                router.record_outcome(decision, dice.random() < (0.1 if is_hard else 0.95))
            found += experts(router, "tax") - experts(router, "login")
        self.assertGreater(found, 50)  # of 100

    def test_the_text_does_not_steer_the_first_trials(self):
        agents = [Agent(f"a{n}", ["x"], 0.1) for n in range(12)]
        router, dice = router_of(agents), random.Random(0)
        router.observe(Observation(agent.agent_id, "x", 0) for agent in agents[1:])
        for topic in ["tax", "login"] * 40:
            router.observe(Observation("a0", "x", topic == "login", text=text_on(topic, dice)))
        trusts = {decide(router, text=text_on(topic, dice)).utility for topic in ("tax", "login")}
        self.assertEqual(trusts, {decide(router).utility})

    @second_tier
    def test_topics_do_not_keep_sending_work_to_agents_that_fail_at_all_of_them(self):
        agents = [Agent("good", ["x"], 0.1), *(Agent(name, ["x"], 0.05) for name in "abc")]
        wasted = 0
        for dice in map(random.Random, range(3)):
            router = router_of(agents)
            for number in range(500):
                decision = decide(router, text=text_on(dice.choice([*WORDS][:3]), dice))
                is_good = decision.agents == ("good",)
                router.record_outcome(decision, dice.random() < (0.6 if is_good else 0.15))
                wasted += number >= 250 and not is_good
        self.assertLess(wasted, 25)  # of the last 750

    def test_a_template_around_the_request_does_not_hide_its_topic(self):
        for length in (10, 40, 70):
            router, dice = router_of(), random.Random(length)
            filler = ["".join(dice.choices("abcdefgh", k=7)) for _ in range(2 * length)]
            template = " ".join([*filler[:length], "{}", *filler[length:]])
            for topic in dice.choices(["tax", "login"], k=300):
                text = template.format(text_on(topic, dice))
                router.observe(Observation("general", "x", topic != "tax", text=text))
                router.observe(Observation("expert", "x", 1, text=text))
            tax, login = (
                [decide(router, text=template.format(text_on(t, dice))).agents for _ in range(20)]
                for t in ("tax", "login")
            )
            self.assertGreater(tax.count(("expert",)) - login.count(("expert",)), 14, length)

    def test_two_requests_that_began_in_one_topic_are_told_apart(self):
        texts = [" ".join(words[:5]) for words in WORDS.values()]
        for dice in map(random.Random, range(20)):
            router = router_of()
            router.observe(
                Observation("general", "x", 1, text=t) for t in dice.choices(texts, k=200)
            )
            topics = {decide(router, text=text).steps["x"].topic for text in texts}
            self.assertEqual(len(topics), len(texts))

    def test_a_new_kind_of_request_gets_a_topic_of_its_own(self):
        router, dice = router_of(), random.Random(0)
        router.observe(history(["tax", "login"], None, 500, dice))
        for observation in history(["tax", "login", "fish"], "fish", 300, dice):
            router.observe(observation)
        self.assertEqual([experts(router, topic) for topic in ("fish", "tax", "login")], [20, 0, 0])

    def test_a_restored_router_goes_on_to_learn_the_very_same(self):
        router, restored, dice = router_of(), router_of(), random.Random(0)
        router.observe(history(["tax", "login"], "tax", 50, dice))
        restored.restore_state(through_json(router.export_state()))
        for observation in history(["tax", "fish"], "tax", 100, dice):
            router.observe(observation)
            restored.observe(observation)
        self.assertEqual(restored.export_state(), router.export_state())

    def test_every_worker_finds_the_same_topics_and_the_report_shows_them(self):
        with tempfile.TemporaryDirectory() as folder, Journal(f"{folder}/j.db") as journal:
            workers = [JournaledRouter(AGENTS, journal) for _ in range(2)]
            for turn, seen in enumerate(history(["tax", "login"], "tax", 60, random.Random(0))):
                workers[turn % 2].observe(seen)
            workers.append(JournaledRouter(AGENTS, journal))
            workers[0].sync()
            one, *others = [worker.export_state() for worker in workers]
            self.assertEqual(others, [one, one])
            rows = {row["agent_id"]: row["kinds"] for row in report(journal)["agents"]}
            page = command("report", f"{folder}/j.db")[1]
        self.assertRegex(page, r"topic \d+ +general")
        trusts = [kind["trust"] for kind in rows["general"] if kind["kind"] == "topic"]
        self.assertTrue(min(trusts) < 0.3 and max(trusts) > 0.7, trusts)

    def test_the_explanation_names_the_topic(self):
        router = router_of()
        router.observe(history(["tax", "login"], "tax", 100, random.Random(0)))
        decision = decide(router, text="password reset email token")
        self.assertRegex(
            decision.explanation, rf"general scores \d+% on topic {decision.steps['x'].topic} "
        )


class Hierarchy(unittest.TestCase):
    def error(self, rate_of, tags_of, asked, count=600):
        """How far trust on steps with the tags `asked` is from the truth."""
        dice, router = random.Random(0), router_of()
        for _ in range(count):
            tags = tags_of(dice)
            router.observe(Observation("general", "x", dice.random() < rate_of(tags), tags=tags))
        return abs(router.trust("general", "x", tags=asked).mean - rate_of(asked))

    def test_tags_that_do_not_differ_are_pooled(self):
        dice, router, tags = random.Random(0), router_of(), [f"tag{n}" for n in range(30)]
        for agent in AGENTS:
            router.observe(
                Observation(agent.agent_id, "x", dice.random() < 0.7, tags=[t]) for t in tags * 10
            )
        squares = [(router.trust("general", "x", tags=[tag]).mean - 0.7) ** 2 for tag in tags]
        self.assertLess(sum(squares) / len(tags), 0.21 / 10 / 4)  # a quarter of a plain mean's

    def test_a_few_failures_on_one_tag_do_not_keep_an_agent_from_steps_with_none(self):
        router = router_of()
        router.observe([Observation("expert", "x", n % 12 > 0) for n in range(100)])
        router.observe([Observation("general", "x", 0, tags=["scan"])] * 3)
        self.assertEqual(decide(router).agents, ("general",))
        router.observe([Observation("general", "x", 0)] * 3)
        self.assertEqual(decide(router).agents, ("expert",))

    def test_tags_that_always_come_together_count_once(self):
        error = self.error(
            lambda tags: 0.5 if "a" in tags else 0.9,
            lambda dice: [*dice.choice(["abc", "z"])],
            [*"abc"],
        )
        self.assertLess(error, 0.07)

    def test_unrelated_tags_both_count(self):
        error = self.error(
            lambda tags: (0.93, 0.6, 0.15)[len(tags)],
            lambda dice: [t for t in "ab" if dice.random() < 0.5],
            ["a", "b"],
        )
        self.assertLess(error, 0.1)

    def test_a_kind_that_is_hard_for_the_fleet_is_hard_for_an_agent_that_has_not_met_it(self):
        router = router_of([Agent(name, ["x"]) for name in "abcde"])
        router.observe(Observation(name, "x", n % 10 > 0) for name in "abcde" for n in range(50))
        router.observe(
            Observation(name, "x", n % 4 == 0, tags=["scan"]) for name in "abcd" for n in range(20)
        )
        self.assertLess(router.trust("e", "x", tags=["scan"]).mean, 0.5)


class Specialties(unittest.TestCase):
    def router(self, crowd=1):
        others = [Agent(f"general{n}", {"x": 0.8}, 0.1, permissions=["p"]) for n in range(crowd)]
        return router_of([*others, Agent("expert", {"x": 0.6}, 0.15, specialties={"tax": 0.95})])

    def test_a_specialist_gets_its_tag_and_no_other_however_large_the_roster(self):
        for crowd in (1, 500):
            router = self.router(crowd)
            firsts = [decide(router, tags=tags).agents[0] for tags in (["tax"], ["login"], [])]
            self.assertEqual([first == "expert" for first in firsts], [True, False, False])

    def test_results_overrule_the_claim(self):
        router = self.router()
        router.observe([Observation("expert", "x", 0, tags=["tax"])] * 30)
        self.assertLess(router.trust("expert", "x", tags=["tax"]).mean, 0.3)

    def test_a_specialty_grants_no_permission(self):
        self.assertNotIn("expert", decide(self.router(50), tags=["tax"], permissions=["p"]).agents)

    def test_a_specialist_that_has_left_is_not_chosen(self):
        router = self.router(50)
        router.remove_agent("expert")
        self.assertNotIn("expert", decide(router, tags=["tax"]).agents)

    def test_a_proven_specialist_is_found_in_a_large_roster(self):
        agents = [Agent(f"a{n:02}", ["x"], 0.1) for n in range(60)]
        router = router_of(agents)
        for tag in ["login", "login", "login", "tax"] * 10:
            router.observe(
                Observation(a.agent_id, "x", (a is agents[-1]) == (tag == "tax"), tags=[tag])
                for a in agents
            )
        self.assertEqual(decide(router, tags=["tax"]).agents, ("a59",))
