from checker.fields import Data, Field, require

SCOPE = "instance"


def check_result(data: Data, result: Field) -> None:
    covered = [item for position in result["chosen"].indices(len(data["sets"])) for item in data["sets"][position]]
    require(sorted(covered) == list(range(data["items"])), "an item is not covered exactly once")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    chosen = result["chosen"].integers()
    for item, owner in enumerate(evidence["owners"].integers(data["items"])):
        require(owner in chosen and item in data["sets"][owner], f"item {item} has another owner")
