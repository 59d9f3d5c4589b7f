"""Invert a modulo b, once both are divided by their common divisor."""

from math import gcd

from answer import INPUT, submit

a, b = INPUT["a"], INPUT["b"]
divisor = gcd(a, b)
s = pow(a // divisor, -1, b // divisor)
submit({"gcd": divisor}, {"coefficients": [s, (divisor - s * a) // b]})
