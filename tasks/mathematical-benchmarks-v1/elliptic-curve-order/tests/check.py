from math import prod

from arithmetic import is_prime
from checker.fields import Data, Field, require

SCOPE = "instance"


def annihilates(data: Data, k: int, x: int, y: int) -> bool:
    """Whether k times the point is zero, by a ladder on projective x-coordinates."""
    p, a, b = data["prime"], data["a"], data["b"]

    def double(u: int, w: int) -> tuple[int, int]:
        return ((u * u - a * w * w) ** 2 - 8 * b * u * w**3) % p, 4 * w * (u**3 + a * u * w * w + b * w**3) % p

    def join(u: int, w: int, s: int, t: int) -> tuple[int, int]:
        gap = (u * t - s * w) ** 2
        return (2 * (u * t + s * w) * (u * s + a * w * t) + 4 * b * (w * t) ** 2 - x * gap) % p, gap % p

    require((y * y - x**3 - a * x - b) % p == 0, "the point is not on the curve")
    low, high = (1, 0), (x, 1)
    for bit in f"{k:b}":
        low, high = (join(*low, *high), double(*high)) if bit == "1" else (double(*low), join(*low, *high))
    return low[1] == 0


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    p, points = data["prime"], result["points"].integer()
    x, y = evidence["point"].integers(2)
    primes = evidence["order_primes"].integers(None, 2, 2 * p)
    order = prod(primes)
    require((p + 1 - points) ** 2 <= 4 * p, "the count is outside Hasse's interval")
    require(points % order == 0 and order * order > 16 * p, "the order does not single out the count")
    require(all(map(is_prime, primes)), "a factor of the order is not prime")
    require(annihilates(data, order, x, y), "the product is not the point's order")
    require(not any(annihilates(data, order // q, x, y) for q in primes), "the point has a smaller order")
