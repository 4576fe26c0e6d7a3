"""Extensions that a card requires or offers."""

import unittest

from .support import AUDIT, PROGRESS, SDK_FORMS, card_with, profile_of, sdk_card


class ExtensionsTest(unittest.TestCase):
    def test_a_missing_required_extension_bars_every_skill(self):
        for form in SDK_FORMS:
            with self.subTest(form):
                profile = profile_of(sdk_card(form), extensions=[PROGRESS])
                expected = dict.fromkeys(["write", "ledger"], f"missing_extensions:{AUDIT}")
                self.assertEqual(profile.unusable_skills, expected)
                self.assertEqual(profile.agent.skills, {})

    def test_those_to_activate_are_both_declared_and_supported(self):
        card = sdk_card("1.0")
        self.assertEqual(profile_of(card, extensions={AUDIT, "urn:x"}).extensions, (AUDIT,))
        self.assertEqual(
            profile_of(card, extensions={AUDIT, PROGRESS}).extensions, (PROGRESS, AUDIT)
        )

    def test_an_odd_entry_is_a_warning_and_bars_if_it_may_be_required(self):
        cases = [
            ("urn:x", None),
            ({"description": "no uri"}, None),
            ({"required": True}, "unreadable_extension"),
            ({"uri": "urn:x", "required": "yes"}, "missing_extensions:urn:x"),
        ]
        for entry, reason in cases:
            with self.subTest(entry):
                profile = profile_of(card_with(capabilities={"extensions": [entry]}))
                self.assertEqual(profile.unusable_skills.get("write"), reason)
                self.assertIn("capabilities.extensions[0]", profile.warnings[0])

    def test_a_skill_barred_twice_has_both_reasons(self):
        self.assertEqual(
            profile_of(sdk_card("merged"), credentials={}).unusable_skills["ledger"],
            f"missing_extensions:{AUDIT}; missing_credentials:oauth(ledger)",
        )
