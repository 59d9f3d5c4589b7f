"""Run Euclid's algorithm on 600 exact digits of the square root, until a convergent solves the equation."""

from math import isqrt

from answer import INPUT, submit

d = INPUT["d"]
top, bottom = isqrt(d * 10**1200), 10**600
x, y, last_x, last_y = 1, 0, 0, 1
terms = []
while y == 0 or x * x - d * y * y != 1:
    term, top, bottom = top // bottom, bottom, top % bottom
    x, y, last_x, last_y = term * x + last_x, term * y + last_y, x, y
    terms.append(term)
terms.append(top // bottom)
submit({"x": x, "y": y}, {"period": terms[1 : terms.index(2 * terms[0]) + 1]})
