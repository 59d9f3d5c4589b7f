"""DPLL. A variable that it leaves open is made false."""

from answer import INPUT, submit
from search import satisfy

model = satisfy(INPUT["clauses"], [])
assert model is not None
reasons = [next(literal for literal in clause if literal in model) for clause in INPUT["clauses"]]
submit({"literals": [v if v in model else -v for v in range(1, INPUT["variables"] + 1)]}, {"reasons": reasons})
