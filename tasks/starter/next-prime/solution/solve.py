from itertools import count

print(next(n for n in count(1329) if all(n % d for d in range(2, n))))
