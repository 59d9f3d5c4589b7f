from fractions import Fraction
from itertools import pairwise

from arithmetic import evaluate, trim
from checker.fields import Data, Field, require

SCOPE = "instance"


def count_real_roots(f: list[int]) -> int:
    """By Sturm's theorem."""
    chain = [[Fraction(c) for c in f], [Fraction(i * c) for i, c in enumerate(f)][1:]]
    while len(chain[-1]) > 1:
        rest, divisor = chain[-2:]
        while (shift := len(rest) - len(divisor)) >= 0:
            ratio = rest[-1] / divisor[-1]
            rest = trim(rest[:shift] + [a - ratio * b for a, b in zip(rest[shift:], divisor, strict=True)])
        chain.append([-c for c in rest])
    left, right = ([g[-1] * sign ** (len(g) - 1) > 0 for g in chain] for sign in (-1, 1))
    return sum(a != b for a, b in pairwise(left)) - sum(a != b for a, b in pairwise(right))


def cells(data: Data, result: Field) -> list[tuple[Fraction, Fraction]]:
    scale = 10 ** data["digits"]
    return [(Fraction(x, scale), Fraction(x + 1, scale)) for x in result["scaled_roots"].integers()]


def check_result(data: Data, result: Field) -> None:
    found = cells(data, result)
    require(len(found) == count_real_roots(data["polynomial"]), "there is another number of real roots")
    for low, high in found:
        require(changes_sign(data, low, high), "a value is not the floor of a scaled root")
    require(all(a < b for a, b in pairwise(found)), "the roots repeat or are out of order")


def changes_sign(data: Data, low: Fraction, high: Fraction) -> bool:
    return low < high and evaluate(data["polynomial"], low) * evaluate(data["polynomial"], high) < 0


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    found = cells(data, result)
    for index, field in enumerate(evidence["intervals"].items(len(found))):
        low, high = field.rationals(2)
        held = [i for i, (start, end) in enumerate(found) if changes_sign(data, max(low, start), min(high, end))]
        require(held == [index], f"{field.path} does not hold its root alone")
