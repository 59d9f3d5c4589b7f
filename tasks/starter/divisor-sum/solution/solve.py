print(sum(d for d in range(1, 4681) if 4680 % d == 0))
