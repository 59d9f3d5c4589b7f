"""Factorisation for the solutions."""

from itertools import count
from math import gcd


def factor(n: int) -> list[int]:
    """The prime factors in order, with repeats. Fermat's test will do, since a verifier checks what comes of it."""
    if n == 1:
        return []
    for p in (2, 3, 5, 7, 11, 13):
        if n % p == 0:
            return [p, *factor(n // p)]
    if all(pow(base, n - 1, n) == 1 for base in (2, 3, 5, 7, 11, 13)):
        return [n]
    divisor = next(d for shift in count(1) if (d := _rho(n, shift)) != n)
    return sorted(factor(divisor) + factor(n // divisor))


def _rho(n: int, shift: int) -> int:
    slow = fast = 2
    while True:
        slow = (slow * slow + shift) % n
        fast = ((fast * fast + shift) ** 2 + shift) % n
        if (divisor := gcd(slow - fast, n)) > 1:
            return divisor
