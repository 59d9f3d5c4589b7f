from math import isqrt

from checker.fields import Data, Field, require

SCOPE = "instance"


def period(d: int) -> list[int]:
    root = isqrt(d)
    shift, divisor, terms = root, d - root * root, [0]
    while terms[-1] != 2 * root:
        terms.append((root + shift) // divisor)
        shift = terms[-1] * divisor - shift
        divisor = (d - shift * shift) // divisor
    return terms[1:]


def check_result(data: Data, result: Field) -> None:
    block = period(data["d"])
    terms = [isqrt(data["d"]), *block * (1 + len(block) % 2)][:-1]
    x, y = 1, 0
    for term in reversed(terms):
        x, y = term * x + y, x
    require((result["x"].integer(), result["y"].integer()) == (x, y), "that is not the least solution")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    require(evidence["period"].integers() == period(data["d"]), "that is not the period")
