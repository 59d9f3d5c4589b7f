from math import prod

from arithmetic import is_prime
from checker.fields import Data, Field, require

SCOPE = "instance"


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    prime, base = int(data["prime"]), int(data["base"])
    primes = evidence["order_primes"].integers(None, 2, prime)
    order = prod(primes)
    require(order < prime and pow(base, order, prime) == 1, "the product is not the order of the base")
    require(all(is_prime(q) for q in primes), "a factor of the order is not prime")
    require(all(pow(base, order // q, prime) != 1 for q in primes), "the base has a smaller order")
    require(pow(base, result["exponent"].integer(0, order - 1), prime) == int(data["target"]), "that is another power")
