"""Reads a clone of https://github.com/OpenHands/openhands-index-results (MIT).

The results are the work of the OpenHands team, on tasks by the authors of SWE-bench, SWT-Bench,
GAIA, SWE-bench Multimodal and Commit0.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from sprix_sage import InputError
from sprix_sage.history.results import Row

CREDIT = (
    "Results by the OpenHands team (github.com/OpenHands/openhands-index-results, MIT), on\n"
    "SWE-bench, SWT-Bench, GAIA, SWE-bench Multimodal and Commit0."
)
# At commit 3015ac61, the agents whose per-task files agree with their published scores and give
# a cost for at least 97% of tasks. Any other would shrink the set of tasks that all agents ran.
AGENTS = (
    "DeepSeek-V3.2-Reasoner",
    "GLM-5.1",
    "GPT-5.2",
    "GPT-5.4",
    "GPT-5.5",
    "Gemini-3-Pro",
    "Gemini-3.5-Flash",
    "Kimi-K2-Thinking",
    "Kimi-K2.6",
    "MiniMax-M2.1",
    "MiniMax-M2.5",
    "MiniMax-M2.7",
    "MiniMax-M3",
    "Qwen3.5-Flash",
    "Qwen3.6-Plus",
    "Trinity-Large-Thinking",
    "claude-fable-5",
    "claude-opus-4-5",
    "claude-opus-4-7",
    "claude-opus-4-8",
    "claude-sonnet-4-5",
)


def read_index(clone: Path) -> list[Row]:
    """Each benchmark is a skill."""
    rows = [
        row
        for agent_id in AGENTS
        for path in sorted((clone / "results" / agent_id / "instance_results").glob("*.json"))
        for row in _rows(path, agent_id)
    ]
    if not rows:
        raise InputError(
            f"{clone} has no results/<agent>/instance_results/<benchmark>.json; "
            "give the top folder of a clone of openhands-index-results, or a CSV file"
        )
    return rows


def _rows(path: Path, agent_id: str) -> Iterator[Row]:
    try:
        for task_id, result in json.loads(path.read_bytes()).items():
            resolved, cost = result.get("resolved"), result.get("cost")
            score = None if resolved is None else float(resolved)
            # No real run is free, so a cost of zero was not recorded.
            yield Row(task_id, path.stem, agent_id, score, float(cost) if cost else None)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path.name} of {agent_id} must map each task to its resolved and cost: {error}"
        ) from error
