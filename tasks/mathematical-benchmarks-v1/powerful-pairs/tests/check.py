from math import isqrt

from checker.fields import Data, Field, require

SCOPE = "bounded"


def powerful(top: int) -> set[int]:
    """By multiplying up powers of distinct primes."""
    root = isqrt(top)
    composite = {multiple for d in range(2, isqrt(root) + 1) for multiple in range(d * d, root + 1, d)}
    primes = [p for p in range(2, root + 1) if p not in composite]
    found = [(1, 0)]
    for n, start in found:
        for index in range(start, len(primes)):
            larger = n * primes[index] ** 2
            if larger > top:
                break
            while larger <= top:
                found.append((larger, index + 1))
                larger *= primes[index]
    return {n for n, _ in found}


def check_result(data: Data, result: Field) -> None:
    known = powerful(data["limit"] + data["gap"])
    expected = sorted(n for n in known if n + data["gap"] in known)
    require(sorted(result["numbers"].integers()) == expected, "those are not the pairs")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    numbers = result["numbers"].integers()
    for n, field in zip(numbers, evidence["forms"].items(len(numbers)), strict=True):
        a, b, c, d = field.integers(4, 1)
        require((a**2 * b**3, c**2 * d**3) == (n, n + data["gap"]), f"{field.path} gives other numbers")
