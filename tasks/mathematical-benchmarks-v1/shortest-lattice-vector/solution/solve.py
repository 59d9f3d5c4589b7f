"""Lenstra-Lenstra-Lovasz reduction, updating the exact Gram-Schmidt data in place."""

from fractions import Fraction

from answer import INPUT, submit

basis = INPUT["basis"]
N = len(basis)
mu = [[Fraction(i == j) for j in range(N)] for i in range(N)]
norms: list[Fraction] = []
for i in range(N):
    for j in range(i + 1):
        inner = Fraction(sum(x * y for x, y in zip(basis[i], basis[j], strict=True)))
        inner -= sum(mu[i][t] * mu[j][t] * norms[t] for t in range(j))
        if j < i:
            mu[i][j] = inner / norms[j]
    norms.append(inner)
k = 1
while k < N:
    for j in reversed(range(k)):
        if times := round(mu[k][j]):
            for rows in (basis, mu):
                rows[k] = [x - times * y for x, y in zip(rows[k], rows[j], strict=True)]
    old = mu[k][k - 1]
    shorter = norms[k] + old * old * norms[k - 1]
    if shorter >= norms[k - 1]:
        k += 1
        continue
    new = mu[k][k - 1] = old * norms[k - 1] / shorter
    norms[k - 1], norms[k] = shorter, norms[k - 1] * norms[k] / shorter
    basis[k - 1], basis[k] = basis[k], basis[k - 1]
    mu[k - 1][: k - 1], mu[k][: k - 1] = mu[k][: k - 1], mu[k - 1][: k - 1]
    for row in mu[k + 1 :]:
        rest = row[k - 1] - old * row[k]
        row[k - 1], row[k] = row[k] + new * rest, rest
    k = max(k - 1, 1)
submit({"squared_length": norms[0]}, {"basis": basis})
