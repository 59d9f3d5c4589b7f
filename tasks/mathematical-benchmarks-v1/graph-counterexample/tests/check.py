from itertools import combinations

from checker.fields import Data, Field, require
from graphs import Graph, components, deficiency, matching_number, submitted_graph

SCOPE = "instance"


def witness(data: Data, result: Field) -> Graph:
    return submitted_graph(result["vertices"].integer(1, data["max_vertices"]), result["edges"])


def check_result(data: Data, result: Field) -> None:
    graph = witness(data, result)
    require(all(len(neighbours) == 3 for neighbours in graph), "a vertex does not have degree 3")
    require(len(components(graph)) == 1, "the graph is not connected")
    for u, v in combinations(range(len(graph)), 2):
        require(len(graph[u] & graph[v]) + (v in graph[u]) <= 1, f"{u} and {v} lie on a cycle of length 3 or 4")
    require(2 * matching_number(graph) < len(graph), "the graph has a perfect matching")


def check_evidence(data: Data, result: Field, evidence: Field) -> None:
    graph = witness(data, result)
    require(deficiency(graph, evidence["barrier"].indices(len(graph))) > 0, "the barrier leaves too few odd components")
