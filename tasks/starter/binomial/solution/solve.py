import math

print(math.comb(31, 9))
