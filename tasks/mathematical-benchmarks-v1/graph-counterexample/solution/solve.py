"""Hang three Petersen graphs, each with one edge subdivided, on a common vertex."""

from itertools import combinations

from answer import submit

pairs = [set(pair) for pair in combinations(range(5), 2)]
(u, v), *others = [(i, j) for i, j in combinations(range(10), 2) if not pairs[i] & pairs[j]]
branch = [*others, (u, 10), (v, 10)]
edges = [(a + start, b + start) for start in (1, 12, 23) for a, b in branch] + [(0, end) for end in (11, 22, 33)]
submit({"vertices": 34, "edges": edges}, {"barrier": [0]})
