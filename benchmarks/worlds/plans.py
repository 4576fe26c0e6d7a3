"""The plans that any policy may choose from."""

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations, product

# The router's default team limit, which binds every other policy too.
MAX_PEERS = 2

Plan = Mapping[str, str]  # the agent for each open step


def every_plan(steps: Collection[str], owner: str, agents: Collection[str]) -> Iterator[Plan]:
    """Each way, once, to share the steps among the owner and at most `MAX_PEERS` others."""
    others = [agent for agent in agents if agent != owner]
    for size in range(MAX_PEERS + 1):
        for peers in combinations(others, size):
            needed = set(peers)
            for takers in product((owner, *peers), repeat=len(steps)):
                if needed.issubset(takers):
                    yield dict(zip(steps, takers))
