print(next(k for k in range(1, 859) if pow(10, k, 859) == 1))
