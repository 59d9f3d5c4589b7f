from math import prod

from checker.fields import Data, Field, require

SCOPE = "instance"


def orbit_sizes(generators: list[list[int]]) -> list[int]:
    """By Knuth's form of the Schreier-Sims algorithm."""
    points = range(len(generators[0]))
    strong: list[list[list[int]]] = [[] for _ in points]
    cosets = [{k: list(points)} for k in points]

    def strip(k: int, g: list[int]) -> list[int]:
        return list(map(cosets[k][g[k]].index, g))

    def member(k: int, g: list[int]) -> bool:
        return k == len(points) or (g[k] in cosets[k] and member(k + 1, strip(k, g)))

    def add_generator(k: int, g: list[int]) -> None:
        if not member(k, g):
            strong[k].append(g)
            for coset in list(cosets[k].values()):
                add_element(k, [g[x] for x in coset])

    def add_element(k: int, h: list[int]) -> None:
        if h[k] in cosets[k]:
            add_generator(k + 1, strip(k, h))
            return
        cosets[k][h[k]] = h
        for g in strong[k]:
            add_element(k, [g[x] for x in h])

    for generator in generators:
        add_generator(0, generator)
    return [len(level) for level in cosets]


def check_result(data: Data, result: Field) -> None:
    require(result["order"].integer() == prod(orbit_sizes(data["generators"])), "the group has another order")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    require(evidence["orbit_sizes"].integers() == orbit_sizes(data["generators"]), "the orbits have other sizes")
