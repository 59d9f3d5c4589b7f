"""The cofactors of the first row are the cross product of the other two."""

from answer import INPUT, submit

top, u, v = INPUT["matrix"]
cofactors = [u[j - 2] * v[j - 1] - u[j - 1] * v[j - 2] for j in range(3)]
submit({"determinant": sum(x * c for x, c in zip(top, cofactors, strict=True))}, {"cofactors": cofactors})
