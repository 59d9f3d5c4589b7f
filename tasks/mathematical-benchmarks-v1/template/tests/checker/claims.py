"""The claims that the checker can certify. Each check trusts none of its arguments, the input included."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

from checker.fields import Field, Rejected, require


def prime_factorisation(data: Field, result: Field, evidence: Field) -> None:
    proved = {2}
    for step in evidence["pratt"].items():
        prime, witness, factors = step["prime"].integer(2), step["witness"].integer(), step["factors"].integers()
        require(proved.issuperset(factors), f"{step.path} uses a factor that no earlier step proves prime")
        require(prod(factors) == prime - 1, f"the factors in {step.path} do not multiply to prime - 1")
        require(
            pow(witness, prime - 1, prime) == 1 and all(pow(witness, (prime - 1) // q, prime) != 1 for q in factors),
            f"the witness in {step.path} does not have order prime - 1",
        )
        proved.add(prime)
    primes = result["primes"].integers()
    require(proved.issuperset(primes), "the certificate leaves out a prime of the result")
    require(prod(primes) == data["n"].integer(), "the primes do not multiply to n")


def linear_optimum(data: Field, result: Field, evidence: Field) -> None:
    costs, bounds = data["c"].integers(), data["b"].integers()
    rows = data["A"].matrix(len(bounds), len(costs))
    x, y = evidence["x"].rationals(len(costs)), evidence["y"].rationals(len(bounds))
    require(all(value >= 0 for value in x + y), "x and y must not be negative")
    require(all(_dot(row, x) <= bound for row, bound in zip(rows, bounds, strict=True)), "x is not feasible")
    require(all(_dot([row[j] for row in rows], y) >= cost for j, cost in enumerate(costs)), "y is not feasible")
    require(_dot(costs, x) == result["maximum"].rational() == _dot(bounds, y), "c.x and b.y are not both the maximum")


def _dot(left: Sequence[int], right: Sequence[Fraction]) -> Fraction:
    return sum((a * b for a, b in zip(left, right, strict=True)), Fraction())


def minimal_unsatisfiable_core(data: Field, result: Field, evidence: Field) -> None:
    clauses = data["clauses"].matrix(None, None)
    require(all(0 not in clause for clause in clauses), "0 is not a literal")
    core = [set(clauses[index]) for index in result["core"].indices(len(clauses))]
    for index, field in enumerate(evidence["models"].items(len(core))):
        model = set(field.integers())
        require(all(-literal not in model for literal in model), f"{field.path} contradicts itself")
        others = core[:index] + core[index + 1 :]
        require(all(clause & model for clause in others), f"{field.path} leaves another clause of the core unsatisfied")
    known = list(core)
    for field in evidence["refutation"].items():
        lemma = set(field.integers())
        require(0 not in lemma, "0 is not a literal")
        require(_propagates_to_conflict(known, set(lemma)), f"{field.path} does not follow by unit propagation")
        if not lemma:
            return
        known.append(lemma)
    raise Rejected("the refutation does not reach the empty clause")


def _propagates_to_conflict(clauses: list[set[int]], false: set[int]) -> bool:
    if any(-literal in false for literal in false):
        return True
    settled = -1
    while settled < len(false):
        settled = len(false)
        for clause in clauses:
            match list(clause - false):
                case []:
                    return True
                case [unit]:
                    false.add(-unit)
    return False


class Claim(NamedTuple):
    semantics: str
    certificate_format: str
    check: Callable[[Field, Field, Field], None]


CLAIMS = {
    "prime-factorisation": Claim("positive-integers/1", "pratt/1", prime_factorisation),
    "linear-optimum": Claim("maximum-over-nonnegative-rationals/1", "primal-dual/1", linear_optimum),
    "minimal-unsatisfiable-core": Claim("propositional-cnf/1", "rup-and-models/1", minimal_unsatisfiable_core),
}
