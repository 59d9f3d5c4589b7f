"""Try every split into two sides."""

from itertools import product

from answer import INPUT, submit

for sides in product((0, 1), repeat=INPUT["vertices"]):
    inside = [(u, v) for u, v in INPUT["edges"] if sides[u] == sides[v]]
    if len(inside) == 1:
        submit({"edge": inside[0]}, {"sides": sides})
        break
