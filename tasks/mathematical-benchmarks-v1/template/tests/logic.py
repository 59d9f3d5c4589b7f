"""Truth tables for the verifiers, as integers with one bit for each assignment."""

from collections.abc import Iterable, Sequence


def literal_tables(variables: int) -> dict[int, int]:
    tables: list[int] = []
    for size in (1 << known for known in range(variables)):
        tables = [table | table << size for table in tables] + [((1 << size) - 1) << size]
    everything = (1 << (1 << variables)) - 1
    return {
        sign * v: table if sign > 0 else table ^ everything for v, table in enumerate(tables, 1) for sign in (1, -1)
    }


def models(tables: dict[int, int], clauses: Iterable[Sequence[int]]) -> int:
    found = tables[1] | tables[-1]
    for clause in clauses:
        satisfying = 0
        for literal in clause:
            satisfying |= tables[literal]
        found &= satisfying
    return found
