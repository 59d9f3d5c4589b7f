"""Primes and polynomials for the verifiers. A polynomial is its coefficients, constant term first."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import zip_longest

from checker.fields import require

_BASES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)


def is_prime(n: int) -> bool:
    """Miller-Rabin, which these bases make exact below 10^23."""
    require(n < 10**23, "a number is too large to be one of the primes")
    if n < 2 or any(n % base == 0 for base in _BASES):
        return n in _BASES
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    odd = (n - 1) >> twos
    return all(pow(a, odd, n) == 1 or any(pow(a, odd << i, n) == n - 1 for i in range(twos)) for a in _BASES)


def trim[N: (int, Fraction)](f: Sequence[N]) -> list[N]:
    return list(f[: max((i + 1 for i, c in enumerate(f) if c), default=0)])


def add(f: Sequence[int], g: Sequence[int]) -> list[int]:
    return trim([a + b for a, b in zip_longest(f, g, fillvalue=0)])


def times(f: Sequence[int], g: Sequence[int]) -> list[int]:
    h = [0] * (len(f) + len(g))
    for i, a in enumerate(f):
        for j, b in enumerate(g):
            h[i + j] += a * b
    return trim(h)


def evaluate(f: Sequence[int | Fraction], x: int | Fraction) -> int | Fraction:
    value: int | Fraction = 0
    for coefficient in reversed(f):
        value = value * x + coefficient
    return value
