"""Go through the truth table."""

from itertools import product

from answer import INPUT, submit

for values in product((0, 1), repeat=INPUT["variables"]):
    true = {v if value else -v for v, value in enumerate(values, 1)}
    counts = [len(true.intersection(premise)) for premise in INPUT["premises"]]
    if all(counts) and true.isdisjoint(INPUT["conclusion"]):
        submit({"values": values}, {"true_counts": counts})
        break
