"""Eliminate in the matrix of the map (u, v) -> u f + v g, with the highest powers first."""

from answer import INPUT, submit
from linear import eliminate

f, g = INPUT["f"][::-1], INPUT["g"][::-1]
m, n = len(f) - 1, len(g) - 1
shifts = [[0] * i + h + [0] * (copies - 1 - i) for h, copies in ((f, n), (g, m)) for i in range(copies)]
rows, _, resultant = eliminate(list(zip(*shifts, [0] * (m + n - 1) + [1], strict=True)))
weights = [row[-1] * resultant for row in rows]
submit({"resultant": resultant}, {"u": weights[:n][::-1], "v": weights[n:][::-1]})
