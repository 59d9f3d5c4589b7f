from itertools import pairwise
from math import gcd

from checker.fields import Data, Field, require
from matrices import determinant, diagonal, multiply

SCOPE = "instance"


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    size = len(data["matrix"])
    entries = result["diagonal"].integers(size, 0)
    require(all(gcd(a, b) == a for a, b in pairwise(entries)), "an entry does not divide the next")
    left, right = evidence["left"].matrix(size, size), evidence["right"].matrix(size, size)
    require(multiply(multiply(left, data["matrix"]), right) == diagonal(entries), "U A V is another matrix")
    require(abs(determinant(left) * determinant(right)) == 1, "a transformation is not unimodular")
