from collections.abc import Sequence
from itertools import product
from math import factorial, gcd, lcm, prod

from checker.fields import Data, Field, require

SCOPE = "instance"


def arrangements(counts: Sequence[int], length: int) -> int:
    """The ways to colour cycles that all have this length."""
    if any(n < 0 or n % length for n in counts):
        return 0
    return factorial(sum(counts) // length) // prod(factorial(n // length) for n in counts)


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    rows, columns, counts = data["rows"], data["columns"], data["counts"]
    translations, half_turns = (evidence[name].matrix(rows, columns) for name in ("translations", "half_turns"))
    for a, b in product(range(rows), range(columns)):
        order = lcm(rows // gcd(a, rows), columns // gcd(b, columns))
        require(translations[a][b] == arrangements(counts, order), f"translation [{a}][{b}] fixes another number")
        centres = prod(sum((2 * i - shift) % n == 0 for i in range(n)) for shift, n in ((a, rows), (b, columns)))
        colours = product(range(len(counts)), repeat=centres)
        expected = sum(arrangements([n - taken.count(k) for k, n in enumerate(counts)], 2) for taken in colours)
        require(half_turns[a][b] == expected, f"half turn [{a}][{b}] fixes another number")
    total = sum(map(sum, translations + half_turns))
    require(result["colourings"].integer() * 2 * rows * columns == total, "that is not the mean number fixed")
