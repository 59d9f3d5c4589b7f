"""Knuth's algorithm X."""

from answer import INPUT, submit
from search import exact_cover

chosen = exact_cover(INPUT["items"], INPUT["sets"])
owners = {item: position for position in chosen for item in INPUT["sets"][position]}
submit({"chosen": chosen}, {"owners": [owners[item] for item in sorted(owners)]})
