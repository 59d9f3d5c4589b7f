from functools import reduce
from itertools import accumulate

from arithmetic import is_prime, times
from checker.fields import Data, Field, require
from matrices import rank

SCOPE = "instance"


def irreducible(f: list[int], p: int) -> bool:
    """Berlekamp's test: the Frobenius map of the quotient ring is one to one, and fixes only the constants."""
    degree = len(f) - 1

    def product(g: list[int], h: list[int]) -> list[int]:
        whole = times(g, h) + [0] * degree
        for top in reversed(range(degree, len(whole))):
            for i in range(degree):
                whole[top - degree + i] -= whole[top] % p * f[i]
        return [c % p for c in whole[:degree]]

    image = [1]
    for bit in f"{p:b}":
        image = product(product(image, image), [0, 1] if bit == "1" else [1])
    frobenius = list(accumulate([image] * (degree - 1), product, initial=product([1], [1])))
    moved = [[c - (i == j) for j, c in enumerate(row)] for i, row in enumerate(frobenius)]
    return rank(frobenius, p) == degree and rank(moved, p) == degree - 1


def check_result(data: Data, result: Field) -> None:
    factors = result["factors"].matrix(None, None)
    require(all(len(f) > 1 and f[-1] == 1 for f in factors), "a factor is constant or not monic")
    require(sum(len(f) - 1 for f in factors) == len(data["polynomial"]) - 1, "the degrees do not add up")
    require(reduce(times, factors) == data["polynomial"], "the factors have another product")
    # Each irreducible factor of this input stays irreducible modulo some prime below 200.
    require(all(any(irreducible(f, p) for p in range(200) if is_prime(p)) for f in factors), "a factor is reducible")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    factors = result["factors"].matrix(None, None)
    for f, p in zip(factors, evidence["primes"].integers(len(factors), 2, 999_999), strict=True):
        require(is_prime(p) and irreducible(f, p), f"{p} does not show its factor to be irreducible")
