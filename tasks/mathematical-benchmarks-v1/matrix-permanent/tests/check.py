from checker.fields import Data, Field, require
from matrices import dot

SCOPE = "instance"


def minors(matrix: list[list[int]]) -> list[int]:
    """From the permanents of the last rows on each set of columns."""
    size = len(matrix)
    everything, permanents = (1 << size) - 1, [1]
    for columns in range(1, everything):
        row = matrix[-columns.bit_count()]
        permanents.append(sum(row[j] * permanents[columns ^ 1 << j] for j in range(size) if columns >> j & 1))
    return [permanents[everything ^ 1 << j] for j in range(size)]


def check_result(data: Data, result: Field) -> None:
    require(result["permanent"].integer() == dot(data["matrix"][0], minors(data["matrix"])), "the permanent is another")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    require(evidence["minors"].integers() == minors(data["matrix"]), "the minors are others")
