"""The default learners: a search over orders of the variables, with a score for each family."""

from gpudep.networks.order_search.adaptive import learn_adaptive_dag
from gpudep.networks.order_search.learners import (
    compute_edge_costs,
    find_copies,
    learn_categorical_dag,
    learn_gaussian_dag,
)
from gpudep.networks.order_search.search import LearnedDag

__all__ = [
    "LearnedDag",
    "compute_edge_costs",
    "find_copies",
    "learn_adaptive_dag",
    "learn_categorical_dag",
    "learn_gaussian_dag",
]
