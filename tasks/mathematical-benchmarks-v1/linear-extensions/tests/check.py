from collections import Counter

from checker.fields import Data, Field, require

SCOPE = "instance"


def by_first(data: Data) -> list[int]:
    """Take items off the end until one is left."""
    items = frozenset(range(data["items"]))
    later = {item: {b for a, b in data["before"] if a == item} for item in items}
    ways = Counter([items])
    for _ in range(len(items) - 1):
        shorter: Counter[frozenset[int]] = Counter()
        for left, number in ways.items():
            for last in left:
                if later[last].isdisjoint(left):
                    shorter[left - {last}] += number
        ways = shorter
    return [ways[frozenset([item])] for item in sorted(items)]


def check_result(data: Data, result: Field) -> None:
    require(result["orderings"].integer() == sum(by_first(data)), "there is another number of orderings")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    require(evidence["by_first"].integers() == by_first(data), "the orderings begin otherwise")
