import math

print(sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, 6501)))
