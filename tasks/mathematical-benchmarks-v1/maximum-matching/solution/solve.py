"""Edmonds's blossom algorithm. The trees that fail to augment give the Gallai-Edmonds barrier."""

from answer import INPUT, submit

ORDER = INPUT["vertices"]
NEIGHBOURS = [[u + w - v for u, w in INPUT["edges"] if v in (u, w)] for v in range(ORDER)]
mate: dict[int, int] = {}


def grow(root: int) -> list[int]:
    """Augment the matching from an unmatched root if that can be done; else return the tree's even vertices."""
    base, even = list(range(ORDER)), [root]
    parent: dict[int, int] = {}

    def bases_above(v: int) -> list[int]:
        return [root] if base[v] == root else [base[v], *bases_above(parent[mate[base[v]]])]

    def shrink(v: int, w: int) -> None:
        top = next(b for b in bases_above(v) if b in bases_above(w))
        blossom = set()
        for end, other in ((v, w), (w, v)):
            while base[end] != top:
                blossom |= {base[end], base[mate[end]]}
                parent[end], other = other, mate[end]
                end = parent[other]
        for u in range(ORDER):
            if base[u] in blossom:
                base[u] = top
                if u not in even:
                    even.append(u)

    for v in even:
        for w in NEIGHBOURS[v]:
            if base[v] == base[w] or mate.get(v) == w:
                continue
            if w in even:
                shrink(v, w)
            elif w not in parent:
                parent[w] = v
                if w not in mate:
                    while w is not None:
                        u = parent[w]
                        mate[w], mate[u], w = u, w, mate.get(u)
                    return []
                even.append(mate[w])
    return even


for vertex in range(ORDER):
    if vertex not in mate:
        grow(vertex)
missable = {v for root in range(ORDER) if root not in mate for v in grow(root)}
barrier = {w for v in missable for w in NEIGHBOURS[v]} - missable
matching = sorted((u, v) for u, v in mate.items() if u < v)
submit({"size": len(matching)}, {"matching": matching, "barrier": sorted(barrier)})
