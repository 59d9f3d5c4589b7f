"""Pohlig-Hellman, one prime of the order at a time, with baby steps and giant steps."""

from itertools import accumulate
from math import isqrt

from answer import INPUT, submit
from primes import factor

P, BASE, TARGET = (int(INPUT[name]) for name in ("prime", "base", "target"))


def small_logarithm(base: int, target: int, order: int) -> int:
    stride = isqrt(order) + 1
    babies = {value: j for j, value in enumerate(accumulate(range(stride), lambda v, _: v * base % P, initial=1))}
    giant = pow(base, -stride, P)
    giants = accumulate(range(stride), lambda v, _: v * giant % P, initial=target)
    return next(i * stride + babies[value] for i, value in enumerate(giants) if value in babies) % order


order, primes = P - 1, []
for q in factor(P - 1):
    if pow(BASE, order // q, P) == 1:
        order //= q
    else:
        primes.append(q)
exponent, known = 0, 1
for q in primes:
    rest = pow(TARGET * pow(BASE, -exponent, P), order // (known * q), P)
    exponent += known * small_logarithm(pow(BASE, order // q, P), rest, q)
    known *= q
submit({"exponent": exponent}, {"order_primes": primes})
