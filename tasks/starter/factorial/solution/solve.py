import math

print(math.factorial(13))
