from checker.fields import Data, Field, require

SCOPE = "instance"


def check_result(data: Data, result: Field) -> None:
    literals = result["literals"].integers()
    require(sorted(map(abs, literals)) == list(range(1, data["variables"] + 1)), "each variable needs one value")
    require(all(set(clause).intersection(literals) for clause in data["clauses"]), "a clause is not satisfied")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    literals = result["literals"].integers()
    for clause, reason in zip(data["clauses"], evidence["reasons"].items(len(data["clauses"])), strict=True):
        require(
            reason.integer() in set(clause).intersection(literals), f"{reason.path} is no true literal of its clause"
        )
