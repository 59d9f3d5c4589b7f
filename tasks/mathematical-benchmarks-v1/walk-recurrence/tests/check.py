from collections import Counter

from checker.fields import Data, Field, require
from matrices import determinant, dot

SCOPE = "general"


def walks(data: Data) -> list[int]:
    """Twice as many terms as vertices: by Cayley-Hamilton, a recurrence that fits them holds for ever."""
    ends, found = Counter([0]), []
    for _ in range(2 * len(data["successors"])):
        found.append(ends[0])
        ends = sum((Counter(dict.fromkeys(data["successors"][v], n)) for v, n in ends.items()), Counter())
    return found


def hankel(w: list[int], d: int) -> int:
    return determinant([[w[i + j] for j in range(d)] for i in range(d)])


def check_result(data: Data, result: Field) -> None:
    w, backwards = walks(data), result["coefficients"].integers()[::-1]
    d = len(backwards)
    require(d <= len(data["successors"]) and hankel(w, d), "the shortest recurrence has another length")
    require(all(dot(backwards, w[n - d : n]) == w[n] for n in range(d, len(w))), "the recurrence does not hold")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    expected = hankel(walks(data), len(result["coefficients"].items()))
    require(evidence["hankel"].integer() == expected, "the Hankel determinant is another")
