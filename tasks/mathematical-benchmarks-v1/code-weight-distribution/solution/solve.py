"""List the small dual code, and apply the MacWilliams identity."""

from collections import Counter
from functools import reduce
from itertools import combinations
from math import comb

from answer import INPUT, submit

columns = INPUT["columns"]
n = len(columns)
dual = [0]
for bit in range(max(columns).bit_length()):
    row = sum((column >> bit & 1) << position for position, column in enumerate(columns))
    dual += [word ^ row for word in dual]
weights = Counter(word.bit_count() for word in dual)


def krawtchouk(k: int, x: int) -> int:
    return sum((-1 if j % 2 else 1) * comb(x, j) * comb(n - x, k - j) for j in range(k + 1))


distribution = [sum(number * krawtchouk(k, x) for x, number in weights.items()) // len(dual) for k in range(n + 1)]
least = next(k for k in range(1, n + 1) if distribution[k])
lightest = next(word for word in combinations(range(n), least) if not reduce(int.__xor__, (columns[i] for i in word)))
submit({"distribution": distribution}, {"lightest": lightest})
