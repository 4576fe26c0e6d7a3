"""Skills and their media types, as real cards write them."""

import unittest

from .support import card_with, profile_of


def input_modes(default, own):
    card = card_with(defaultInputModes=default, skills=[{"id": "write", "inputModes": own}])
    return profile_of(card).agent.input_modes["write"]


class SkillsTest(unittest.TestCase):
    def test_a_skills_modes_replace_the_defaults_unless_empty(self):
        self.assertEqual(input_modes(["text/plain"], ["image/png"]), {"image/png"})
        self.assertEqual(input_modes(["text/plain"], []), {"text/plain"})
        self.assertEqual(input_modes(["text/plain"], None), {"text/plain"})
        self.assertEqual(input_modes(None, None), set())

    def test_media_types_are_understood_however_they_are_spelled(self):
        modes = input_modes(["text", "Text/HTML; charset=utf-8", "image/*"], None)
        self.assertEqual(modes, {"text/plain", "text/html", "image/*"})
        self.assertEqual(input_modes("text/csv", None), {"text/csv"})

    def test_a_garbled_media_type_is_dropped_alone(self):
        profile = profile_of(card_with(defaultOutputModes=["text/", "image/png", 7]))
        self.assertEqual(profile.agent.output_modes["write"], {"image/png"})
        paths = [warning.split()[0] for warning in profile.warnings]
        self.assertEqual(paths, ["defaultOutputModes[0]", "defaultOutputModes[2]"])

    def test_bare_strings_are_ids_with_one_warning(self):
        profile = profile_of(card_with(skills=["write", "edit"], defaultInputModes=["text"]))
        self.assertEqual(profile.declared_skills, ("write", "edit"))
        self.assertEqual(profile.agent.input_modes, {"write": {"text/plain"}})
        self.assertEqual(profile.warnings, ("skills holds bare strings, which are read as ids",))

    def test_a_skill_with_no_id_goes_by_its_name_or_is_left_out(self):
        profile = profile_of(card_with(skills=[{"name": "write"}, {"tags": []}, None]))
        self.assertEqual(profile.declared_skills, ("write",))
        self.assertIn("skills[0] has no id, and goes by its name", profile.warnings)
        self.assertIn("skills[1] has no id, and is left out", profile.warnings)

    def test_a_repeated_id_is_one_skill_that_keeps_both_demands(self):
        card = card_with(skills=[{"id": "write"}, {"id": "write", "security": [{"key": []}]}])
        profile = profile_of(card, credentials={})
        self.assertEqual(profile.declared_skills, ("write",))
        self.assertEqual(profile.unusable_skills, {"write": "missing_credentials:key"})
        self.assertIn("repeats the id 'write'", profile.warnings[0])

    def test_an_empty_list_of_skills_is_only_a_warning(self):
        profile = profile_of(card_with(skills=[]), skill_scores={})
        self.assertEqual(profile.warnings, ("the card declares no skill",))
