"""The mean component of the graph tests by itself: a permutation one-way analysis of variance."""

import numpy as np

from gpudep.backends.selection import CPU
from gpudep.edge_count.batch import GraphBatch, make_mean_components
from gpudep.edge_count.grouping import Grouping
from gpudep.edge_count.sets import make_singletons
from gpudep.resampling.tails.asymptotic import compute_chi2_tail
from gpudep.runtime.seeds import derive_key

_PERMUTATION_STREAM = "group means"  # Hashed into the RNG key: changing it changes seeded results.


class GroupMeansBatch(GraphBatch):
    """One test for each row of `values`. It builds no graph, and inherits the draws and tails."""

    def __init__(self, values: np.ndarray, grouping: Grouping, seed: int) -> None:
        self.sets = make_singletons(np.arange(len(values)))
        self.grouping = grouping
        self.key = derive_key(seed, _PERMUTATION_STREAM)
        self.components = ("mean",)
        self.specs = []
        self.edges = np.empty((0, 2, 0))
        self.means = make_mean_components(values, self.sets, grouping, has_direction=False)
        measurements, _, total = self.means[0]
        between = CPU.compute_between_squares(measurements, self.sets, grouping.load_observed()).T
        self.set_observed(between, total == 0)
        self.correlation_ratio = np.sqrt(between[0] / np.where(total > 0, total, np.inf))

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        """For ranks in one stratum, this is the χ² limit of Kruskal and Wallis's H."""
        statistic = (len(self.grouping.groups) - 1) * self.correlation_ratio**2
        return compute_chi2_tail(statistic, np.array(len(self.grouping.sizes) - 1))[None]
