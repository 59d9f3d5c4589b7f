from checker.fields import Data, Field, require

SCOPE = "instance"


def images(data: Data, result: Field) -> list[list[int]]:
    mapping = result["mapping"].indices(data["vertices"], data["vertices"])
    return [sorted(mapping[v] for v in edge) for edge in data["first"]]


def check_result(data: Data, result: Field) -> None:
    require(sorted(images(data, result)) == sorted(data["second"]), "the mapping does not carry edges to edges")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    named = [data["second"][position] for position in evidence["edge_images"].indices(len(data["second"]))]
    require(named == images(data, result), "an edge has another image")
