"""Which skills a caller's credentials open."""

import random
import unittest

from .support import AUDIT, SDK_FORMS, card_with, profile_of, sdk_card

SECURITY_KEYS = ("security", "securityRequirements", "security_requirements")


def reason(credentials, **fields):
    return profile_of(card_with(**fields), credentials=credentials).unusable_skills.get("write")


def random_credentials(rng):
    schemes = rng.sample(["key", "mtls", "oauth"], rng.randint(0, 3))
    return {scheme: rng.sample(["read", "write"], rng.randint(0, 2)) for scheme in schemes}


def rights(credentials):
    """Credentials as a flat set, so that to hold enough is to hold a superset."""
    return {(name, scope) for name, scopes in credentials.items() for scope in [None, *scopes]}


def in_1_0(alternative):
    return {"schemes": {k: {"list": scopes} if scopes else {} for k, scopes in alternative.items()}}


class SecurityTest(unittest.TestCase):
    def test_the_sdks_cards_open_one_skill_to_anyone_and_one_to_a_scope(self):
        barred = {"ledger": "missing_credentials:oauth(ledger)"}
        cases = [({}, barred), ({"oauth": ["read"]}, barred), ({"oauth": ["ledger"]}, {})]
        for form in SDK_FORMS:
            for credentials, unusable in [*cases, (None, {})]:
                with self.subTest(form, credentials=credentials):
                    profile = profile_of(
                        sdk_card(form),
                        skill_scores={"write": 0.8, "ledger": 0.7},
                        credentials=credentials,
                        extensions=[AUDIT],
                    )
                    self.assertEqual(profile.unusable_skills, unusable)
                    usable = {"write", "ledger"} - set(unusable)
                    self.assertEqual(set(profile.agent.skills), usable)
                    self.assertEqual(set(profile.skill_ids), usable)

    def test_the_reason_spells_out_every_alternative(self):
        security = [{"oauth": ["write", "read"]}, {"mtls": [], "key": []}]
        self.assertEqual(
            reason({"key": [], "oauth": ["read"]}, security=security),
            "missing_credentials:oauth(read,write) or key+mtls",
        )

    def test_a_skill_is_usable_exactly_when_every_demand_has_an_alternative_held(self):
        rng = random.Random(1)
        for _ in range(500):
            card, held, expected = card_with(), random_credentials(rng), True
            for holder in (card, card["skills"][0]):
                for key in rng.sample(SECURITY_KEYS, rng.randint(0, 2)):
                    demand = [random_credentials(rng) for _ in range(rng.randint(0, 3))]
                    holder[key] = [rng.choice([dict, in_1_0])(each) for each in demand]
                    expected &= not demand or any(rights(each) <= rights(held) for each in demand)
            profile = profile_of(card, credentials=held)
            self.assertEqual("write" in profile.agent.skills, expected, (card, held))

    def test_an_unreadable_demand_fails_closed_unless_security_is_unchecked(self):
        garbled = ["oauth", "", True, [None], ["oauth"], [{"oauth": "read"}], [{"oauth": None}]]
        garbled.append([{"schemes": {"oauth": {"scopes": ["admin"]}}}])
        for key in SECURITY_KEYS:
            for demand in garbled:
                with self.subTest(key, demand=demand):
                    fields = {key: demand}
                    self.assertEqual(reason({"oauth": ["read"]}, **fields), "unreadable_security")
                    self.assertIsNone(reason(None, **fields))
                    self.assertIn(key, profile_of(card_with(**fields)).warnings[0])

    def test_a_readable_alternative_still_counts_beside_an_unreadable_one(self):
        self.assertIsNone(reason({"key": []}, security=[7, {"key": []}]))
        self.assertEqual(reason({}, security=[7, {"key": []}]), "missing_credentials:key")

    def test_a_scheme_may_be_called_schemes(self):
        self.assertEqual(reason({}, security=[{"schemes": []}]), "missing_credentials:schemes")

    def test_the_authentication_of_0_1_counts_where_nothing_newer_is_stated(self):
        legacy = {"schemes": ["Bearer", {"type": "apiKey"}]}
        self.assertEqual(reason({}, authentication=legacy), "missing_credentials:Bearer or apiKey")
        self.assertIsNone(reason({"apiKey": []}, authentication=legacy))
        self.assertIsNone(reason({"key": []}, authentication=legacy, security=[{"key": []}]))
        self.assertIsNone(reason({}, authentication={"schemes": ["Public"]}))

    def test_an_authentication_of_any_other_shape_admits_only_whom_it_plainly_admits(self):
        for stated in (["bearer"], "bearer", {"type": "bearer"}, {"schemes": "bearer"}):
            self.assertEqual(reason({}, authentication=stated), "missing_credentials:bearer")
            self.assertIsNone(reason({"bearer": []}, authentication=stated))
        for stated in (True, 7, [7], {"methods": ["key"]}, {"schemes": {"key": 1}}, {"a": None}):
            self.assertEqual(reason({"key": []}, authentication=stated), "unreadable_security")
        for stated in (
            None,
            {},
            [],
            "none",
            {"type": "none"},
            {"schemes": []},
            {"required": False},
        ):
            self.assertIsNone(reason({}, authentication=stated), stated)
