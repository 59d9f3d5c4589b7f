from math import isqrt, prod

from arithmetic import is_prime
from checker.fields import Data, Field, require

SCOPE = "instance"


def preimages(totient: int) -> set[int]:
    divisors = {d for small in range(1, isqrt(totient) + 1) if totient % small == 0 for d in (small, totient // small)}
    reached = {(1, 1)}
    for p in filter(is_prime, (d + 1 for d in divisors)):
        powers = [(p**k * p, p**k * (p - 1)) for k in range(totient.bit_length()) if totient % p**k == 0]
        reached |= {(n * power, phi * part) for n, phi in reached for power, part in powers if phi * part in divisors}
    return {n for n, phi in reached if phi == totient}


def check_result(data: Data, result: Field) -> None:
    require(sorted(result["numbers"].integers()) == sorted(preimages(data["totient"])), "those are not the preimages")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    numbers = result["numbers"].integers()
    for n, field in zip(numbers, evidence["factorisations"].items(len(numbers)), strict=True):
        primes = field.integers(None, 2, n)
        require(prod(primes) == n and all(map(is_prime, primes)), f"{field.path} is not the factorisation of {n}")
