"""Large rosters with claims and no hidden side, for studies of speed and of search."""

from random import Random

from sprix_sage import Agent

from .workers import SKILLS, draw_agent

# Eight skills, the width at which memory is reported.
CROWD_SKILLS = (*SKILLS, "design", "translate")

# Claims that vary this much make nearly every agent the best at something for its price.
_ANY_CLAIM = (0.3, 0.98)
# A narrow specialist is strong on one skill and of little use on the others.
_STRONG_CLAIM = (0.7, 0.99)
_WEAK_CLAIM = (0.05, 0.35)
# Its owner can do a bit of everything, so each peer has to earn its place.
_OWNER_CLAIM = (0.4, 0.65)


def draw_crowd(rng: Random, size: int) -> list[Agent]:
    return [
        draw_agent(rng, f"agent-{number}", _draw_claims(rng, _ANY_CLAIM)) for number in range(size)
    ]


def draw_narrow_specialists(rng: Random, size: int) -> list[Agent]:
    """A middling generalist to own the task, then `size` specialists."""
    agents = [draw_agent(rng, "generalist", _draw_claims(rng, _OWNER_CLAIM))]
    for number in range(size):
        claims = _draw_claims(rng, _WEAK_CLAIM)
        claims[rng.choice(CROWD_SKILLS)] = rng.uniform(*_STRONG_CLAIM)
        agents.append(draw_agent(rng, f"specialist-{number}", claims))
    return agents


def _draw_claims(rng: Random, span: tuple[float, float]) -> dict[str, float]:
    return {skill: rng.uniform(*span) for skill in CROWD_SKILLS}
