from math import comb

from checker.fields import Data, Field, require

SCOPE = "instance"


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    modulus = data["generators"][0]
    least = evidence["least"].integers(modulus)
    require(least[0] == 0, "0 is reachable")
    for r in range(1, modulus):
        best = min(least[(r - generator) % modulus] + generator for generator in data["generators"])
        require(least[r] == best, f"the entry for remainder {r} is not the least")
    require(result["largest"].integer() == max(least) - modulus, "another integer is the largest")
    require(result["gaps"].integer() * modulus == sum(least) - comb(modulus, 2), "there is another number of gaps")
