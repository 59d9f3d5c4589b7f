"""Graphs for the verifiers, as lists of neighbour sets."""

from collections.abc import Iterable, Sequence

from checker.fields import Field, require

type Graph = list[set[int]]


def graph(order: int, edges: Iterable[Sequence[int]]) -> Graph:
    neighbours: Graph = [set() for _ in range(order)]
    for u, v, *_ in edges:
        neighbours[u].add(v)
        neighbours[v].add(u)
    return neighbours


def submitted_graph(order: int, field: Field) -> Graph:
    edges = [edge.indices(order, 2) for edge in field.items()]
    require(len({frozenset(edge) for edge in edges}) == len(edges), f"{field.path} repeats an edge")
    return graph(order, edges)


def components(neighbours: Graph, without: Iterable[int] = ()) -> list[set[int]]:
    left = set(range(len(neighbours))).difference(without)
    found = []
    while left:
        members = [left.pop()]
        for vertex in members:
            members += neighbours[vertex] & left
            left -= neighbours[vertex]
        found.append(set(members))
    return found


def deficiency(neighbours: Graph, barrier: Sequence[int]) -> int:
    """How many vertices every matching must miss, by the Tutte-Berge formula for this barrier."""
    return sum(len(component) % 2 for component in components(neighbours, barrier)) - len(barrier)


def matching_number(neighbours: Graph) -> int:
    """Half the rank of the Tutte matrix at a scattered point, which errs with a chance of about order / 2^89."""
    from matrices import rank

    prime, order = 2**89 - 1, len(neighbours)

    def entry(u: int, v: int) -> int:
        return pow(3, (min(u, v) * order + max(u, v)) ** 5, prime) * (1 if u < v else -1)

    return rank([[entry(u, v) if v in neighbours[u] else 0 for v in range(order)] for u in range(order)], prime) // 2
