import math

print(math.gcd(873299, 589605))
