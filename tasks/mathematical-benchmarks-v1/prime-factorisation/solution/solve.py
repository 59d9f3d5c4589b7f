"""Pollard's rho, then a primitive root for each prime, smallest primes first."""

from itertools import count

from answer import INPUT, submit
from primes import factor

steps: dict[int, object] = {}


def certify(prime: int) -> None:
    if prime == 2 or prime in steps:
        return
    factors = factor(prime - 1)
    for smaller in factors:
        certify(smaller)
    witness = next(a for a in count(2) if all(pow(a, (prime - 1) // q, prime) != 1 for q in factors))
    steps[prime] = {"prime": prime, "witness": witness, "factors": factors}


primes = factor(int(INPUT["n"]))
for prime in primes:
    certify(prime)
submit({"primes": primes}, {"pratt": list(steps.values())}, claim="prime-factorisation")
