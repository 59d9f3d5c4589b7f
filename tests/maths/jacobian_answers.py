"""Each task's result and evidence from Jacobian's operations, rewritten into the task's format."""

ANSWERS = {}


def answers(function):
    ANSWERS[function.__name__.replace("_", "-")] = function
    return function


def rational(number):
    return {"num": str(number), "den": "1"}


def text(value):
    return "{num}/{den}".format(**value)


def integer_matrix(rows):
    return {"row_count": len(rows), "column_count": len(rows[0]), "entries": [list(map(str, row)) for row in rows]}


def rational_matrix(rows):
    return {"domain": "QQ", "entries": [list(map(rational, row)) for row in rows]}


def named_graph(data):
    edges = [sorted(map(str, edge)) for edge in data["edges"]]
    return {"vertices": [str(v) for v in range(data["vertices"])], "edges": edges}


def repeated(factors, key):
    return [factor["prime"] for factor in factors for _ in range(int(factor[key]))]


@answers
def prime_factorisation(run, data):
    def steps(certificate):
        for factor in certificate["factors"]:
            yield from steps(factor["certificate"])
        if certificate["witness"]:
            yield certificate | {"factors": repeated(certificate["factors"], "exponent")}

    factors = run("integer.factor.certified_compute", value=data["n"])["factors"]
    pratt = [step for factor in factors for step in steps(factor["certificate"])]
    return {"primes": repeated(factors, "exponent")}, {"pratt": pratt}


@answers
def pell_equation(run, data):
    found = run("diophantine.pell_equation.solve", discriminant=data["d"])
    fraction = run("diophantine.continued_fraction.compute", discriminant=data["d"], term_count=100)
    return found, {"period": fraction["coefficients"][1 : fraction["period_length"] + 1]}


@answers
def bezout_identity(run, data):
    found = run("integer.compute.extended_gcd", left=str(data["a"]), right=str(data["b"]))
    return found, {"coefficients": [found["left_coefficient"], found["right_coefficient"]]}


@answers
def maximum_matching(run, data):
    found = run("graph.invariant.maximum_matching.compute", graph=named_graph(data))
    evidence = {"matching": found["witness_edges"], "barrier": found["certificate"]["barrier_vertices"]}
    return {"size": found["maximum_matching_cardinality"]}, evidence


@answers
def chromatic_number(run, data):
    found = run("graph.invariant.chromatic_number.compute", graph=named_graph(data))
    colouring = [found["coloring"][str(v)] for v in range(data["vertices"])]
    return {"colours": found["chromatic_number"]}, {"colouring": colouring}


@answers
def spanning_tree_count(run, data):
    # Jacobian 0.23.0's own count of spanning trees fails beyond 2^53, so this takes Kirchhoff's determinant.
    others, edges = range(1, data["vertices"]), data["edges"]
    laplacian = [[sum(v in e for e in edges) if v == w else -(sorted((v, w)) in edges) for w in others] for v in others]
    matrix = rational_matrix(laplacian)
    trees = run("matrix.determinant.compute", matrix=matrix)["determinant"]["num"]
    found = run("matrix.rational_linear_system.solve", matrix=matrix, rhs=[rational(trees)] * len(others))
    return {"trees": trees}, {"potentials": [0, *(entry["num"] for entry in found["solution"])]}


@answers
def graph_isomorphism(run, data):
    a, b = ({"vertex_count": data["vertices"], "directed": False, "edges": data[key]} for key in ("first", "second"))
    pairs = run("graph.isomorphism.decide.compute", graph_a=a, graph_b=b)["vertex_mapping"]
    image = {pair["from_vertex"]: pair["to_vertex"] for pair in pairs}
    edge_images = [data["second"].index(sorted((image[u], image[v]))) for u, v in data["first"]]
    return {"mapping": [image[v] for v in sorted(image)]}, {"edge_images": edge_images}


@answers
def smith_normal_form(run, data):
    found = run("matrix.normal_form.smith.certified.compute", matrix=integer_matrix(data["matrix"]))
    form = found["certificate"]
    diagonal = [row[i] for i, row in enumerate(form["diagonal"]["entries"])]
    return {"diagonal": diagonal}, {side: form[f"{side}_transformation"]["entries"] for side in ("left", "right")}


@answers
def shortest_lattice_vector(run, data):
    basis = run("lattice.basis.reduce", basis=integer_matrix(data["basis"]))["reduced_basis"]["entries"]
    return {"squared_length": sum(int(entry) ** 2 for entry in basis[0])}, {"basis": basis}


@answers
def linear_programme(run, data):
    program = {
        "variables": [{"name": f"x{j}", "lower_bound": rational(0)} for j in range(len(data["c"]))],
        "objective": {"sense": "MAXIMIZE", "coefficients": list(map(rational, data["c"]))},
        "constraints": [
            {
                "label": f"row{i}",
                "coefficients": list(map(rational, row)),
                "relation": "LE",
                "rhs": rational(data["b"][i]),
            }
            for i, row in enumerate(data["A"])
        ],
    }
    found = run("optimization.linear.rational_general_optimum.compute", program=program)
    x, y = (list(map(text, found[key])) for key in ("primal_candidate", "constraint_dual"))
    return {"maximum": text(found["primal_objective"])}, {"x": x, "y": y}


@answers
def matrix_permanent(run, data):
    def permanent(rows):
        return run("matrix.permanent.compute", matrix=rational_matrix(rows))["permanent"]["num"]

    rows = data["matrix"]
    minors = [permanent([row[:j] + row[j + 1 :] for row in rows[1:]]) for j in range(len(rows))]
    return {"permanent": permanent(rows)}, {"minors": minors}


@answers
def satisfying_assignment(run, data):
    variables = [f"x{v:03}" for v in range(data["variables"])]
    cnf = run("sat.cnf.canonicalize", variable_names=variables, clauses=data["clauses"])["cnf"]
    literals = [v if true else -v for v, true in enumerate(run("sat.solve", cnf=cnf)["assignment"], 1)]
    return {"literals": literals}, {"reasons": [min(set(clause) & set(literals)) for clause in data["clauses"]]}


@answers
def exact_cover(run, data):
    instance = {
        "primary_items": [f"{item:03}" for item in range(data["items"])],
        "secondary_items": [],
        "rows": [{"row_id": f"{i:03}", "items": [f"{item:03}" for item in row]} for i, row in enumerate(data["sets"])],
    }
    found = run("combinatorics.generalized_exact_cover.find", instance=instance, search_node_limit=10_000)
    chosen = found["selected_row_ids"]
    owners = {item: position for position in chosen for item in data["sets"][int(position)]}
    return {"chosen": chosen}, {"owners": [owners[item] for item in sorted(owners)]}
