"""Trust in an agent for a skill: a Beta belief whose prior is drawn from claims and from peers.

The prior is built in three moves. The claim is discounted, scaled by how the fleet's claims to
the skill have held up, and shifted by how the agent did on its other skills. Its strength is the
noise of one result over the variance of that guess, both estimated from the whole fleet.
"""

import math
from collections.abc import Iterable, Mapping
from operator import mul
from typing import NamedTuple

from .beliefs import NO_RESULTS, Results, dispersion

# Agents round their claims up, and the more so the higher they are.
_CLAIM_KEPT = 0.8
# Never all the way, so that a fleet of liars cannot bury an honest newcomer.
_FLEET_PULL = 0.8
# Results that give an agent half of its one vote on what the fleet scores.
_HALF_VOTE = 2.0
# Results that give one skill half of its say on how much agents specialise.
_HALF_SAY = 20.0
# When an agent is judged by its own record alone, its claims have a quarter of one skill's vote.
_CLAIMS_VOTE = 0.25
# Three variances until they are measured, each with the number of samples that it is worth.
_NOISE = 0.15, 10.0  # of one result: near that of pass or fail
_SPECIALISATION = 0.004, 5.0  # of one skill around its agent's level: 0.06 squared
_BLUFF = 0.03, 20.0  # of an agent's level around its claims: 0.17 squared
# A prior counts for this many results: at least one, and never too many to overrule.
_WEAKEST, _STRONGEST = 1.0, 30.0
# However poor an agent is at other skills, this share of a claim stands until it is tried.
_LEAST_KEPT = 1 / 3
# No prior is certain.
_LOWEST, _HIGHEST = 0.01, 0.99
# Fleet sums are whole numbers of this unit, so they do not depend on the order of updates.
_UNIT = 2.0**-40
# A claim stands against the fleet's results with as much say as three agents have.
_CLAIM_VOTES = 3.0 / _UNIT


def discounted(claim: float) -> float:
    return 0.5 + _CLAIM_KEPT * (claim - 0.5) if claim > 0.5 else claim


def own_scores(claims: Mapping[str, float], results: Mapping[str, Results]) -> dict[str, float]:
    """Claims corrected by the agent's own results alone, and left on the scale of claims."""
    votes = {skill: _vote(own.tally.weight) for skill, own in results.items() if skill in claims}
    surprise = sum(vote * (results[s].mean - discounted(claims[s])) for s, vote in votes.items())
    level = surprise / (sum(votes.values()) + _CLAIMS_VOTE)
    scores = {}
    for skill, claim in claims.items():
        mean = discounted(claim) + level
        if skill in results:
            mean += votes[skill] * (results[skill].mean - mean)
        scores[skill] = 0.5 + (mean - 0.5) / _CLAIM_KEPT if mean > 0.5 else mean
    return scores


def _vote(weight: float) -> float:
    return weight / (weight + _HALF_VOTE)


class _Share(NamedTuple):
    """One agent's part of the fleet's sums."""

    votes: dict[str, tuple[int, int, int]]  # skill -> its vote, and that times its score and claim
    moments: list[int]  # what `_variance` reads for noise, specialisation and bluff in turn,
    # and last the squares that pass or fail would have had


class Fleet:
    """What the results of all agents say about skills, noise and specialisation."""

    def __init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._votes: dict[str, tuple[int, int, int, int]] = {}  # skill -> agents, and their sums
        self._moments = [0] * 10
        self.dispersion = 1.0
        self._noise, self._specialisation, self._bluff = _NOISE[0], _SPECIALISATION[0], _BLUFF[0]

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
        sums = [moment * _UNIT for moment in self._moments]
        self._noise = noise = _variance(_NOISE, 0.0, *sums[:3])
        self._specialisation = _variance(_SPECIALISATION, noise, *sums[3:6])
        self._bluff = _variance(_BLUFF, noise, *sums[6:9])
        self.dispersion = dispersion(sums[0], sums[9], 1.0)

    @property
    def prior_strength(self) -> float:
        """The results that a claim is worth."""
        return min(max(self._noise / (self._specialisation + self._bluff), _WEAKEST), _STRONGEST)

    def doubt(self, weight: float) -> float:
        """The standard error of a mean of this many results."""
        return math.sqrt(self._noise / weight)

    def _count(self, share: _Share, sign: int) -> None:
        self._moments = [total + sign * own for total, own in zip(self._moments, share.moments)]
        for skill, own in share.votes.items():
            agents, *sums = self._votes.pop(skill, (0, 0, 0, 0))
            votes, scored, claimed = (total + sign * part for total, part in zip(sums, own))
            if agents + sign:
                self._votes[skill] = agents + sign, votes, scored, claimed

    def pulled_claim(self, agent_id: str, skill: str, claim: float) -> float:
        """The discounted claim, moved by how the other agents' claims to the skill have held up.

        It is scaled rather than drawn to their mean, which would hide who claims most.
        """
        claim = discounted(claim)
        if skill not in self._votes:
            return claim
        _, votes, scored, claimed = self._votes[skill]
        if agent_id in self._shares:
            vote, own_score, own_claim = self._shares[agent_id].votes.get(skill, (0, 0, 0))
            votes, scored, claimed = votes - vote, scored - own_score, claimed - own_claim
        if scored < claimed:
            return claim * (
                1.0 - _FLEET_PULL * (claimed - scored) / (claimed + _CLAIM_VOTES * claim)
            )
        short, lacking = 1.0 - claim, max(votes - claimed, 0)
        return claim + short * _FLEET_PULL * (scored - claimed) / (lacking + _CLAIM_VOTES * short)

    def beliefs(
        self,
        agent_id: str,
        claims: Mapping[str, float],
        results: Mapping[str, Results],
        skills: Iterable[str],
    ) -> list[tuple[float, float, float]]:
        """The mean, strength and standard error of the belief in each of these skills."""
        noise, specialisation = self._noise, self._specialisation
        hints = {}  # skill -> its pulled claim, the precision of its hint at the level, the hint
        precision, level = 1.0 / self._bluff, 0.0
        for skill, own in results.items():
            if skill not in claims:
                continue
            certainty = 1.0 / (specialisation + noise / own.tally.weight)
            claim = self.pulled_claim(agent_id, skill, claims[skill])
            hint = certainty * (own.mean - claim)
            hints[skill] = claim, certainty, hint
            precision, level = precision + certainty, level + hint

        beliefs = []
        for skill in skills:
            if skill in hints:
                own, (prior, certainty, hint) = results[skill], hints[skill]
            else:
                own, certainty, hint = NO_RESULTS, 0.0, 0.0
                prior = self.pulled_claim(agent_id, skill, claims[skill])
            least, prior = _LEAST_KEPT * prior, prior + (level - hint) / (precision - certainty)
            prior = least if prior < least else prior
            prior = _LOWEST if prior < _LOWEST else _HIGHEST if prior > _HIGHEST else prior
            strength = noise / (specialisation + 1.0 / (precision - certainty))
            doubt = math.sqrt(noise / (strength + own.tally.weight))
            if strength < _WEAKEST or own.changed:  # after a change, the past is a poor guide
                strength = _WEAKEST
            elif strength > _STRONGEST:
                strength = _STRONGEST
            weight = own.tally.weight
            mean = (strength * prior + weight * own.mean) / (strength + weight) if weight else prior
            beliefs.append((mean, strength + weight, doubt))
        return beliefs


def _variance(
    prior: tuple[float, float], noise: float, squares: float, samples: float, noisiness: float
) -> float:
    """By the method of moments. Noise alone would make the squares `noise * noisiness`."""
    guess, worth = prior
    return (max(squares - noisiness * noise, 0.0) + guess * worth) / (samples + worth)


def _share_of(claims: Mapping[str, float], results: Mapping[str, Results]) -> _Share:
    tallies = [own.tally for own in results.values()]
    votes = [_vote(tally.weight) for tally in tallies]
    surprises = [own.mean - discounted(claims[skill]) for skill, own in results.items()]
    all_votes, weight = sum(votes), sum(tally.weight for tally in tallies)
    level = sum(map(mul, votes, surprises)) / all_votes
    # A few results on a skill are mostly noise, so they say little of how agents specialise.
    says = [tally.weight / (tally.weight + _HALF_SAY) for tally in tallies]
    all_says = sum(says)
    centre = sum(map(mul, says, surprises)) / all_says
    freedoms = [say * (1.0 - say / all_says) for say in says]
    # Each is a sum of squares, its samples and its noisiness.
    between_results = (
        sum(tally.squares for tally in tallies),
        sum(max(tally.weight - 1.0, 0.0) for tally in tallies),
        0.0,
    )
    between_skills = (
        sum(say * (surprise - centre) ** 2 for say, surprise in zip(says, surprises)),
        sum(freedoms),
        sum(freedom / tally.weight for freedom, tally in zip(freedoms, tallies)),
    )
    from_claims = _vote(weight) * level**2, _vote(weight), _vote(weight) / weight
    coin_squares = sum(own.tally.weight * own.mean * (1.0 - own.mean) for own in results.values())
    moments = *between_results, *between_skills, *from_claims, coin_squares
    by_skill = {
        skill: (
            round(vote / _UNIT),
            round(vote * own.mean / _UNIT),
            round(vote * discounted(claims[skill]) / _UNIT),
        )
        for vote, (skill, own) in zip(votes, results.items())
    }
    return _Share(by_skill, [round(moment / _UNIT) for moment in moments])
