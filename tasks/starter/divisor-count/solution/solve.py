print(sum(9240 % d == 0 for d in range(1, 9241)))
