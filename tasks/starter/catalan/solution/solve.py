import math

print(math.comb(2 * 14, 14) // (14 + 1))
