import math

print(sum(math.gcd(k, 7560) == 1 for k in range(1, 7560)))
