"""The sum of 1, ..., n is n (n + 1) / 2."""

from fractions import Fraction

from answer import INPUT, submit

constant, slope = INPUT["term"]
formula = [0, constant + Fraction(slope, 2), Fraction(slope, 2)]
previous = [a - b for a, b in zip(formula, [constant, slope, 0], strict=True)]
submit({"polynomial": formula}, {"previous": previous}, scope="general")
