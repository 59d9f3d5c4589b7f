"""Long division by a monic divisor."""

from answer import INPUT, submit

rest, divisor, quotient = INPUT["dividend"], INPUT["divisor"], []
for shift in reversed(range(len(rest) - len(divisor) + 1)):
    quotient.append(rest.pop())
    for i, c in enumerate(divisor[:-1], shift):
        rest[i] -= quotient[-1] * c
submit({"remainder": rest}, {"quotient": quotient[::-1]})
