"""What holds for a card however it is spelled or damaged."""

import copy
import math
import random
import re
import unittest

from sprix_sage import InputError

from .support import AUDIT, SDK_FORMS, copies, profile_of, sdk_card

ESCAPE = "\x1b[2J\n"
JUNK = [None, True, 0, 1.5, math.nan, 10**400, "", " ", "/", "write", ESCAPE, "\ud800", [], {}]
JUNK += [[[]], [None], [ESCAPE], {"": {}}, {ESCAPE: []}, {"schemes": None}, {"list": 1}]


def places(node):
    """Every container and key in a JSON document."""
    if isinstance(node, (dict, list)):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damage(card, rng):
    for _ in range(rng.randint(1, 6)):
        spots = list(places(card))
        (parent, key), (donor, donor_key) = rng.choice(spots), rng.choice(spots)
        replacement = rng.choice([rng.choice(JUNK), donor[donor_key], [parent[key]]])
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(replacement)
    return card


def in_snake_case(node):
    if isinstance(node, list):
        return [in_snake_case(item) for item in node]
    if isinstance(node, dict):
        return {re.sub("([A-Z])", r"_\1", k).lower(): in_snake_case(v) for k, v in node.items()}
    return node


class AnyCardTest(unittest.TestCase):
    def test_a_damaged_card_loads_if_it_has_a_name_and_skills_and_is_refused_if_not(self):
        rng = random.Random(2)
        originals = [sdk_card(form) for form in SDK_FORMS]
        for _ in range(1000):
            card = damage(copy.deepcopy(rng.choice(originals)), rng)
            before = repr(card)
            name, skills = card.get("name"), card.get("skills")
            with self.subTest(before):
                if isinstance(name, str) and name.strip() and isinstance(skills, list):
                    self.check_loads(card, rng.choice([None, {}, {"oauth": ["ledger"]}]))
                else:
                    self.assertRaises(InputError, profile_of, card, skill_scores={})
                self.assertEqual(repr(card), before)

    def check_loads(self, card, credentials):
        scores = dict.fromkeys(profile_of(card, skill_scores={}).declared_skills, 0.5)
        profile = profile_of(card, skill_scores=scores, credentials=credentials, extensions=[AUDIT])
        self.assertCountEqual([*profile.agent.skills, *profile.unusable_skills], scores)
        self.assertEqual(copies(profile), [profile] * 4)
        for message in (*profile.warnings, *profile.unusable_skills.values()):
            self.assertTrue(message.isprintable(), message)

    def test_snake_case_keys_mean_the_same(self):
        options = {"credentials": {}, "extensions": [AUDIT]}
        for form in SDK_FORMS:
            with self.subTest(form):
                profile = profile_of(in_snake_case(sdk_card(form)), **options)
                self.assertEqual(profile, profile_of(sdk_card(form), **options))
                self.assertIn("ledger", profile.unusable_skills)
