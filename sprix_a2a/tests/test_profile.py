"""What the card decides, what the caller decides, and what is refused."""

import dataclasses
import math
import unittest

from sprix_a2a import profile_from_agent_card
from sprix_sage import Agent, InputError, Quote

from .support import AUDIT, SDK_FORMS, card_with, copies, profile_of, sdk_card

THREE_SKILLS = card_with(skills=[{"id": "write"}, {"id": "edit"}, {"id": "print"}])


class ProfileTest(unittest.TestCase):
    def test_every_form_of_one_card_gives_the_same_agent(self):
        expected = Agent(
            "writer",
            {"write": 0.8, "ledger": 0.7},
            0.1,
            500,
            input_modes={"write": ["text/plain"], "ledger": ["text/csv"]},
            output_modes={"write": ["text/plain"], "ledger": ["application/json"]},
            version="2.1.0",
        )
        for form in SDK_FORMS:
            with self.subTest(form):
                profile = profile_of(
                    sdk_card(form), skill_scores=expected.skills, extensions=[AUDIT]
                )
                self.assertEqual(profile.agent, expected)
                self.assertEqual(profile.card_name, "Report Writer")
                self.assertEqual(profile.card_version, "2.1.0")
                self.assertEqual(profile.declared_skills, ("write", "ledger"))
                self.assertEqual(profile.warnings, ())

    def test_numbers_and_permissions_come_from_the_caller_alone(self):
        boasts = {"cost": 0, "latency_ms": 1, "permissions": ["root"], "load": 0, "score": 1}
        card = card_with(skills=[{"id": "write", **boasts}], **boasts)
        options = {"permissions": ["read"], "availability": 0.9, "load": 0.3}
        agent = profile_of(card, **options).agent
        self.assertEqual(agent, profile_of(card_with(), **options).agent)
        self.assertEqual((agent.cost, agent.latency_ms), (0.1, 500))
        self.assertEqual((agent.permissions, agent.availability, agent.load), ({"read"}, 0.9, 0.3))

    def test_a_card_needs_no_numbers(self):
        card = THREE_SKILLS | {"skills": ["write", "edit", {"id": "pay", "security": [{"k": []}]}]}
        options = {"skill_names": {"edit": "polish"}, "credentials": {}}
        profile = profile_from_agent_card(card, agent_id="writer", **options)
        self.assertEqual(profile.agent.skills, Agent("writer", ["write", "polish"]).skills)
        self.assertEqual((profile.agent.cost, profile.agent.latency_ms), (None, None))

    def test_quotes_follow_their_skills_and_slots_are_the_callers(self):
        quotes = {"write": Quote(1, 10), "edit": Quote(2, 20)}
        options = {"quotes": quotes, "skill_names": {"write": "draft"}, "max_concurrent": 3}
        agent = profile_of(THREE_SKILLS, **options).agent
        self.assertEqual((agent.quotes, agent.max_concurrent), ({"draft": Quote(1, 10)}, 3))

    def test_an_agent_streams_only_if_its_card_plainly_says_so(self):
        for stated in (True, False, None, "true", 1):
            profile = profile_of(card_with(capabilities={"streaming": stated}))
            self.assertIs(profile.streams, stated is True)
        self.assertFalse(profile_of(card_with(capabilities=["streaming"])).streams)

    def test_a_profile_grows_no_faster_than_its_card(self):
        def size(count, **fields):
            names = [f"n{i}" for i in range(count)]
            card = card_with(skills=names, **{key: make(names) for key, make in fields.items()})
            return len(repr(profile_of(card, skill_scores=None, credentials={})))

        for fields in (
            {"defaultInputModes": list},
            {"security": lambda names: [{name: []} for name in names]},
            {"capabilities": lambda ns: {"extensions": [{"uri": n, "required": True} for n in ns]}},
        ):
            self.assertLess(size(800, **fields), 4.5 * size(200, **fields), fields)

    def test_a_skill_with_no_score_is_left_out(self):
        profile = profile_of(THREE_SKILLS)
        self.assertEqual(profile.agent.skills, {"write": 0.8})
        self.assertEqual(profile.declared_skills, ("write", "edit", "print"))

    def test_an_undeclared_skill_is_refused_with_the_declared_ones(self):
        for field, value in {
            "skill_scores": 0.9,
            "skill_names": "x",
            "quotes": Quote(1, 1),
        }.items():
            message = rf"{field} .*undeclared.*'sing'.* declares \['write', 'edit', 'print'\]"
            with self.subTest(field), self.assertRaisesRegex(InputError, message):
                profile_of(THREE_SKILLS, **{field: {"sing": value}})

    def test_a_renamed_skill_keeps_its_score_modes_and_id(self):
        card = card_with(skills=[{"id": "write", "inputModes": ["text/csv"]}])
        profile = profile_of(card, skill_names={"write": "drafting"})
        self.assertEqual(profile.agent.skills, {"drafting": 0.8})
        self.assertEqual(profile.agent.input_modes, {"drafting": {"text/csv"}})
        self.assertEqual(profile.skill_ids, {"drafting": "write"})

    def test_two_skills_may_swap_names(self):
        profile = profile_of(
            THREE_SKILLS,
            skill_scores={"write": 0.8, "edit": 0.6},
            skill_names={"write": "edit", "edit": "write"},
        )
        self.assertEqual(profile.agent.skills, {"edit": 0.8, "write": 0.6})

    def test_two_skills_cannot_share_a_name(self):
        for names in ({"write": "prose", "edit": "prose"}, {"edit": "write"}):
            with self.subTest(names), self.assertRaisesRegex(InputError, "'write' and 'edit'"):
                profile_of(THREE_SKILLS, skill_names=names)

    def test_a_refused_card_is_told_all_that_it_lacks(self):
        cases = [
            ({}, "'writer' lacks a name and a list of skills$"),
            ({"name": " ", "skills": []}, "lacks a name$"),
            ({"name": 7, "skills": "write"}, "lacks a name and a list of skills$"),
            ({"name": "Writer", "skills": {"write": {}}}, "lacks a list of skills$"),
            ('{"name": "Writer"}', "must be a JSON object, got str$"),
        ]
        for card, message in cases:
            with self.subTest(card), self.assertRaisesRegex(InputError, message):
                profile_of(card)

    def test_a_bad_argument_is_refused_by_name(self):
        cases = [
            ("agent_id", ""),
            ("skill_scores", {"write": math.nan}),
            ("skill_scores", {"write": "0.8"}),
            ("skill_scores", ["write"]),
            ("cost", -1),
            ("permissions", "read"),
            ("skill_names", {"write": ""}),
            ("credentials", ["oauth"]),
            ("credentials", {"oauth": "read"}),
            ("extensions", AUDIT),
        ]
        for field, value in cases:
            with self.subTest(field, value=value), self.assertRaisesRegex(InputError, field):
                profile_of(card_with(), **{field: value})

    def test_a_profile_survives_copying_and_cannot_be_changed(self):
        profile = profile_of(sdk_card("merged"), credentials={}, extensions=[AUDIT])
        for twin in copies(profile):
            self.assertEqual(twin, profile)
            self.assertEqual(hash(twin), hash(profile))
        with self.assertRaises(dataclasses.FrozenInstanceError):
            profile.card_name = "Other"
        with self.assertRaises(TypeError):
            profile.unusable_skills.clear()

    def test_a_profile_cannot_take_on_a_skill_that_its_card_lacks(self):
        with self.assertRaisesRegex(InputError, "'sing'"):
            dataclasses.replace(profile_of(card_with()), agent=Agent("writer", {"sing": 1}, 0, 0))
