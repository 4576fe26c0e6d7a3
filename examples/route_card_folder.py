"""Route a task among the Agent Cards in a folder, going by a file of your own evidence.

Each *.json file is one card, and the file's name is the agent's id. docs/a2a.md describes the
evidence file. A folder given alone is routed on the defaults of the bundled evidence.
"""

import argparse
import io
import json
import sys
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

from sprix_a2a import AgentCardProfile, profile_from_agent_card
from sprix_sage import Agent, InputError, Observation, Requirement, SageError, SAGERouter, Task
from sprix_sage.model.text import printable

Json = dict[str, Any]

# Found from this file, so that the script runs from any directory.
BUNDLED_CARDS = Path(__file__).resolve().with_name("cards")
BUNDLED_EVIDENCE = BUNDLED_CARDS.with_name("evidence.json")

# What the evidence must say of an agent that it does not list. `score` is for every skill.
NEEDED = ("score", "cost", "latency_ms")
# What it may say of any agent. These go to `profile_from_agent_card` under the same names.
OPTIONAL = ("permissions", "availability", "load", "credentials", "extensions")
# What it may say only of a listed agent, since skill ids differ from card to card.
BY_SKILL = ("skill_scores", "skill_names")

# As many as a team has members by default, so that a sample task always has a feasible plan.
SAMPLE_STEPS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=BUNDLED_CARDS)
    parser.add_argument("evidence", nargs="?", type=Path)
    arguments = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # cards come in every script
    try:
        route_folder(arguments.folder, arguments.evidence)
    except (SageError, OSError) as error:
        sys.exit(printable(f"error: {error}"))


def route_folder(folder: Path, evidence_path: Path | None) -> None:
    evidence = read_evidence(evidence_path or BUNDLED_EVIDENCE)
    if evidence_path is None and not folder.samefile(BUNDLED_CARDS):
        evidence = {"default": evidence["default"]}  # the rest is about the bundled cards
        say(f"No evidence given, so every agent gets {json.dumps(evidence['default'])}")

    agents = read_agents(folder, evidence)
    results = [Observation.from_dict(result) for result in evidence.get("results", [])]
    named = {*evidence.get("agents", {}), *(result.agent_id for result in results)}
    for agent_id in sorted(named - agents.keys()):
        say(f"unused evidence: there is no readable card for {agent_id!r}")

    router = SAGERouter(list(agents.values()), evidence.get("incumbent_id"))
    router.observe([result for result in results if result.agent_id in agents])
    task = Task.from_dict(evidence["task"]) if "task" in evidence else sample_task(agents.values())
    print()
    print(router.route_with_trace(task))


def read_evidence(path: Path) -> Json:
    evidence = read_json(path)
    check_keys(evidence, str(path), ["default"], ["agents", "results", "task", "incumbent_id"])
    check_keys(evidence["default"], f"default in {path}", NEEDED, OPTIONAL)
    if not isinstance(evidence.get("results", []), list):
        raise InputError(f"results in {path} must be a list")
    if not isinstance(evidence.get("agents", {}), dict):
        raise InputError(f"agents in {path} must be an object, keyed by agent id")
    for agent_id, entry in evidence.get("agents", {}).items():
        check_keys(entry, f"agent {agent_id!r} in {path}", [], NEEDED + OPTIONAL + BY_SKILL)
    return dict(evidence)


def check_keys(value: object, label: str, needed: Collection[str], others: Collection[str]) -> None:
    if not isinstance(value, dict):
        raise InputError(f"{label} must be a JSON object")
    allowed = dict.fromkeys([*needed, *others])
    if unknown := [key for key in value if key not in allowed]:
        raise InputError(f"{label} has the unknown key {unknown[0]!r}; use {', '.join(allowed)}")
    if missing := [key for key in needed if key not in value]:
        raise InputError(f"{label} lacks {' and '.join(missing)}")


def read_agents(folder: Path, evidence: Json) -> dict[str, Agent]:
    """An agent for each readable card. A bad card is skipped, but bad evidence is an error."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".json")
    agents = {}
    for path in paths:
        try:
            card = read_json(path)
            unscored = profile_from_agent_card(card, agent_id=path.stem)
        except (InputError, OSError) as error:
            say(f"skipped {path.name}: {error}")
            continue
        profile = with_evidence(card, unscored, evidence)
        for warning in profile.warnings:
            say(f"warning {path.name}: {warning}")
        for reason, count in Counter(profile.unusable_skills.values()).items():
            say(f"barred  {path.name}: {count} of {len(profile.declared_skills)} skills, {reason}")
        agents[path.stem] = profile.agent
    if not agents:
        raise InputError(f"{folder} holds no readable card (*.json)")
    say(f"Read {len(agents)} of {len(paths)} cards.")
    return agents


def with_evidence(card: Json, unscored: AgentCardProfile, evidence: Json) -> AgentCardProfile:
    agent_id = unscored.agent.agent_id
    options = evidence["default"] | evidence.get("agents", {}).get(agent_id, {})
    score = options.pop("score")
    options.setdefault("skill_scores", dict.fromkeys(unscored.declared_skills, score))
    try:
        return profile_from_agent_card(card, agent_id=agent_id, **options)
    except InputError as error:
        raise InputError(f"in the evidence for {agent_id!r}: {error}") from None


def sample_task(agents: Collection[Agent]) -> Task:
    """A task for any folder: the skills that most of its agents offer, side by side."""
    offers = Counter(skill for agent in agents for skill in agent.skills)
    skills = [skill for skill, _ in offers.most_common(SAMPLE_STEPS)]
    if not skills:
        raise InputError("no card has a skill that is both scored and usable")
    say(f"No task given, so routing the most widely offered skills: {', '.join(skills)}")
    return Task("sample", [Requirement(skill) for skill in skills])


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid JSON: {error}") from None


def say(line: str) -> None:
    """Print a line that may quote a card, or a file's name, without it acting on the terminal."""
    print(printable(line))


if __name__ == "__main__":
    main()
