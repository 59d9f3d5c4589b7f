"""The verifiers' algorithms agree with brute force, beyond the inputs that are shipped."""

from itertools import combinations, permutations, product
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.maths.dataset import imported

small_graphs = st.lists(st.sampled_from(list(combinations(range(6), 2))), unique=True)
small_formulas = st.lists(st.lists(st.sampled_from([1, -1, 2, -2, 3, -3]), max_size=3), max_size=8)


@pytest.fixture
def module(request):
    with imported(*request.param.split(":")) as found:
        yield found


def of(where):
    return pytest.mark.parametrize("module", [where], indirect=True)


@of("small-determinant:matrices")
def test_the_determinant_is_the_signed_sum_over_permutations(module):
    @given(st.lists(st.lists(st.integers(-2, 2), min_size=4, max_size=4), min_size=4, max_size=4))
    def check(matrix):
        expected = sum(
            (-1) ** sum(a > b for a, b in combinations(order, 2)) * prod(matrix[i][j] for i, j in enumerate(order))
            for order in permutations(range(4))
        )
        assert module.determinant(matrix) == expected
        assert (module.rank(matrix, 3) == 4) == bool(expected % 3)

    check()


@of("composite-values:arithmetic")
def test_no_pseudoprime_passes_for_a_prime(module):
    assert [n for n in range(-2, 2000) if module.is_prime(n)] == [
        n for n in range(2, 2000) if all(n % d for d in range(2, n))
    ]
    assert not module.is_prime(149491 * 747451 * 34233211)


@of("graph-counterexample:graphs")
def test_the_matching_number_meets_the_best_barrier(module):
    @given(small_graphs)
    def check(edges):
        graph = module.graph(6, edges)
        largest = max(k for k in range(4) for some in combinations(edges, k) if len(set().union(*some)) == 2 * k)
        barriers = (barrier for size in range(4) for barrier in combinations(range(6), size))
        assert module.matching_number(graph) == largest
        assert max(module.deficiency(graph, barrier) for barrier in barriers) == 6 - 2 * largest

    check()


@of("chromatic-polynomial:check")
def test_colourings_are_counted_as_by_listing_them(module):
    @given(small_graphs)
    def check(edges):
        listed = [sum(all(c[u] != c[v] for u, v in edges) for c in product(range(k), repeat=6)) for k in range(4)]
        assert module.colourings({"vertices": 6, "edges": edges})[:4] == listed

    check()


@of("permutation-group-order:check")
def test_a_groups_order_is_the_size_of_its_closure(module):
    @given(st.lists(st.permutations(range(6)), min_size=1, max_size=2))
    def check(generators):
        group = fresh = {tuple(range(6))}
        while fresh := {tuple(g[x] for x in h) for h in fresh for g in generators} - group:
            group = group | fresh
        assert prod(module.orbit_sizes(generators)) == len(group)

    check()


@of("polynomial-factorisation:check")
def test_irreducible_polynomials_number_as_gauss_counted(module):
    for prime, degree, expected in [(2, 6, 9), (3, 4, 18), (5, 2, 10), (7, 1, 7)]:
        monic = ([*lower, 1] for lower in product(range(prime), repeat=degree))
        assert sum(module.irreducible(f, prime) for f in monic) == expected


@of("unsatisfiable-core:check")
def test_no_refutation_of_a_satisfiable_formula_is_accepted(module):
    @given(small_formulas, small_formulas)
    def check(clauses, lemmas):
        assignments = list(product((1, -1), (2, -2), (3, -3)))

        def satisfying(some):
            return [model for model in assignments if all(set(clause) & set(model) for clause in some)]

        assert module.models(module.literal_tables(3), clauses).bit_count() == len(satisfying(clauses))
        models = [(satisfying(clauses[:i] + clauses[i + 1 :]) or [()])[0] for i in range(len(clauses))]
        evidence = {"models": [list(model) for model in models], "refutation": [*lemmas, []]}
        result = {"core": list(range(len(clauses)))}
        if satisfying(clauses):
            with pytest.raises(Exception, match="does not follow by unit propagation"):
                module.check_evidence({"clauses": clauses}, module.Field(result, ""), module.Field(evidence, ""))

    check()
