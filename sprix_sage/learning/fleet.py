"""Trust in an agent for a skill: its own scores, and a prior drawn from everyone else's.

The prior is the probit of the claim, moved by how the fleet does against its claims, how the skill
differs from the fleet, what the agent's price suggests, and how it did on its other skills. Each
move is a weighted mean that shrinks toward nothing. All of it follows from the records as they
stand, so neither the order of results nor a revision leaves any trace.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from ..model.value import quickly
from .beliefs import NO_TALLY, Tally, chance_of, density, dispersion, probit

# Agents round their claims up, and the more so the higher they are.
_CLAIM_KEPT = 0.8
# Variances in probits, near those of four public sets of results: of a fleet around its claims, of
# a skill around its fleet, of an agent around its peers, and of one skill around its agent.
_FLEET, _SKILL, _AGENT, _PAIR = 0.15, 0.09, 0.14, 0.03
# However well one agent is known, it tells no more of the others than a sample with this variance.
_PEER = 0.3
# The last of the four is measured for each agent, and its guess is worth this many known skills.
_PAIR_GUESS_WEIGHT = 1.0
# Some agents are nothing like their prior. So what a record's squared distance from it has beyond
# this many times the expected is added to the prior's variance.
_OUTLYING = 1.5
# Agents that have done alike on the same skills are pooled: the last two variances shrink with the
# one that they show. The guess at it is worth this many known agents, and this share always stays.
_LIKENESS_GUESS_WEIGHT, _LEAST_DIFFERENCE = 1.0, 0.15
# Probits for each unit of log price, until the fleet shows otherwise, and the variance of that.
_SLOPE, _SLOPE_VARIANCE = 0.2, 0.04
# A price is read as no more than twenty times the others', or a twentieth: it may be a mere guess.
_FARTHEST_PRICE = 3.0
# A claim this many probits under the others' bears half of their shortfall.
_MODESTY = 0.5
# No prior is surer than 99% either way, or counts for less than one result.
_SUREST_PRIOR, _WEAKEST_PRIOR = 2.33, 1.0
# Sums are whole numbers of this unit, so they do not depend on the order of updates.
_UNIT_BITS = 48
_UNIT = 2.0**-_UNIT_BITS
# Those variances as weights: of no surprise at all, and of the fleet's for one skill.
_FLEET_VOTES, _FROM_FLEET = 1.0 / (_FLEET * _UNIT), 1.0 / _SKILL


def discounted(claim: float) -> float:
    return 0.5 + _CLAIM_KEPT * (claim - 0.5) if claim > 0.5 else claim


@lru_cache(4096)  # agents mostly claim round figures
def claimed_level(claim: float) -> float:
    return max(probit(discounted(claim)), -_SUREST_PRIOR)


class Reading(NamedTuple):
    """One agent's scores on one skill, as a measurement in probits."""

    tally: Tally
    claim: float
    log_price: float | None
    level: float
    noise: float  # the variance of that level

    @classmethod
    def of(cls, tally: Tally, claim: float, log_price: float | None) -> "Reading":
        level, near = tally.level(chance_of(claimed_level(claim)))
        slope, steadiness = density(probit(near)), dispersion(tally.middling, tally.coin_squares)
        noise = steadiness * near * (1.0 - near) / (tally.weight * slope * slope)
        return quickly(cls, (tally, claim, log_price, level, noise))


Readings = Mapping[str, Reading]  # by skill


class Belief(NamedTuple):
    mean: float
    strength: float  # in results of pass or fail
    dispersion: float  # of its scores: near 0 if they are steady, and 1 if they are pass or fail
    prior: float  # the mean, if it had no scores of its own


# The weight, surprise, claim, priced weight and price of some votes, as floats: quicker to read.
_Sums = tuple[float, ...]
_NO_SUMS = (0.0,) * 5


class _Votes(NamedTuple):
    """Weighted sums of surprises, which are levels less their claims', and of log prices."""

    weight: float = 0
    surprise: float = 0
    claim: float = 0
    # Over those that have a price.
    priced: float = 0
    priced_surprise: float = 0
    price: float = 0
    price_squares: float = 0
    products: float = 0

    @classmethod
    def of(cls, surprise: float, claim: float, noise: float, price: float | None) -> "_Votes":
        weight = 1.0 / (_PEER + noise)
        terms = [1.0, surprise, claim]
        if price is not None:
            terms += 1.0, surprise, price, price * price, price * surprise
        return cls(*[round(weight * term / _UNIT) for term in terms])

    def plus(self, added: "_Votes", removed: "_Votes") -> "_Votes":
        return quickly(_Votes, tuple([a + b - c for a, b, c in zip(self, added, removed)]))

    @property
    def rounded(self) -> _Sums:
        weight, surprise, claim, priced, _, price, _, _ = self
        return weight * _UNIT, surprise * _UNIT, claim * _UNIT, priced * _UNIT, price * _UNIT

    @property
    def comoments(self) -> tuple[int, int]:
        """Of price with itself and with surprise, each around its mean."""
        _, _, _, weight, surprise, price, squares, products = map(int, self)
        if not weight:
            return 0, 0
        return squares - price * price // weight, products - price * surprise // weight


_NO_VOTES = _Votes()


class _Scatter(NamedTuple):
    """Sums of surprises on one skill, each counted by how well it is measured."""

    say: int = 0
    say_squares: int = 0
    surprise: int = 0
    squares: int = 0
    noise: int = 0

    @classmethod
    def of(cls, surprise: float, noise: float) -> "_Scatter":
        say = ((_AGENT + _PAIR) / (_AGENT + _PAIR + noise)) ** 2
        units, sums = say / _UNIT, (1.0, say, surprise, surprise * surprise, noise)
        return quickly(cls, tuple([int(units * each) for each in sums]))

    @property
    def moments(self) -> tuple[int, int]:
        """The degrees of freedom, and the squares around the mean that noise does not explain."""
        say, say_squares, surprise, squares, noise = self
        if not say:
            return 0, 0
        freedom = say - (say_squares << _UNIT_BITS) // say
        return freedom, squares - (surprise * surprise + noise * freedom) // say


_NO_SCATTER = _Scatter()


class _Share(NamedTuple):
    """One agent's part of the fleet's sums."""

    readings: Readings
    by_skill: Mapping[str, _Votes]
    rounded: Mapping[str, _Sums]
    overall: _Votes  # one vote, however many skills it has
    middling: int
    coin_squares: int
    scatter: Mapping[str, _Scatter]


_NO_SHARE = _Share({}, {}, {}, _NO_VOTES, 0, 0, {})


class Fleet:
    def __init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._by_skill: dict[str, _Votes] = {}
        self._rounded: dict[str, _Sums] = {}
        self._agents: Counter[str] = Counter()
        self._overall = self._all_pairs = _NO_VOTES
        self._price_squares = self._products = self._middling = self._coin_squares = 0
        self._slope, self.dispersion, self._usual_claim = _SLOPE, 1.0, 0.0
        self._usual_price: float | None = None
        self._scatter: dict[str, tuple[_Scatter, int, int]] = {}  # by skill, with its moments
        self._freedom = self._spread = 0
        self._difference = 1.0  # between agents, as a share of the variance that was guessed

    def agents_tried(self, skill: str) -> int:
        return self._agents[skill]

    def enter(self, agent_id: str, readings: Readings) -> None:
        """Count these readings in place of the agent's earlier ones."""
        old = self._shares.pop(agent_id, _NO_SHARE)
        new = _share_of(readings, old)
        if readings:
            self._shares[agent_id] = new
        for skill in {*old.by_skill, *new.by_skill}:
            added, removed = new.by_skill.get(skill, _NO_VOTES), old.by_skill.get(skill, _NO_VOTES)
            if added is not removed:
                self._recount(skill, added, removed)
                self._rescatter(skill, new.scatter.get(skill), old.scatter.get(skill))
                self._agents[skill] += (skill in new.by_skill) - (skill in old.by_skill)
        self._overall = overall = self._overall.plus(new.overall, old.overall)
        self._middling += new.middling - old.middling
        self._coin_squares += new.coin_squares - old.coin_squares

        self.dispersion = dispersion(self._middling * _UNIT, self._coin_squares * _UNIT)
        self._usual_claim = overall.claim / (overall.weight or 1)
        self._usual_price = overall.price / overall.priced if overall.priced else None
        # Each skill repeats the same agents, so together they have the say of one.
        say = _UNIT * self._overall.weight / (self._all_pairs.weight or 1)
        squares, held = say * max(self._price_squares, 0), 1.0 / _SLOPE_VARIANCE
        self._slope = (say * self._products + held * _SLOPE) / (squares + held)

    def _recount(self, skill: str, added: _Votes, removed: _Votes) -> None:
        before = self._by_skill.get(skill, _NO_VOTES)
        self._by_skill[skill] = after = before.plus(added, removed)
        self._rounded[skill] = after.rounded
        (old_squares, old_products), (squares, products) = before.comoments, after.comoments
        self._price_squares += squares - old_squares
        self._products += products - old_products
        self._all_pairs = self._all_pairs.plus(added, removed)

    def _rescatter(self, skill: str, added: _Scatter | None, removed: _Scatter | None) -> None:
        before, old_freedom, old_spread = self._scatter.get(skill, (_NO_SCATTER, 0, 0))
        terms = zip(before, added or _NO_SCATTER, removed or _NO_SCATTER)
        after = quickly(_Scatter, tuple([a + b - c for a, b, c in terms]))
        freedom, spread = after.moments
        self._scatter[skill] = after, freedom, spread
        self._freedom += freedom - old_freedom
        self._spread += spread - old_spread
        found = self._spread * _UNIT / (_AGENT + _PAIR) + _LIKENESS_GUESS_WEIGHT
        found /= self._freedom * _UNIT + _LIKENESS_GUESS_WEIGHT
        self._difference = min(max(found, _LEAST_DIFFERENCE), 1.0)

    def beliefs(
        self,
        agent_id: str,
        claims: Mapping[str, float],
        readings: Readings,
        asked: Iterable[tuple[str, float | None]],
    ) -> list[Belief]:
        """The belief for each skill that is asked about, with the log of the agent's price."""
        share, expected = self._shares.get(agent_id, _NO_SHARE), {}
        overall, own, votes = self._overall, share.overall, share.rounded
        fleet = (overall.surprise - own.surprise) / (overall.weight - own.weight + _FLEET_VOTES)
        measured = 0.0
        for skill, (_, claim, log_price, _, noise) in readings.items():
            claim, measured = claims.get(skill, claim), measured + 1.0 / noise
            expected[skill] = self._expected(skill, claim, log_price, fleet, votes.get(skill))
        pair = _specialisation(readings, expected) if len(readings) > 1 else _PAIR
        difference = 1.0
        if self._difference < 1.0:  # only its own results show that an agent is one of those
            measured *= _AGENT + _PAIR
            difference -= (1.0 - self._difference) * (measured / (measured + 1.0)) ** 2
        pair, precision, pull = pair * difference, 1.0 / (_AGENT * difference), 0.0
        for skill, (_, _, _, level, noise) in readings.items():
            precision += 1.0 / (pair + noise)
            pull += (level - expected[skill]) / (pair + noise)

        beliefs = []
        for skill, log_price in asked:
            if skill in readings:  # its own scores count once, below
                tally, _, _, level, noise = readings[skill]
                prior, certainty = expected[skill], 1.0 / (pair + noise)
                elsewhere = precision - certainty
                prior += (pull - certainty * (level - prior)) / elsewhere
                variance = pair + 1.0 / elsewhere
                doubt = variance / difference
                if (outlying := (level - prior) ** 2 - _OUTLYING * (doubt + noise)) > 0.0:
                    variance, doubt = variance + outlying, doubt + outlying
            else:
                tally, variance = NO_TALLY, pair + 1.0 / precision
                prior = self._expected(skill, claims[skill], log_price, fleet, votes.get(skill))
                prior, doubt = prior + pull / precision, variance / difference
            beliefs.append(self._updated(prior, variance, doubt, tally))
        return beliefs

    def _expected(
        self, skill: str, claim: float, log_price: float | None, fleet: float, own: _Sums | None
    ) -> float:
        """The level of a stranger with this claim and price, by the other agents' results."""
        peers, surprise, claimed, priced, price = self._rounded.get(skill, _NO_SUMS)
        if own:
            peers, surprise, claimed = peers - own[0], surprise - own[1], claimed - own[2]
            priced, price = priced - own[3], price - own[4]
        level, shift = (
            claimed_level(claim),
            (surprise + fleet * _FROM_FLEET) / (peers + _FROM_FLEET),
        )
        if shift < 0.0:
            # Others' boasts count less against one who claims less, so liars cannot bury it.
            boast = (claimed + self._usual_claim * _FROM_FLEET) / (peers + _FROM_FLEET) - level
            if boast > 0.0:
                shift /= 1.0 + (boast / _MODESTY) ** 2
        if log_price is None or self._usual_price is None:
            return level + shift
        dearness = log_price - (price + self._usual_price * _FROM_FLEET) / (priced + _FROM_FLEET)
        if not -_FARTHEST_PRICE < dearness < _FARTHEST_PRICE:
            dearness = math.copysign(_FARTHEST_PRICE, dearness)
        return level + shift + self._slope * dearness

    def _updated(self, level: float, variance: float, doubt: float, tally: Tally) -> Belief:
        """A Beta prior with the same mean and spread, after these scores.

        Its strength follows from `doubt`, the variance before pooling. So one agent that is unlike
        all the others is still worth a trial.
        """
        if not -_SUREST_PRIOR < level < _SUREST_PRIOR:
            level = math.copysign(_SUREST_PRIOR, level)
        prior, slope, noise = chance_of(level), density(level), self.dispersion
        strength = prior * (1.0 - prior) / (slope * slope * doubt)
        if not tally.weight:
            return quickly(Belief, (prior, strength, noise, prior))
        (weight, _, middling), scored = tally, tally.mean
        noise = dispersion(middling, weight * scored * (1.0 - scored), noise)
        worth = strength * noise * doubt / variance
        worth = worth if worth > _WEAKEST_PRIOR else _WEAKEST_PRIOR
        mean = prior + (scored - prior) * weight / (worth + weight)
        return quickly(Belief, (mean, strength + weight / noise, noise, prior))


def _specialisation(readings: Readings, expected: Mapping[str, float]) -> float:
    """The variance of an agent's skills around its own level, by the method of moments."""
    says = says_squared = total = squares = noise = 0.0
    for skill, (_, _, _, level, own_noise) in readings.items():
        say, error = (_PAIR / (_PAIR + own_noise)) ** 2, level - expected[skill]
        says += say
        says_squared += say * say
        total += say * error
        squares += say * error * error
        noise += say * own_noise
    freedom = says - says_squared / says
    spread = max(squares - (total * total + noise * freedom) / says, 0.0)
    return (spread + _PAIR_GUESS_WEIGHT * _PAIR) / (freedom + _PAIR_GUESS_WEIGHT)


def _share_of(readings: Readings, old: _Share) -> _Share:
    if not readings:
        return _NO_SHARE
    by_skill, rounded, scatter = {}, {}, {}
    weight = surprise = claims = priced = price = precision = middling = coin_squares = 0.0
    for skill, reading in readings.items():
        tally, claim, log_price, level, noise = reading
        if old.readings.get(skill) is reading:
            votes = by_skill[skill] = old.by_skill[skill]
            rounded[skill], scatter[skill] = old.rounded[skill], old.scatter[skill]
        else:
            claimed = claimed_level(claim)
            votes = by_skill[skill] = _Votes.of(level - claimed, claimed, noise, log_price)
            rounded[skill], scatter[skill] = votes.rounded, _Scatter.of(level - claimed, noise)
        weight, surprise = weight + votes.weight, surprise + votes.surprise
        claims, priced, price = claims + votes.claim, priced + votes.priced, price + votes.price
        precision += 1.0 / noise
        middling, coin_squares = middling + tally.middling, coin_squares + tally.coin_squares
    means = surprise / (weight or 1), claims / (weight or 1)
    overall = _Votes.of(*means, 1.0 / precision, price / priced if priced else None)
    steadiness = round(middling / _UNIT), round(coin_squares / _UNIT)
    return _Share(readings, by_skill, rounded, overall, *steadiness, scatter)


def own_scores(claims: Mapping[str, float], readings: Readings) -> dict[str, float]:
    """What the agent's own results make of its claims, with no fleet, on the scale of claims."""
    beliefs = _NO_FLEET.beliefs("", claims, readings, [(skill, None) for skill in claims])
    means = {skill: belief.mean for skill, belief in zip(claims, beliefs)}
    return {
        s: 0.5 + (mean - 0.5) / _CLAIM_KEPT if mean > 0.5 else mean for s, mean in means.items()
    }


_NO_FLEET = Fleet()
