"""The types of a value's fields. Each carries its check, so that a field is declared once.

`Amount | None`, `Mapping[str, Amount]` and `tuple[Amount, ...]` are checked as they read.
"""

from collections.abc import Collection
from typing import Annotated, Any

from . import checks
from .media import media_types

Id = Annotated[str, checks.identifier]
Ids = Annotated[tuple[str, ...], checks.distinct]
Pair = Annotated[tuple[str, str], checks.pair]
# A caller may pass any collection for these three.
OrderedNames = Annotated[Collection[str], checks.distinct]
Names = Annotated[Collection[str], checks.name_set]
MediaTypes = Annotated[Collection[str], media_types]

# Enough to describe a step, and few enough that learning from one stays quick.
MAX_TAGS = 16
Tags = Annotated[
    Collection[str],
    lambda tags, field: checks.name_set(
        checks.each(checks.identifier, MAX_TAGS)(tags, field), field
    ),
]

Fraction = Annotated[float, checks.fraction]
Score = Annotated[float, checks.score]
Amount = Annotated[float, checks.amount]
Positive = Annotated[float, checks.positive]
Signed = Annotated[float, checks.signed]
Limit = Annotated[float, checks.limit]
# Sums and products of amounts, which may pass the limit on any one of them.
Finite = Annotated[float, checks.finite]
Total = Annotated[float, checks.non_negative]

Count = Annotated[int, checks.count]
AtLeastOne = Annotated[int, checks.integer(1)]
JsonData = Annotated[Any, checks.json_value]
