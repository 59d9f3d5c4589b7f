"""Bellman-Ford."""

from answer import INPUT, submit

distances = [0] + [sum(length for *_, length in INPUT["edges"])] * (INPUT["vertices"] - 1)
for u, v, length in INPUT["edges"] * INPUT["vertices"]:
    distances[u] = min(distances[u], distances[v] + length)
    distances[v] = min(distances[v], distances[u] + length)
submit({"length": distances[-1]}, {"distances": distances})
