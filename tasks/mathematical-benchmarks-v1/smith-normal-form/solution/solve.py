"""Reduce by the smallest entry. The border of identity matrices records the row and column operations."""

from answer import INPUT, submit

N = len(INPUT["matrix"])
unit = [[int(i == j) for j in range(N)] for i in range(N)]
a = [row + unit[i] for i, row in enumerate(INPUT["matrix"])] + unit


def add_row(target: int, source: int, times: int) -> None:
    a[target] = [x + times * y for x, y in zip(a[target], a[source], strict=True)]


for k in range(N):
    rest = range(k + 1, N)
    while entries := [(abs(a[i][j]), i, j) for i in range(k, N) for j in range(k, N) if a[i][j]]:
        _, i, j = min(entries)
        a[k], a[i] = a[i], a[k]
        for row in a:
            row[k], row[j] = row[j], row[k]
        if a[k][k] < 0:
            add_row(k, k, -2)
        for other in rest:
            add_row(other, k, -(a[other][k] // a[k][k]))
            times = a[k][other] // a[k][k]
            for row in a:
                row[other] -= times * row[k]
        if not any(a[k][other] or a[other][k] for other in rest):
            stubborn = [i for i in rest if any(a[i][j] % a[k][k] for j in rest)]
            if not stubborn:
                break
            add_row(k, stubborn[0], 1)
submit({"diagonal": [a[k][k] for k in range(N)]}, {"left": [row[N:] for row in a[:N]], "right": a[N:]})
