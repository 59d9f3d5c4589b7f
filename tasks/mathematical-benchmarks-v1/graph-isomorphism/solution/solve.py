"""Pin one vertex in each graph, and refine the colours until each vertex has its own."""

from answer import INPUT, submit

VERTICES = range(INPUT["vertices"])
first, second = ([[u + w - v for u, w in INPUT[name] if v in (u, w)] for v in VERTICES] for name in ("first", "second"))


def refine(neighbours: list[list[int]], pinned: int) -> list[int]:
    colours = [int(v == pinned) for v in VERTICES]
    while True:
        finer = [hash((colours[v], *sorted(colours[w] for w in neighbours[v]))) for v in VERTICES]
        if len(set(finer)) == len(set(colours)):
            return finer
        colours = finer


source = refine(first, 0)
target = next(colours for v in VERTICES if set(colours := refine(second, v)) == set(source))
mapping = [target.index(colour) for colour in source]
images = [INPUT["second"].index(sorted((mapping[u], mapping[v]))) for u, v in INPUT["first"]]
submit({"mapping": mapping}, {"edge_images": images})
