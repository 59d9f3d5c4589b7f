import math

print(math.isqrt(7623121))
