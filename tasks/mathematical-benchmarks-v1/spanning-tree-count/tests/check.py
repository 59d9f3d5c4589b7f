from checker.fields import Data, Field, require
from graphs import graph
from matrices import determinant

SCOPE = "instance"


def check_result(data: Data, result: Field) -> None:
    neighbours, kept = graph(data["vertices"], data["edges"]), range(data["vertices"] - 1)
    minor = [[len(neighbours[v]) * (v == w) - (w in neighbours[v]) for w in kept] for v in kept]
    require(result["trees"].integer() == determinant(minor), "that is not the number of spanning trees")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    p = evidence["potentials"].integers(data["vertices"])
    _, *flows = (sum(p[v] - p[w] for w in around) for v, around in enumerate(graph(data["vertices"], data["edges"])))
    require(p[0] == 0 and set(flows) == {result["trees"].integer()}, "the potentials do not balance")
