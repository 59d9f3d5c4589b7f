"""Build each n from powers of the primes p for which p - 1 divides the totient."""

from collections.abc import Iterator
from math import prod

from answer import INPUT, submit
from primes import factor

divisors = {1}
for q in factor(INPUT["totient"]):
    divisors |= {q * divisor for divisor in divisors}
PRIMES = sorted(divisor + 1 for divisor in divisors if len(factor(divisor + 1)) == 1)


def preimages(totient: int, start: int) -> Iterator[list[int]]:
    if totient == 1:
        yield []
    for index, p in enumerate(PRIMES[start:], start):
        power = [p]
        while totient % (part := prod(power) // p * (p - 1)) == 0:
            yield from (power + rest for rest in preimages(totient // part, index + 1))
            power = [*power, p]


found = sorted(preimages(INPUT["totient"], 0), key=prod)
submit({"numbers": [prod(primes) for primes in found]}, {"factorisations": found})
