"""Exact matrix arithmetic for the verifiers."""

from collections.abc import Sequence
from fractions import Fraction

type Number = int | Fraction
type Matrix = Sequence[Sequence[Number]]


def diagonal[N: Number](entries: Sequence[N]) -> list[list[N | int]]:
    return [[entry if i == j else 0 for j in range(len(entries))] for i, entry in enumerate(entries)]


def dot(left: Sequence[Number], right: Sequence[Number]) -> Number:
    return sum(a * b for a, b in zip(left, right, strict=True))


def transpose(matrix: Matrix) -> list[list[Number]]:
    return [list(column) for column in zip(*matrix, strict=True)]


def multiply(left: Matrix, right: Matrix) -> list[list[Number]]:
    columns = transpose(right)
    return [[dot(row, column) for column in columns] for row in left]


def determinant(matrix: Sequence[Sequence[int]]) -> int:
    """By Bareiss's fraction-free elimination."""
    rows, sign, previous = [list(row) for row in matrix], 1, 1
    while rows:
        index = next((i for i, row in enumerate(rows) if row[0]), None)
        if index is None:
            return 0
        pivot, *top = rows.pop(index)
        rows = [[(pivot * a - first * b) // previous for a, b in zip(row, top, strict=True)] for first, *row in rows]
        sign, previous = sign * (-1) ** index, pivot
    return sign * previous


def rank(matrix: Sequence[Sequence[int]], prime: int) -> int:
    """The rank modulo a prime."""
    rows, found = [[entry % prime for entry in row] for row in matrix], 0
    while rows:
        top = rows.pop()
        column = next((j for j, entry in enumerate(top) if entry), None)
        if column is not None:
            found += 1
            rows = [
                [(top[column] * a - row[column] * b) % prime for a, b in zip(row, top, strict=True)]
                if row[column]
                else row
                for row in rows
            ]
    return found
