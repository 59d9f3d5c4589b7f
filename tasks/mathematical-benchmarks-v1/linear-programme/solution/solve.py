"""The simplex method with Bland's rule, from the origin."""

from fractions import Fraction

from answer import INPUT, submit
from linear import pivot

m, n = len(INPUT["b"]), len(INPUT["c"])
rows = [[*row, *(i == j for j in range(m)), INPUT["b"][i]] for i, row in enumerate(INPUT["A"])]
tableau = [[Fraction(entry) for entry in row] for row in [*rows, [-c for c in INPUT["c"]] + [0] * (m + 1)]]
basic = list(range(n, n + m))
while improving := [j for j in range(n + m) if tableau[m][j] < 0]:
    column = improving[0]
    *_, row = min((tableau[i][-1] / tableau[i][column], basic[i], i) for i in range(m) if tableau[i][column] > 0)
    pivot(tableau, row, column)
    basic[row] = column
x = [tableau[basic.index(j)][-1] if j in basic else 0 for j in range(n)]
submit({"maximum": tableau[m][-1]}, {"x": x, "y": tableau[m][n:-1]}, claim="linear-optimum")
