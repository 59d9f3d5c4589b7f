"""Count the ways to finish from each set of items already placed."""

from functools import cache

from answer import INPUT, submit

ITEMS = range(INPUT["items"])
NEEDS = [sum(1 << a for a, b in INPUT["before"] if b == item) for item in ITEMS]


def by_next(placed: int) -> list[int]:
    return [0 if placed >> item & 1 or NEEDS[item] & ~placed else finish(placed | 1 << item) for item in ITEMS]


@cache
def finish(placed: int) -> int:
    return 1 if placed.bit_count() == len(ITEMS) else sum(by_next(placed))


submit({"orderings": finish(0)}, {"by_first": by_next(0)})
