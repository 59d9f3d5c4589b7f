from checker.claims import minimal_unsatisfiable_core
from checker.fields import Data, Field, require
from logic import literal_tables, models

SCOPE = "instance"
CLAIM = "minimal-unsatisfiable-core"


def check_result(data: Data, result: Field) -> None:
    tables = literal_tables(data["variables"])
    core = [data["clauses"][position] for position in result["core"].indices(len(data["clauses"]))]
    require(not models(tables, core), "the core is satisfiable")
    require(all(models(tables, core[:i] + core[i + 1 :]) for i in range(len(core))), "the core is not minimal")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    minimal_unsatisfiable_core(Field(data, "input"), result, evidence)
