"""The range that goes with an estimate."""

import math
from statistics import NormalDist

# Every range is one of 90%, which reaches this many standard deviations each way.
DEVIATIONS = NormalDist().inv_cdf(0.95)


def with_range(
    estimate: float, margin: float, least: float = -math.inf, most: float = math.inf
) -> dict[str, float]:
    figures = {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}
    return {name: min(max(figure, least), most) for name, figure in figures.items()}
