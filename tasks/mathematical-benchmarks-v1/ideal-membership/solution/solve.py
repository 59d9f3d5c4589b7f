"""Solve for the constant and for cofactors of degree 2, as one linear system."""

from itertools import product

from answer import INPUT, submit
from linear import combination


def monomials(degree: int) -> list[tuple[int, ...]]:
    return [powers for powers in product(range(degree + 1), repeat=3) if sum(powers) <= degree]


def vector(polynomial: list[list[int]], shift: tuple[int, ...] = (0, 0, 0)) -> list[int]:
    terms = {(i + shift[0], j + shift[1], k + shift[2]): c for c, i, j, k in polynomial}
    return [terms.get((i, j, k), 0) for i, j, k in monomials(4)]


multiples = [vector(generator, shift) for generator in INPUT["generators"] for shift in monomials(2)]
weights = iter(combination([vector([[1, 0, 0, 0]]), *multiples], vector(INPUT["f"])))
constant = next(weights)
cofactors = [[[c, *shift] for shift in monomials(2) if (c := next(weights))] for _ in INPUT["generators"]]
submit({"constant": constant}, {"cofactors": cofactors})
