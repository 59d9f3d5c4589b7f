"""Baby steps and giant steps through Hasse's interval, from the first point with a small x."""

from itertools import accumulate, count
from math import isqrt

from answer import INPUT, submit
from primes import factor

type Point = tuple[int, int] | None
P, A, B = INPUT["prime"], INPUT["a"], INPUT["b"]


def add(left: Point, right: Point) -> Point:
    if left is None or right is None:
        return left or right
    (x, y), (u, v) = left, right
    if x == u and (y + v) % P == 0:
        return None
    slope = (3 * x * x + A) * pow(2 * y, -1, P) if x == u else (v - y) * pow(u - x, -1, P)
    third = (slope * slope - x - u) % P
    return third, (slope * (x - third) - y) % P


def multiple(k: int, point: Point) -> Point:
    return add(multiple(k // 2, add(point, point)), point if k % 2 else None) if k else None


# The prime is 3 modulo 4, so one power gives a square root if there is one.
point = next(
    (x, y) for x in count() if ((y := pow(x**3 + A * x + B, (P + 1) // 4, P)) ** 2 - x**3 - A * x - B) % P == 0
)
low, stride = P - 2 * isqrt(P), 2 * isqrt(isqrt(P)) + 2
steps: list[Point] = [None] + [point] * stride
babies = {baby: j for j, baby in enumerate(accumulate(steps, add))}
giants = accumulate([multiple(stride, point)] * (stride + 1), add, initial=multiple(low, point))
points = next(low + i * stride - babies[giant] for i, giant in enumerate(giants) if giant in babies)
order = points
for q in factor(points):
    if multiple(order // q, point) is None:
        order //= q
submit({"points": points}, {"point": point, "order_primes": factor(order)})
