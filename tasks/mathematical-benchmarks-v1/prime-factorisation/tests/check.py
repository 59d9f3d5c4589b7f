from checker.claims import prime_factorisation
from checker.fields import Data, Field

SCOPE = "instance"
CLAIM = "prime-factorisation"


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    prime_factorisation(Field(data, "input"), result, evidence)
