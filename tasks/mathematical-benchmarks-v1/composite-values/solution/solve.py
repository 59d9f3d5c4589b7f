"""Factor each value."""

from answer import INPUT, submit
from primes import factor

values = {n: sum(c * n**i for i, c in enumerate(INPUT["polynomial"])) for n in range(INPUT["limit"] + 1)}
divisors = {n: primes[0] for n, value in values.items() if len(primes := factor(value)) > 1}
submit({"numbers": list(divisors)}, {"divisors": list(divisors.values())}, scope="bounded")
