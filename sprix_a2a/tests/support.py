"""Cards, and the checks that several test files share."""

import copy
import dataclasses
import json
import pickle
from pathlib import Path

from sprix_a2a import profile_from_agent_card

# One agent's card as the official Python SDK serves it: in 0.3, in 1.0, and in both at once.
SDK_FORMS = ("0.3", "1.0", "merged")
# The extension that those cards require, and the one that they only offer.
AUDIT = "https://example.com/ext/audit/v1"
PROGRESS = "https://example.com/ext/progress/v1"


def sdk_card(form):
    return json.loads((Path(__file__).parent / "fixtures" / f"card_{form}.json").read_bytes())


def card_with(**fields):
    """A card that gives no warning, with these fields replaced."""
    return {"name": "Writer", "url": "https://writer.example", "skills": [{"id": "write"}]} | fields


def profile_of(card, **options):
    usual = {"agent_id": "writer", "skill_scores": {"write": 0.8}, "cost": 0.1, "latency_ms": 500}
    return profile_from_agent_card(card, **usual | options)


def copies(value):
    """The value after each trip that it must survive."""
    return [
        type(value).from_dict(json.loads(json.dumps(value.to_dict(), allow_nan=False))),
        pickle.loads(pickle.dumps(value)),
        copy.deepcopy(value),
        dataclasses.replace(value),
    ]
