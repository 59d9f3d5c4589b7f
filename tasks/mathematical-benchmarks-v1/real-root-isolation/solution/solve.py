"""Between two roots of the derivative the polynomial is monotone, so bisect there, on a fine grid of integers."""

from fractions import Fraction
from functools import reduce
from itertools import pairwise

from answer import INPUT, submit

GUARD = 10**10
SCALE = 10 ** INPUT["digits"] * GUARD


def roots(f: list[int], bound: int) -> list[int]:
    """The grid point just below each sign change."""
    if len(f) == 1:
        return []

    def positive(x: int) -> bool:
        return reduce(lambda value, c: value * x + c, reversed(f)) > 0

    found = []
    for low, high in pairwise([-bound, *roots([i * c for i, c in enumerate(f)][1:], bound), bound]):
        if (side := positive(low)) != positive(high):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if positive(middle) == side else (low, middle)
            found.append(low)
    return found


f = INPUT["polynomial"]
below = roots([c * SCALE ** (len(f) - 1 - i) for i, c in enumerate(f)], SCALE * sum(map(abs, f)))
intervals = [[Fraction(x, SCALE), Fraction(x + 1, SCALE)] for x in below]
submit({"scaled_roots": [x // GUARD for x in below]}, {"intervals": intervals})
