"""Graph tests after an F-test filter, with the filter and the graph redone in every permutation.

Filtering once and then permuting would compare labels that chose the variables with labels that
did not, and rejects most of the time on pure noise.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU
from gpudep.backends.types import Permutations, Sets
from gpudep.edge_count.batch import BaseGraphBatch, GraphTest, make_mean_components
from gpudep.edge_count.grouping import Grouping
from gpudep.edge_count.moments import GraphSummary
from gpudep.edge_count.sets import make_sets, make_singletons, select_sets, sum_by_set
from gpudep.edge_count.statistics import count_terms, evaluate_spec, make_spec
from gpudep.errors import Hint, InputError
from gpudep.resampling.batch import Cost
from gpudep.results.notes import add_note
from gpudep.runtime.device_arrays import Array, to_host
from gpudep.runtime.permutations import permute_within_strata


def check_selection(select: float, method: str) -> None:
    if isinstance(select, bool) or not isinstance(select, int | float) or not 0 < select <= 1:
        raise InputError(
            f"is a p-value above 0 and at most 1, such as 0.1, not {select!r}.", parameter="select"
        )
    if method in ("exact", "asymptotic"):
        raise InputError(Hint("{select} does not support {method}. Omit one.", method=method))


class FilteredGraphBatch(BaseGraphBatch):
    draws_step = 16

    def __init__(self, values: np.ndarray, sets: Sets, test: GraphTest, select: float) -> None:
        super().__init__(sets, test)
        self.values = values
        grouping = test.grouping
        # cuGraph's set-up time would dominate for many small graphs.
        self.config = replace(test.config, engine="prim")
        # The direction sums all of a set's variables, whichever the filter keeps.
        means = make_mean_components(values, sets, grouping, "direction" in self.components)
        self.measurements, _, squares = means[0]
        if "mean" in self.components:
            self.means = means
        critical_squares = _compute_critical_ratio(grouping, select) * squares
        self.min_squares = np.where(squares > 0, critical_squares, np.inf)

        identity = grouping.load_observed()
        tests = np.arange(len(sets.offsets) - 1)
        observed, kept = self._compute_statistics(CPU, tests, identity, grouping.groups[None])
        self.kept = kept[0]  # parallel to `sets.members`
        self.set_observed(observed[:, :, 0], sum_by_set(sets, squares) == 0)
        is_empty = np.isinf(observed[0, :, 0])
        self.columns["statistic"] = np.where(is_empty, np.nan, observed[0, :, 0])
        add_note(self.columns["note"], is_empty, "no variable passed the filter")

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        variables = np.diff(self.sets.offsets)[tests].sum()
        nanoseconds = len(tests) * (self.config.estimate_time(variables / len(tests) / 5) + 10_000)
        term_count = count_terms(self.name, len(self.grouping.sizes))
        edge_bytes = 4 * len(tests) * self.config.max_edge_count
        host_bytes = (
            60 * len(tests) * term_count**2 + 30 * variables + 10 * len(self.grouping.groups)
        )
        return Cost(nanoseconds, edge_bytes + host_bytes, host_bytes)

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        design = self.grouping.design
        order = np.empty((len(draws), len(design.order)), np.uint32)
        permute_within_strata(design, self.key, draws.start, order)
        labels = np.empty(order.shape, np.uint8)
        np.put_along_axis(labels, order, self.grouping.group_at, axis=1)
        permutations = backend.draw_permutations(design, int(self.key), draws)
        values, _ = self._compute_statistics(backend, tests, permutations, labels)
        return [backend.xp.asarray(component) for component in values]

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        raise InputError(Hint("{select} does not support {method}.", method="asymptotic"))

    def _compute_statistics(
        self, backend: Backend, tests: np.ndarray, permutations: Permutations, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the statistics (components, sets, draws), and the members that each draw keeps.

        A draw that keeps none of a set's variables has the statistic -inf.
        """
        sets = select_sets(self.sets, tests)
        variables, members = np.unique(sets.members, return_inverse=True)
        singles = make_singletons(variables)
        between = backend.compute_between_squares(self.measurements, singles, permutations)
        between = to_host(between).T
        passed = between >= self.min_squares[variables]
        kept = passed[:, members]
        local_sets = Sets(sets.offsets, members)
        sizes = sum_by_set(local_sets, passed)
        draw, test = np.nonzero(sizes)

        names = self.components
        values = np.full((len(names), *sizes.T.shape), -np.inf)
        if not len(draw):
            return values, kept
        filtered = make_sets(sizes[draw, test], np.broadcast_to(sets.members, kept.shape)[kept])
        edges = self.config.build_graphs(backend, self.values, filtered)
        counts, squares = backend.count_edges(edges, labels, draw.copy(), len(self.grouping.sizes))
        graphs = GraphSummary(counts.sum(axis=(1, 2)), squares)
        for component, name in zip(values, names, strict=True):
            if name == "mean":
                component[test, draw] = sum_by_set(local_sets, between * passed)[draw, test]
            elif name == "direction":
                sums = self.measurements, select_sets(self.means[-1].sets, tests), permutations
                component[test, draw] = to_host(backend.compute_between_squares(*sums))[test, draw]
            else:
                spec = make_spec(name, graphs, self.grouping.sizes)
                component[test, draw] = evaluate_spec(spec, counts)
        return values, kept


def _compute_critical_ratio(grouping: Grouping, level: float) -> float:
    """Return the between-group fraction of a sum of squares whose F test has p = `level`."""
    from scipy.special import betaincinv

    between = len(grouping.sizes) - 1
    within = max(len(grouping.groups) - len(grouping.cells) - between, 1)
    return float(betaincinv(between / 2, within / 2, 1 - level))
