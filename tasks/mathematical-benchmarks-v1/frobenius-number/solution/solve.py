"""Dijkstra's algorithm on the remainders."""

from heapq import heappop, heappush

from answer import INPUT, submit

modulus, *others = INPUT["generators"]
found: dict[int, int] = {}
queue = [0]
while queue:
    value = heappop(queue)
    if value % modulus not in found:
        found[value % modulus] = value
        for generator in others:
            heappush(queue, value + generator)
least = [found[remainder] for remainder in range(modulus)]
submit({"largest": max(least) - modulus, "gaps": sum(value // modulus for value in least)}, {"least": least})
