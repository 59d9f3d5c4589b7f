"""Backtracking searches for the solutions."""

from collections.abc import Sequence


def exact_cover(items: int, sets: Sequence[Sequence[int]]) -> list[int]:
    """The positions of sets that hold each of range(items) once."""
    holders = [sum(1 << i for i, members in enumerate(sets) if item in members) for item in range(items)]

    def extend(left: set[int], usable: int) -> list[int] | None:
        if not left:
            return []
        options = min((holders[item] & usable for item in left), key=int.bit_count)
        while options:
            choice = options.bit_length() - 1
            options ^= 1 << choice
            clashing = 0
            for item in sets[choice]:
                clashing |= holders[item]
            if (rest := extend(left.difference(sets[choice]), usable & ~clashing)) is not None:
                return [choice, *rest]
        return None

    cover = extend(set(range(items)), (1 << len(sets)) - 1)
    assert cover is not None
    return sorted(cover)


def assume(clauses: list[list[int]], literal: int) -> list[list[int]]:
    return [
        [other for other in clause if other != -literal] if -literal in clause else clause
        for clause in clauses
        if literal not in clause
    ]


def satisfy(clauses: list[list[int]], lemmas: list[list[int]], decided: tuple[int, ...] = ()) -> list[int] | None:
    """Literals that satisfy the clauses, by DPLL. Each dead end adds to `lemmas` a clause that rules it out."""
    forced = []
    while clauses and len(shortest := min(clauses, key=len)) == 1:
        forced += shortest
        clauses = assume(clauses, shortest[0])
    if not clauses:
        return forced
    if shortest:
        for literal in (shortest[0], -shortest[0]):
            if (rest := satisfy(assume(clauses, literal), lemmas, (*decided, literal))) is not None:
                return [*forced, literal, *rest]
    lemmas.append([-literal for literal in decided])
    return None
