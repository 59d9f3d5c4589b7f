"""The laws say that cyclic triples x -> y -> x * y cover each ordered pair of distinct elements once."""

from itertools import permutations

from answer import INPUT, submit
from search import exact_cover

elements = range(INPUT["order"])
pairs = {pair: index for index, pair in enumerate(permutations(elements, 2))}
given = {(x, y): z for x, y, z in INPUT["products"]}
cycles = [{(x, y): z, (y, z): x, (z, x): y} for x, y, z in permutations(elements, 3) if x < min(y, z)]
cycles = [cycle for cycle in cycles if all(given.get(pair, z) == z for pair, z in cycle.items())]
cover = exact_cover(len(pairs), [[pairs[pair] for pair in cycle] for cycle in cycles])
products = {pair: z for position in cover for pair, z in cycles[position].items()}
table = [[products.get((x, y), x) for y in elements] for x in elements]
submit({"table": table}, {"pair": next((x, y) for x, y in pairs if table[x][y] != table[y][x])})
