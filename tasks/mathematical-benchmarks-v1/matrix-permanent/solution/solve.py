"""Glynn's formula, which is linear in row 0, gives every minor in one pass over the sign vectors."""

from math import prod

from answer import INPUT, submit

top, first, *others = INPUT["matrix"]
size = len(top)
signed = [(1, first)]
for row in others:
    signed = [(sign * s, [x + s * y for x, y in zip(sums, row, strict=True)]) for sign, sums in signed for s in (1, -1)]
minors = [sum(sign * prod(sums[:j] + sums[j + 1 :]) for sign, sums in signed) // len(signed) for j in range(size)]
submit({"permanent": sum(x * minor for x, minor in zip(top, minors, strict=True))}, {"minors": minors})
