count = 1
for n in range(1, 12):
    count = n * count + (-1) ** n
print(count)
