"""Drop each clause that the rest can do without. The dead ends of the last search are the refutation."""

from answer import INPUT, submit
from search import satisfy

clauses = INPUT["clauses"]
core, models = list(range(len(clauses))), []
for position in range(len(clauses)):
    model = satisfy([clauses[other] for other in core if other != position], [])
    if model is None:
        core.remove(position)
    else:
        models.append(model)
refutation: list[list[int]] = []
satisfy([clauses[position] for position in core], refutation)
submit({"core": core}, {"models": models, "refutation": refutation}, claim="minimal-unsatisfiable-core")
