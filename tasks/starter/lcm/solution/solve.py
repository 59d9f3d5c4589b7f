import math

print(math.lcm(468, 1326))
