ways = [1] + [0] * 47
for part in range(1, 48):
    for total in range(part, 48):
        ways[total] += ways[total - part]
print(ways[47])
