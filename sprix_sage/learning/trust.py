"""Trust in an agent for a skill: a Beta belief whose prior is drawn from claims and from peers.

The prior is built in three moves. The claim is discounted, pulled toward what the fleet scores
on the skill, and shifted by how the agent did on its other skills. Its strength is the noise of
one result over the variance of that guess, both estimated from the whole fleet.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .beliefs import NO_RESULTS, Results

# Agents round their claims up, and the more so the higher they are.
_CLAIM_KEPT = 0.8
# At most halfway, so that a fleet of liars cannot bury an honest newcomer.
_FLEET_PULL = 0.5
# Results that give an agent half of its one vote on what the fleet scores.
_HALF_VOTE = 2.0
# How far an agent's general level tends to be from its claims, as a variance (0.14 squared).
_LEVEL_VARIANCE = 0.02
# Until measured: how far one skill strays from that level (0.12 squared), worth three skills.
_SPECIALISATION, _SPECIALISATION_WEIGHT = 0.015, 3.0
# Until measured: the variance of one result, near that of pass or fail, worth ten results.
_NOISE, _NOISE_WEIGHT = 0.15, 10.0
# A prior counts for this many results: never so few that one decides, nor too many to overrule.
_WEAKEST, _STRONGEST = 2.0, 30.0
# No prior is certain.
_LOWEST, _HIGHEST = 0.01, 0.99
# Fleet sums are whole numbers of this unit, so they do not depend on the order of updates.
_UNIT = 2.0**-40


def discounted(claim: float) -> float:
    return 0.5 + _CLAIM_KEPT * (claim - 0.5) if claim > 0.5 else claim


def own_score(claim: float, results: Results) -> float:
    """A claim corrected by the agent's own results alone, and left on the scale of claims."""
    weight = results.tally.weight
    mean = (_WEAKEST * discounted(claim) + weight * results.mean) / (_WEAKEST + weight)
    return 0.5 + (mean - 0.5) / _CLAIM_KEPT if mean > 0.5 else mean


class _Share(NamedTuple):
    """One agent's part of the fleet's sums."""

    votes: dict[str, tuple[int, int]]  # skill -> its vote, and that times its mean score
    moments: tuple[int, ...]


class Fleet:
    """What the results of all agents say about skills, noise and specialisation."""

    def __init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._votes: dict[str, tuple[int, int, int]] = {}  # skill -> agents, and their two sums
        self._moments = [0] * 5
        self._noise, self._specialisation = _NOISE, _SPECIALISATION

    def agents_tried(self, skill: str) -> int:
        return self._votes[skill][0] if skill in self._votes else 0

    def enter(
        self, agent_id: str, claims: Mapping[str, float], results: Mapping[str, Results]
    ) -> None:
        """Count these results in place of the agent's earlier ones."""
        if agent_id in self._shares:
            self._count(self._shares.pop(agent_id), -1)
        if results:
            self._shares[agent_id] = _share_of(claims, results)
            self._count(self._shares[agent_id], +1)
        squares, repeats, spread, freedom, sampling = (m * _UNIT for m in self._moments)
        self._noise = (squares + _NOISE * _NOISE_WEIGHT) / (repeats + _NOISE_WEIGHT)
        real_spread = max(spread - self._noise * sampling, 0.0)
        self._specialisation = (real_spread + _SPECIALISATION * _SPECIALISATION_WEIGHT) / (
            freedom + _SPECIALISATION_WEIGHT
        )

    def _count(self, share: _Share, sign: int) -> None:
        self._moments = [total + sign * own for total, own in zip(self._moments, share.moments)]
        for skill, (vote, voted) in share.votes.items():
            agents, votes, total = self._votes.pop(skill, (0, 0, 0))
            if agents + sign:
                self._votes[skill] = agents + sign, votes + sign * vote, total + sign * voted

    def pulled_claim(self, agent_id: str, skill: str, claim: float) -> float:
        """The discounted claim, pulled toward what the other agents score on the skill."""
        claim = discounted(claim)
        if skill not in self._votes:
            return claim
        _, votes, total = self._votes[skill]
        if agent_id in self._shares:
            vote, voted = self._shares[agent_id].votes.get(skill, (0, 0))
            votes, total = votes - vote, total - voted
        return claim + _FLEET_PULL * (total - claim * votes) * _UNIT / (votes * _UNIT + 1.0)

    def beliefs(
        self,
        agent_id: str,
        claims: Mapping[str, float],
        results: Mapping[str, Results],
        skills: Iterable[str],
    ) -> list[tuple[float, float]]:
        """The mean and strength of the belief in each of these skills."""
        noise, specialisation = self._noise, self._specialisation
        hints = {}  # skill -> the precision of its hint at the agent's level, and the hint
        precision, level = 1.0 / _LEVEL_VARIANCE, 0.0
        for skill, own in results.items():
            certainty = 1.0 / (specialisation + noise / own.tally.weight)
            hint = certainty * (own.mean - self.pulled_claim(agent_id, skill, claims[skill]))
            hints[skill] = certainty, hint
            precision, level = precision + certainty, level + hint

        beliefs = []
        for skill in skills:
            own = results.get(skill, NO_RESULTS)
            certainty, hint = hints.get(skill, (0.0, 0.0))
            prior = self.pulled_claim(agent_id, skill, claims[skill])
            prior += (level - hint) / (precision - certainty)
            prior = _LOWEST if prior < _LOWEST else _HIGHEST if prior > _HIGHEST else prior
            strength = noise / (specialisation + 1.0 / (precision - certainty))
            if strength < _WEAKEST or own.changed:  # after a change, the past is a poor guide
                strength = _WEAKEST
            elif strength > _STRONGEST:
                strength = _STRONGEST
            weight = own.tally.weight
            mean = (strength * prior + weight * own.mean) / (strength + weight) if weight else prior
            beliefs.append((mean, strength + weight))
        return beliefs


def _share_of(claims: Mapping[str, float], results: Mapping[str, Results]) -> _Share:
    """The agent's votes, and its terms in a method-of-moments estimate of the two variances."""
    votes = {s: own.tally.weight / (own.tally.weight + _HALF_VOTE) for s, own in results.items()}
    surprise = {skill: own.mean - discounted(claims[skill]) for skill, own in results.items()}
    all_votes = sum(votes.values())
    level = sum(votes[skill] * surprise[skill] for skill in votes) / all_votes
    squares = repeats = spread = freedom = sampling = 0.0
    for skill, own in results.items():
        free = votes[skill] * (1.0 - votes[skill] / all_votes)
        squares += own.tally.squares
        repeats += max(own.tally.weight - 1.0, 0.0)
        spread += votes[skill] * (surprise[skill] - level) ** 2
        freedom += free
        sampling += free / own.tally.weight
    return _Share(
        {s: (round(v / _UNIT), round(v * results[s].mean / _UNIT)) for s, v in votes.items()},
        tuple(round(m / _UNIT) for m in (squares, repeats, spread, freedom, sampling)),
    )
