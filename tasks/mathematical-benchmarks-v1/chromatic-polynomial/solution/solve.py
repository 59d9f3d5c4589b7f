"""List the partitions into independent sets, and expand the falling factorials."""

from answer import INPUT, submit

ORDER = INPUT["vertices"]
EARLIER = [sum(1 << u for u, w in INPUT["edges"] if w == v) for v in range(ORDER)]
partitions = [0] * (ORDER + 1)


def place(vertex: int, blocks: list[int]) -> None:
    if vertex == ORDER:
        partitions[len(blocks)] += 1
        return
    for i, block in enumerate(blocks):
        if not block & EARLIER[vertex]:
            place(vertex + 1, [*blocks[:i], block | 1 << vertex, *blocks[i + 1 :]])
    place(vertex + 1, [*blocks, 1 << vertex])


place(0, [])
polynomial: list[int] = []
for j in reversed(range(ORDER + 1)):
    polynomial = [a - j * b for a, b in zip([partitions[j], *polynomial], [*polynomial, 0], strict=True)]
submit({"polynomial": polynomial}, {"partitions": partitions}, scope="general")
