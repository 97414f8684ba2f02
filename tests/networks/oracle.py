"""Random DAGs, d-separation as evidence, and equivalence classes by enumeration."""

from itertools import combinations, product

import networkx as nx
import numpy as np

from gpudep.networks.evidence.interface import NONE, Evidence, Outcomes


class Oracle(Evidence):
    def __init__(self, dag, max_order=None):
        super().__init__(len(dag), cutoff=0.5, max_order=max_order)
        self.dag = dag
        self.queries = []

    def compute_outcomes(self, tests):
        self.queries += [(a, b, frozenset(given) - {NONE}) for a, b, *given in tests.tolist()]
        separated = np.array(
            [nx.is_d_separator(self.dag, *test) for test in self.queries[-len(tests) :]]
        )
        return Outcomes(1.0 - separated, 1.0 - separated, 1.0 * separated, np.zeros(len(tests)))


def build_dag(size, arcs):
    dag = nx.empty_graph(size, nx.DiGraph)
    dag.add_edges_from(arcs)
    return dag


def generate_dags(count, size, density=0.3, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        order = rng.permutation(size).tolist()
        yield build_dag(size, [pair for pair in combinations(order, 2) if rng.random() < density])


def find_colliders(dag):
    return {(frozenset([a, b]), middle) for a, middle, b in nx.dag.v_structures(dag)}


def enumerate_cpdag(dag, allowed=None):
    """The edges of the CPDAG, from every DAG with the same skeleton and colliders."""
    seen = set()
    for arcs in product(*[[(a, b), (b, a)] for a, b in dag.edges]):
        if allowed is None or all(allowed[arc] for arc in arcs):
            other = build_dag(len(dag), arcs)
            if find_colliders(other) == find_colliders(dag) and nx.is_directed_acyclic_graph(other):
                seen.update(arcs)
    return sorted((a, b, (b, a) not in seen) for a, b in seen if (b, a) not in seen or a < b)


def to_pairs(edges):
    return {frozenset(edge[:2]) for edge in edges}
