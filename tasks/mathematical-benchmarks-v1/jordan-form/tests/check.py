from fractions import Fraction
from itertools import pairwise
from math import lcm

from checker.fields import Data, Field, require
from matrices import determinant, dot

SCOPE = "instance"


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    size, blocks, basis = len(data["matrix"]), [], []
    for chain in evidence["chains"].items():
        eigenvalue, vectors = chain["eigenvalue"].integer(), [v.rationals(size) for v in chain["vectors"].items()]
        require(vectors, f"{chain.path} is empty")
        for before, vector in pairwise([[Fraction()] * size, *vectors]):
            expected = [eigenvalue * x + y for x, y in zip(vector, before, strict=True)]
            require([dot(row, vector) for row in data["matrix"]] == expected, f"{chain.path} is not a Jordan chain")
            scale = lcm(*(x.denominator for x in vector))
            basis.append([int(x * scale) for x in vector])
        blocks.append([eigenvalue, len(vectors)])
    require(len(basis) == size and determinant(basis), "the vectors are not a basis")
    require(sorted(result["blocks"].matrix(None, 2)) == sorted(blocks), "the chains give other blocks")
