"""A batch of graph tests: several sets of variables on one cohort."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU
from gpudep.backends.types import (
    DRAWS_PER_SLICE,
    EdgeStatisticSpec,
    Measurements,
    Permutations,
    Sets,
    SwapChain,
)
from gpudep.edge_count.definitions import EDGE_STATISTICS, OMNIBUS, SCREEN_COMPONENTS, STATISTICS
from gpudep.edge_count.exact import enumerate_arrangements, is_enumerable
from gpudep.edge_count.graph import GraphConfig
from gpudep.edge_count.grouping import Grouping
from gpudep.edge_count.means import to_fixed_point
from gpudep.edge_count.moments import GraphSummary
from gpudep.edge_count.sets import (
    concatenate_sets,
    make_singletons,
    select_sets,
    sum_by_set,
    sum_variables,
)
from gpudep.edge_count.statistics import count_df, evaluate_spec, make_block_specs, make_spec
from gpudep.edge_count.tails import estimate_by_tempering
from gpudep.errors import Hint, InputError, check_choice
from gpudep.resampling.batch import AUTO_ENUMERATION_LIMIT, Batch, BlockCounts, Cost, TailRecorder
from gpudep.resampling.tails.asymptotic import compute_chi2_tail
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import add_note, make_blank_notes
from gpudep.runtime.device_arrays import Array, is_on_device, to_host
from gpudep.runtime.seeds import derive_key

# A draw ties with the observed statistic s if it is within TIE_TOLERANCE * (|s| + unit). The unit
# is 1 or, for the sum of squares of the means, a millionth of the total sum of squares.
TIE_TOLERANCE = 1e-10
_PERMUTATION_STREAM = "shuffles"  # Hashed into the RNG key: changing it changes the results.
# Most components without an exceedance in this many draws would need a tail after any number.
_EXIT_DRAWS = 4096
_TAIL_COST_IN_DRAWS = 50_000
_RECORD_NANOSECONDS = 1e9


class GraphTest(NamedTuple):
    """The settings that the tests of a batch share."""

    grouping: Grouping
    config: GraphConfig
    statistic: str
    seed: int
    has_direction: bool = False  # The omnibus has this fourth component, and uses Simes's rule.

    def get_components(self) -> tuple[str, ...]:
        if self.statistic != "omnibus":
            return (self.statistic,)
        return SCREEN_COMPONENTS if self.has_direction else OMNIBUS


class MeanComponent(NamedTuple):
    """A component whose statistic is the between-group sum of squares of each test's set."""

    measurements: Measurements
    sets: Sets
    squares: np.ndarray  # each variable's sum of squares within strata


def check_statistic(statistic: str, method: str, stratified: bool) -> None:
    check_choice("statistic", statistic, STATISTICS)
    if method != "asymptotic":
        return
    if statistic == "omnibus" or not EDGE_STATISTICS[statistic].has_chi2_limit:
        raise InputError(
            Hint("{statistic} has no large-sample distribution.", statistic=statistic),
            hint=Hint("Use {statistic}, or another method.", statistic="within"),
        )
    if stratified:
        raise InputError(Hint("{method} is not valid within strata. Omit it.", method=method))


def make_mean_components(
    values: np.ndarray, sets: Sets, grouping: Grouping, has_direction: bool
) -> list[MeanComponent]:
    """Return the mean, and the direction as the mean of each set's sum. They share variables."""
    measurements, squares = to_fixed_point(values, grouping.design)
    component_sets = [sets]
    if has_direction:
        sums, sum_squares = to_fixed_point(sum_variables(sets, values), grouping.design)
        component_sets.append(make_singletons(len(values) + np.arange(len(sum_squares))))
        measurements = Measurements._make(map(np.concatenate, zip(measurements, sums, strict=True)))
        squares = np.concatenate([squares, sum_squares])
    return [MeanComponent(measurements, each, squares) for each in component_sets]


def _is_varying(values: Array) -> np.ndarray:
    if is_on_device(values):
        return (values.max(axis=1) > values.min(axis=1)).get()
    varies = values[:, 0] != values[:, -1]  # This decides most variables without a scan.
    varies[~varies] = np.ptp(values[~varies], axis=1) > 0
    return varies


class BaseGraphBatch(Batch):
    """What the batches with and without variable selection have in common."""

    def __init__(self, sets: Sets, test: GraphTest) -> None:
        self.sets = sets
        self.grouping = test.grouping
        self.name = test.statistic
        self.components = test.get_components()
        self.uses_simes = test.has_direction
        self.means: list[MeanComponent] = []  # the components after those of the graph
        self.key = derive_key(test.seed, _PERMUTATION_STREAM)

    def set_observed(self, observed: np.ndarray, is_constant: np.ndarray) -> None:
        """`observed` is (components, tests)."""
        unit = np.ones(observed.shape)
        for index, mean in enumerate(self.means, len(observed) - len(self.means)):
            unit[index] = 1e-6 * sum_by_set(mean.sets, mean.squares)
        self.threshold = observed - TIE_TOLERANCE * (np.abs(observed) + unit)
        self.threshold[:, is_constant | ~self.grouping.mixed.any()] = np.nan
        n = np.full(len(is_constant), len(self.grouping.groups))
        self.columns = {"statistic": observed[0], "n": n, "note": make_blank_notes(len(n))}


class GraphBatch(BaseGraphBatch):
    draws_step = DRAWS_PER_SLICE

    def __init__(self, values: Array, sets: Sets, test: GraphTest, backend: Backend) -> None:
        """`values` is (variables, samples), from -1 to 1."""
        super().__init__(sets, test)
        grouping = test.grouping
        edges = test.config.build_graphs(backend, values, sets)
        self.counts, squared_degrees = backend.count_edges(
            edges, grouping.groups[None], np.zeros(len(edges), np.int64), len(grouping.sizes)
        )
        self.edges = edges  # on the backend's device
        self.graphs = GraphSummary(self.counts.sum(axis=(1, 2)), squared_degrees)
        names = [name for name in self.components if name in EDGE_STATISTICS]
        self.specs = [make_spec(name, self.graphs, grouping.sizes) for name in names]
        observed = [evaluate_spec(spec, self.counts) for spec in self.specs]

        if "mean" in self.components:
            self.means = make_mean_components(to_host(values), sets, grouping, test.has_direction)
        for measurements, measured_sets, _ in self.means:
            identity = backend.load_permutations(grouping.design, grouping.design.order[None])
            squares = backend.compute_between_squares(measurements, measured_sets, identity)
            observed.append(to_host(squares)[:, 0])
        is_constant = sum_by_set(sets, _is_varying(values)) == 0
        self.set_observed(np.array(observed), is_constant)
        add_note(self.columns["note"], is_constant, "nothing to test: all samples are the same")
        definition = EDGE_STATISTICS[names[0]]
        if definition.has_chi2_limit and len(definition.blocks) == 1:
            self.columns["df"] = count_df(self.specs[0])

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        n = len(self.grouping.groups)
        term_count = sum(len(spec.group_pairs) for spec in self.specs)
        nanoseconds = 2 * n + len(tests) * term_count * self.edges.shape[2] / 500
        size = n * (4 + len(self.grouping.sizes) / 8) + 9 * len(tests) * len(self.threshold)
        for mean in self.means:
            variables = min(len(mean.squares), np.diff(mean.sets.offsets)[tests].sum())
            nanoseconds += variables * n / 50
            size += 8 * variables
        return Cost(nanoseconds, size)

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        permutations = backend.draw_permutations(self.grouping.design, int(self.key), draws)
        components = range(len(self.threshold))
        return [self.compute_component(backend, c, tests, permutations) for c in components]

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        permutations = backend.draw_permutations(self.grouping.design, int(self.key), draws)
        counts = [
            self.compute_component(backend, component, tests, permutations, thresholds[tests])
            for component, thresholds in enumerate(self.threshold[: len(self.specs)])
        ]
        if self.means:  # In one call, the sums fill the SIMD lanes that the variables leave.
            sets = concatenate_sets([select_sets(mean.sets, tests) for mean in self.means])
            thresholds = self.threshold[len(self.specs) :, tests].ravel()
            arguments = self.means[0].measurements, sets, permutations, thresholds
            counts += list(backend.compute_between_squares(*arguments).reshape(-1, len(tests)))
        return BlockCounts(to_host(backend.xp.stack(counts)))

    def compute_component(
        self,
        backend: Backend,
        component: int,
        tests: np.ndarray,
        permutations: Permutations,
        thresholds: np.ndarray | None = None,
    ) -> Array:
        """Return the statistics as (tests, draws) or, with `thresholds`, the exceedance counts."""
        if component >= len(self.specs):
            measurements, sets, _ = self.means[component - len(self.specs)]
            sets = select_sets(sets, tests)
            return backend.compute_between_squares(measurements, sets, permutations, thresholds)
        graphs = self._select_graphs(backend, component, tests)
        return backend.compute_edge_statistics(*graphs, permutations, thresholds)

    def _select_graphs(
        self, backend: Backend, component: int, tests: np.ndarray
    ) -> tuple[Array, EdgeStatisticSpec]:
        spec = self.specs[component]
        index = slice(None) if len(tests) == len(self.edges) else backend.xp.asarray(tests)
        edges, centre, weights = (
            backend.to_device(array)[index] for array in (self.edges, spec.centre, spec.weights)
        )
        return edges, spec._replace(centre=centre, weights=weights)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"edges": to_host(self.edges)}  # A worker may have no GPU.

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        """Combine the blocks' χ² p-values by Bonferroni's method, as Song and Chen do."""
        specs = make_block_specs(EDGE_STATISTICS[self.name], self.graphs, self.grouping.sizes)
        tails = [compute_chi2_tail(evaluate_spec(s, self.counts), count_df(s)) for s in specs]
        return len(specs) * np.nan_to_num(tails, nan=1.0).min(axis=0, keepdims=True)

    def choose_exit_draws(self) -> int:
        return _EXIT_DRAWS

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        if not is_enumerable(self.grouping, max_arrangements):
            return None
        return self.enumerate_tails(CPU, component, np.array([test]))[0]

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        is_exact = is_enumerable(self.grouping, AUTO_ENUMERATION_LIMIT)
        find_tails = self.enumerate_tails if is_exact else self._temper_tails
        draw_count = self.grouping.n_arrangements if is_exact else _TAIL_COST_IN_DRAWS
        for component in np.unique(keys[:, 0]).tolist():
            selected = keys[keys[:, 0] == component]
            nanoseconds = draw_count * self.estimate_cost(selected[:, 1]).nanoseconds
            part_count = math.ceil(nanoseconds / backend.speedup / _RECORD_NANOSECONDS)
            max_part_count = math.ceil(len(selected) / backend.speedup)  # All threads have a test.
            for part in np.array_split(selected, min(part_count, max_part_count)):
                record(part, find_tails(backend, component, part[:, 1]))

    def enumerate_tails(self, backend: Backend, component: int, tests: np.ndarray) -> list[Tail]:
        thresholds = self.threshold[component, tests]
        counts = backend.xp.zeros(len(tests), np.int64)
        for order in enumerate_arrangements(self.grouping, self.estimate_cost(tests).bytes):
            permutations = backend.load_permutations(self.grouping.design, order)
            counts += self.compute_component(backend, component, tests, permutations, thresholds)
        pvalues = to_host(counts) / self.grouping.n_arrangements
        return [Tail(pvalue, "exact") for pvalue in pvalues.tolist()]

    def _temper_tails(self, backend: Backend, component: int, tests: np.ndarray) -> list[Tail]:
        def run_tempering(indices: np.ndarray, chain: SwapChain, key: int) -> np.ndarray:
            selected = tests[indices]
            arguments = self.threshold[component, selected], chain, key
            if component < len(self.specs):
                edges, spec = self._select_graphs(backend, component, selected)
                return backend.estimate_edge_tails(edges, spec, *arguments)
            measurements, sets, _ = self.means[component - len(self.specs)]
            return backend.estimate_mean_tails(
                measurements, select_sets(sets, selected), *arguments
            )

        name, key = self.components[component], derive_key(self.key, component)
        return estimate_by_tempering(run_tempering, len(tests), self.grouping, name, key)
