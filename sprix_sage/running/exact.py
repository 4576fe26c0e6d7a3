"""Sums of floats with no rounding, so that they are the same in any order and after a restore."""

# Every float is a whole multiple of two to minus this power.
_FINEST = 1074
_ONE = 1 << _FINEST


def exact(amount: float) -> int:
    """A whole number that stands for the amount, and can be added to others like it."""
    numerator, denominator = amount.as_integer_ratio()
    return numerator << (_FINEST + 1 - denominator.bit_length())


def nearest_float(total: int) -> float:
    return total / _ONE
