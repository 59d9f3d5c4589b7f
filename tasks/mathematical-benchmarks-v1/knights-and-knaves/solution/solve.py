"""Try every choice of knights."""

from itertools import product

from answer import INPUT, submit

statements = INPUT["statements"]
for kinds in product((0, 1), repeat=len(statements)):
    actual = [sum(kinds[speaker] for speaker in statement["among"]) for statement in statements]
    if all(kinds[i] == (actual[i] == statement["knights"]) for i, statement in enumerate(statements)):
        submit({"kinds": kinds}, {"actual": actual})
        break
