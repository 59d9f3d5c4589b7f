from arithmetic import add, times
from checker.fields import Data, Field, require
from matrices import determinant

SCOPE = "instance"


def check_result(data: Data, result: Field) -> None:
    f, g = data["f"], data["g"]
    size = len(f) + len(g) - 2
    # With the constant terms first, Sylvester's matrix has g's rows above f's.
    sylvester = [([0] * i + h + [0] * size)[:size] for h in (g, f) for i in range(size + 1 - len(h))]
    require(result["resultant"].integer() == determinant(sylvester), "that is not the resultant")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    u, v = evidence["u"].integers(len(data["g"]) - 1), evidence["v"].integers(len(data["f"]) - 1)
    require(add(times(u, data["f"]), times(v, data["g"])) == [result["resultant"].integer()], "u f + v g differs")
