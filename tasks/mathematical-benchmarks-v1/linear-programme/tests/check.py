from checker.claims import linear_optimum
from checker.fields import Data, Field

SCOPE = "instance"
CLAIM = "linear-optimum"


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    linear_optimum(Field(data, "input"), result, evidence)
