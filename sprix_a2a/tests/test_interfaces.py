"""Where the agent is reached, in each version of the card."""

import unittest
from dataclasses import astuple

from .support import card_with, profile_of, sdk_card


def interfaces(card):
    return [astuple(interface) for interface in profile_of(card).interfaces]


class InterfacesTest(unittest.TestCase):
    def test_the_sdks_cards_list_each_interface_once_and_best_first(self):
        expected = {
            "0.3": [("JSONRPC", "0.3", None)],
            "1.0": [("JSONRPC", "1.0", "acme")],
            "merged": [("JSONRPC", "1.0", "acme"), ("JSONRPC", "0.3", None)],
        }
        for form, rows in expected.items():
            with self.subTest(form):
                self.assertEqual([row[1:] for row in interfaces(sdk_card(form))], rows)

    def test_additional_interfaces_follow_the_url_in_the_cards_version(self):
        card = card_with(
            protocolVersion="0.2.6",
            preferredTransport="HTTP+JSON",
            additionalInterfaces=[{"url": "writer.example:443", "transport": "GRPC"}],
        )
        self.assertEqual(
            interfaces(card),
            [
                ("https://writer.example", "HTTP+JSON", "0.2", None),
                ("writer.example:443", "GRPC", "0.2", None),
            ],
        )
        self.assertEqual(profile_of(card).card_url, "https://writer.example")
        self.assertEqual(profile_of(card).warnings, ())

    def test_a_missing_version_is_the_cards_or_else_follows_from_the_shape(self):
        card = card_with(supportedInterfaces=[{"url": "https://new.example", "tenant": ""}])
        self.assertEqual([row[2:] for row in interfaces(card)], [("1.0", None), ("0.3", None)])
        card["protocolVersion"] = "0.3.0"
        self.assertEqual([row[2] for row in interfaces(card)], ["0.3", "0.3"])

    def test_oddities_are_warnings(self):
        cases = [
            ({"url": None}, "the card gives no url to call"),
            ({"url": "/a2a"}, "the url '/a2a' is not absolute"),
            ({"supportedInterfaces": [{}]}, "supportedInterfaces[0] has no url, and is left out"),
            ({"protocolVersion": 1}, "protocolVersion must be a version such as '1.0', got 1"),
            ({"version": 2}, "version must be a non-empty string, got 2"),
        ]
        for fields, warning in cases:
            with self.subTest(fields):
                self.assertEqual(profile_of(card_with(**fields)).warnings, (warning,))

    def test_a_card_with_no_url_has_no_interface(self):
        profile = profile_of(card_with(url=None))
        self.assertEqual((profile.card_url, profile.interfaces), (None, ()))
