"""Rational elimination for the solutions."""

from collections.abc import Sequence
from fractions import Fraction

type Rows = Sequence[Sequence[int | Fraction]]


def pivot(rows: list[list[Fraction]], r: int, c: int) -> None:
    """Make column c the r-th unit vector."""
    top = rows[r] = [entry / rows[r][c] for entry in rows[r]]
    for i, row in enumerate(rows):
        if i != r and row[c]:
            rows[i] = [a - row[c] * b if b else a for a, b in zip(row, top, strict=True)]


def eliminate(matrix: Rows) -> tuple[list[list[Fraction]], list[int], Fraction]:
    """The reduced echelon form, its pivot columns, and the signed product of the pivots."""
    rows = [[Fraction(entry) for entry in row] for row in matrix]
    columns: list[int] = []
    scale = Fraction(1)
    for c in range(len(rows[0])):
        r = len(columns)
        found = next((i for i in range(r, len(rows)) if rows[i][c]), None)
        if found is not None:
            rows[r], rows[found] = rows[found], rows[r]
            scale *= rows[r][c] if found == r else -rows[r][c]
            pivot(rows, r, c)
            columns.append(c)
    return rows, columns, scale


def det(matrix: Rows) -> int:
    _, columns, scale = eliminate(matrix)
    return int(scale) if len(columns) == len(matrix) else 0


def kernel(matrix: Rows) -> list[list[Fraction]]:
    """One vector for each free column, in order, with a 1 there."""
    rows, columns, _ = eliminate(matrix)
    width = range(len(rows[0]))
    return [
        [-rows[columns.index(c)][free] if c in columns else Fraction(c == free) for c in width]
        for free in width
        if free not in columns
    ]


def combination(vectors: Rows, target: Sequence[int]) -> list[Fraction]:
    """Weights with which the vectors add up to the target, which must be in their span."""
    return kernel(list(zip(*vectors, [-entry for entry in target], strict=True)))[-1][:-1]
