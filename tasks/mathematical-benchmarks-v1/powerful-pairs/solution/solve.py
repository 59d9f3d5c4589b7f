"""Every powerful number is a square times a cube."""

from math import isqrt

from answer import INPUT, submit

gap, top = INPUT["gap"], INPUT["limit"] + INPUT["gap"]
forms: dict[int, tuple[int, int]] = {}
b = 1
while b**3 <= top:
    forms |= {a * a * b**3: (a, b) for a in range(1, isqrt(top // b**3) + 1)}
    b += 1
numbers = sorted(n for n in forms if n + gap in forms)
submit({"numbers": numbers}, {"forms": [forms[n] + forms[n + gap] for n in numbers]}, scope="bounded")
