from collections import Counter
from math import perm

from arithmetic import evaluate
from checker.fields import Data, Field, require
from graphs import graph

SCOPE = "general"


def colourings(data: Data) -> list[int]:
    """P(0), ..., P(order): by inclusion and exclusion over the independence polynomials of all vertex sets.

    A polynomial is held as its value at 2^64, whose digits are its coefficients.
    """
    order = data["vertices"]
    independent = [1]
    for around in graph(order, data["edges"]):
        apart = ~sum(1 << w for w in around)
        independent += [value + (independent[subset & apart] << 64) for subset, value in enumerate(independent)]
    weights: Counter[int] = Counter()
    for subset, value in enumerate(independent):
        weights[value] += (-1) ** (order - subset.bit_count())
    totals, modulus = [0] * (order + 1), 1 << 64 * (order + 1)
    for value, weight in weights.items():
        power = 1
        for k in range(order + 1):
            totals[k] += weight * (power >> 64 * order)
            power = power * value & modulus - 1
    return totals


def check_result(data: Data, result: Field) -> None:
    polynomial = result["polynomial"].integers(data["vertices"] + 1)
    for k, expected in enumerate(colourings(data)):
        require(evaluate(polynomial, k) == expected, f"P({k}) is not the number of colourings")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    partitions = evidence["partitions"].integers(data["vertices"] + 1)
    for k in range(len(partitions)):
        total = sum(number * perm(k, j) for j, number in enumerate(partitions))
        require(total == evaluate(result["polynomial"].integers(), k), f"the partitions do not give P({k})")
