"""Walk every path, counting the visits to each cell."""

from answer import INPUT, submit

table = [[0] * INPUT["columns"] for _ in range(INPUT["rows"])]
ends = [(0, 0)]
for i, j in ends:
    if i < INPUT["rows"] and j < INPUT["columns"] and [i, j] not in INPUT["blocked"]:
        table[i][j] += 1
        ends += [(i + 1, j), (i, j + 1)]
submit({"paths": table[-1][-1]}, {"table": table})
