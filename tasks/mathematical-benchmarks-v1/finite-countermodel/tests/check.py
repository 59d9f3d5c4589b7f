from itertools import product

from checker.fields import Data, Field, require

SCOPE = "instance"


def check_result(data: Data, result: Field) -> None:
    order = data["order"]
    table = [row.integers(order, 0, order - 1) for row in result["table"].items(order)]
    pairs = list(product(range(order), repeat=2))
    require(all(table[x][x] == x and table[x][table[y][x]] == y for x, y in pairs), "a law fails")
    require(all(table[x][y] == z for x, y, z in data["products"]), "a given product is changed")
    require(any(table[x][y] != table[y][x] for x, y in pairs), "the operation is commutative")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    table, (x, y) = result["table"].matrix(None, None), evidence["pair"].indices(data["order"], 2)
    require(table[x][y] != table[y][x], "that pair commutes")
