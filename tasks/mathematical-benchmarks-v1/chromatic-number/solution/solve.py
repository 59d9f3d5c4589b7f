"""Backtrack with one more colour each time, always colouring the most constrained vertex."""

from itertools import count

from answer import INPUT, submit

VERTICES = range(INPUT["vertices"])
NEIGHBOURS = [[u + w - v for u, w in INPUT["edges"] if v in (u, w)] for v in VERTICES]


def extend(colouring: dict[int, int], colours: int) -> dict[int, int] | None:
    taken = {v: {colouring[u] for u in NEIGHBOURS[v] if u in colouring} for v in VERTICES if v not in colouring}
    if not taken:
        return colouring
    vertex = max(taken, key=lambda v: (len(taken[v]), len(NEIGHBOURS[v])))
    for colour in range(min(colours, len(set(colouring.values())) + 1)):
        if colour not in taken[vertex] and (whole := extend(colouring | {vertex: colour}, colours)):
            return whole
    return None


best = next(colouring for colours in count(1) if (colouring := extend({}, colours)))
submit({"colours": max(best.values()) + 1}, {"colouring": [best[v] for v in VERTICES]})
