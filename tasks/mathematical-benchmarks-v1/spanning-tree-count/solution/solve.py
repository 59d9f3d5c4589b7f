"""Kirchhoff's theorem, on the Laplacian without vertex 0."""

from answer import INPUT, submit
from linear import eliminate

others, edges = range(1, INPUT["vertices"]), INPUT["edges"]
laplacian = [
    [sum(v in edge for edge in edges) if v == w else -(sorted((v, w)) in edges) for w in others] for v in others
]
rows, _, trees = eliminate([[*row, 1] for row in laplacian])
submit({"trees": trees}, {"potentials": [0, *(row[-1] * trees for row in rows)]})
