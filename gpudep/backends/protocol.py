"""The operations of a backend.

Every operation has a CPU and a CUDA implementation. They return equal integers and, since they
round in the same order, equal floats. Arguments may be on the host or on the backend's device.
Results stay on the device unless an operation says otherwise.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gpudep.backends.types import (
    Codes,
    DistancePairs,
    Distances,
    EdgeStatisticSpec,
    Formula,
    LinearDraws,
    LinearFeatures,
    LinearReductions,
    Margins,
    MatrixPairs,
    Measurements,
    PairingChain,
    Permutations,
    Projections,
    QuadraticForms,
    RowSwaps,
    Sets,
    SortedColumns,
    SwapChain,
    VectorPairs,
)
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.permutations import Design


class Backend(Protocol):
    name: str

    @property
    def xp(self) -> Any:
        """NumPy or CuPy."""

    @property
    def speedup(self) -> float:
        """The estimated speedup over one CPU thread, which determines block sizes."""

    @property
    def block_bytes(self) -> int:
        """The size past which a larger block of draws is no faster."""

    @property
    def memory_budget(self) -> int:
        """The working memory of the backend's device, in bytes."""

    def map_chunks(self, process: Callable[[slice], None], chunks: Sequence[slice]) -> None:
        """Call `process` on each chunk of a study, possibly on several threads."""

    def to_host(self, array: Array) -> np.ndarray:
        """Return a result of this backend on the host, by its fastest way for large arrays."""

    def to_device(self, array: Array) -> Array:
        """Return `array` on the backend's device. It is copied once, so it must not change."""

    def encode_columns(self, values: Array) -> Codes:
        """Subtract its minimum from each column of a numeric (rows, variables) matrix, as int8.

        NaN is missing. A column gets `levels` -1, and no usable codes, unless it holds integers
        from -126 to 126 that span at most 127 levels.
        """

    def count_tables(
        self, left: Codes, right: Codes, pairs: np.ndarray, strata: np.ndarray, n_strata: int
    ) -> np.ndarray:
        """Count the (strata, left levels, right levels) table of each pair, flat and concatenated.

        `pairs` is int64 (tests, 2), and `strata` is int32, padded like the codes. A row with any
        negative code is not counted. The result is int32, on the host.
        """

    def count_joint_tables(
        self, codes: Codes, variables: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """Count the joint table of each row of `variables`, flattened in C order.

        `variables` is int32, with -1 in unused entries. Table t has fewer than 2³¹ cells, and is
        `offsets[t]:offsets[t + 1]` of the result, which is int32 and on the host.
        """

    def sum_strata(
        self, codes: Codes, variables: np.ndarray, offsets: np.ndarray, kind: int
    ) -> np.ndarray:
        """Return the `StratumSum` of each table of `count_joint_tables`, on the host.

        The last two variables are tested within the strata of the others, and have at most
        `MAX_SUMMED_LEVELS` levels. `kind` is `Kind.PEARSON` or `Kind.ENTROPY`.
        """

    def compute_table_statistics(self, tables: Array, formula: Formula) -> Array:
        """Return the statistic of each of (tables, strata, rows, columns), int32/64 or float64.

        It is NaN if a count is negative or fractional, or the total exceeds `limits.ROWS`.
        """

    def compute_pair_statistics(
        self, codes: Codes, bounds: np.ndarray, formula: Formula, start: int, stop: int
    ) -> Array:
        """Return the statistics of variables `start:stop` against variables `start:`.

        Stratum k is rows `bounds[k]:bounds[k + 1]`. Codes are int8 with at most 32 levels. The
        variable with the lower index defines the rows of a pair's table.
        """

    def sample_null_statistics(
        self, margins: Margins, formula: Formula, tests: np.ndarray, draws: range
    ) -> Array:
        """Return the statistics of random tables, as (tests, draws)."""

    def count_null_exceedances(
        self,
        margins: Margins,
        formula: Formula,
        thresholds: np.ndarray,
        tests: np.ndarray,
        draws: range,
    ) -> np.ndarray:
        """Count the `sample_null_statistics` at or above `thresholds`, which parallels `tests`.

        The result is int64, on the host. `margins` stays on the device, so it must not change.
        """

    def count_pooled_exceedances(
        self,
        margins: Margins,
        projections: Projections,
        thresholds: np.ndarray,
        tests: np.ndarray,
        draws: range,
    ) -> np.ndarray:
        """`count_null_exceedances` for a statistic of the table pooled over strata."""

    def estimate_thinned_tails(
        self, margins: Margins, formula: Formula, thresholds: np.ndarray, depths: np.ndarray
    ) -> np.ndarray:
        """Estimate each test's P(sum of its strata's values ≥ threshold), on the host.

        A stratum has at most four free cells. Tables over `depths` less likely than the mode, in
        natural logarithms, are skipped. With several strata, the values must be non-negative and
        the threshold an integer, and each value is rounded to an integer without bias.
        """

    def estimate_tempered_tails(
        self, margins: Margins, formula: Formula, thresholds: np.ndarray, min_pvalue: float
    ) -> np.ndarray:
        """Estimate the same probability for dense tables of any shape, with non-negative values.

        The result is (tests, 2), on the host: an estimate and its standard error, or an upper
        bound of at least `min_pvalue` and NaN.
        """

    def sample_null_tables(
        self,
        margins: Margins,
        row_offsets: np.ndarray,
        column_offsets: np.ndarray,
        size: int,
        draws: range,
    ) -> Array:
        """Return the random tables of the first test, as int32 (draws, size).

        The offsets are parallel to `margins.rows` and `margins.columns`. A cell's count is added at
        the index that is the sum of its row offset and its column offset.
        """

    def draw_permutations(self, design: Design, key: int, draws: range) -> Permutations:
        """Draw permutations of `design.order` within strata. `.order` is (draws, positions)."""

    def load_permutations(self, design: Design, order: np.ndarray) -> Permutations:
        """Convert `order` (draws, positions) to the layout that `draw_permutations` returns."""

    def compute_distance_products(
        self, fixed: Distances, permuted: Distances, design: Design, key: int, draws: range
    ) -> np.ndarray:
        """Return inner products of two centred distance matrices, (draws, strata), on the host.

        Both have the same type. A draw permutes `design.order`, which holds each row's index in
        `permuted`. The design's strata may be finer than those of the distances.
        """

    def compute_distance_statistics(
        self,
        columns: SortedColumns,
        pairs: DistancePairs,
        draws: range,
        thresholds: np.ndarray | None = None,
    ) -> Array:
        """Return the statistics of random matchings within strata, as (pairs, draws).

        With `thresholds`, return only each pair's number of exceedances.
        """

    def move_pairings(
        self,
        chain: PairingChain,
        pairs: VectorPairs | MatrixPairs,
        orders: np.ndarray,
        products: np.ndarray,
        level: float,
        key: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the chain from each particle, rejecting steps to a statistic of `level` or less.

        `orders` is uint32 (particles, rows), and `products` is (particles, strata). Return new
        arrays of both, on the host.
        """

    def screen_permutations(
        self,
        features: Codes,
        permutations: Permutations,
        formula: Formula,
        weight: np.ndarray,
        shift: np.ndarray,
        threshold: np.ndarray,
        coefficients: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's exceedances of its threshold, and each draw's maximum score.

        `coefficients` is (features, 4), as in host/max_t_scores.py. The score is that of the
        statistic or, if `formula.root`, of the pooled squares of the strata's values.

        Rows are sorted by stratum. `weight` and `shift` are (features, strata); a NaN weight skips
        the stratum, and a feature with no other is not counted. A feature with missing values uses
        the permutation restricted to its complete rows, and assigns their groups in that order.
        Both results are on the host.
        """

    def screen_linear(
        self, features: LinearFeatures, sets: Sets, draws: LinearDraws, with_squares: bool
    ) -> LinearReductions:
        """Score the members of `sets` against `draws`. The reductions are on the host.

        Each term of the loadings is subtracted by one fused multiply-add, in order.
        """

    def build_spanning_forests(
        self, values: Array, sets: Sets, order: np.ndarray, k: int, metric: int, engine: str
    ) -> Array:
        """Build the union of k successive minimum spanning forests for each set of variables.

        `values` is float64 (variables, points), from -1 to 1. Edges are ranked by cpu/edge_keys.py,
        where vertex v is the point `order[v]`. The result is (sets, 2, capacity), where the
        capacity is k (points - 1) rounded up to EDGE_PADDING. It is uint32 if `has_wide_edges`,
        else uint16. Edges are unordered, with the smaller point first, and padding holds the
        number of points. On a GPU, `engine` is the option `mst`.
        """

    def count_edges(
        self, edges: Array, groups: np.ndarray, labelling: np.ndarray, n_groups: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count each graph's edges by their groups g <= h, and sum its squared degrees.

        Graph i has the labels `groups[labelling[i]]`, which are uint8. The results are on the host:
        int32 (graphs, groups, groups), zero below the diagonal, and int64.
        """

    def compute_edge_statistics(
        self,
        edges: Array,
        spec: EdgeStatisticSpec,
        permutations: Permutations,
        thresholds: Array | None = None,
    ) -> Array:
        """Return the statistics of the permuted labels, as (graphs, draws).

        With `thresholds`, return only each graph's number of exceedances.
        """

    def compute_between_squares(
        self,
        measurements: Measurements,
        sets: Sets,
        permutations: Permutations,
        thresholds: Array | None = None,
    ) -> Array:
        """Return the between-group sums of squares of the permuted labels, as (sets, draws).

        That is Σ over members of weight * Σ over groups of (sum - centre)² * (1 / size). With
        `thresholds`, return only each set's number of exceedances.
        """

    def estimate_edge_tails(
        self,
        edges: Array,
        spec: EdgeStatisticSpec,
        thresholds: np.ndarray,
        chain: SwapChain,
        key: int,
    ) -> np.ndarray:
        """Estimate by tempering the probability that each graph's statistic reaches its threshold.

        `spec` counts either edges or degrees. The result is (graphs, runs, 2), on the host: a
        probability and its standard error, or an upper bound and NaN.
        """

    def estimate_mean_tails(
        self,
        measurements: Measurements,
        sets: Sets,
        thresholds: np.ndarray,
        chain: SwapChain,
        key: int,
    ) -> np.ndarray:
        """Like `estimate_edge_tails`, for the statistics of `compute_between_squares`."""

    def permute_bases(
        self, basis: np.ndarray, covariates: np.ndarray, permutations: Permutations
    ) -> Array:
        """Permute `basis`, project out `covariates`, and rescale to a sum of squares of its rank.

        Both are float32 and orthonormal, as (vectors, rows). The result, like the `bases` below,
        is float32 (tiles, rank, rows, DRAWS_PER_TILE), with zeros after the last draw.
        """

    def sum_projection_norms(
        self, values: np.ndarray, sets: Sets, is_squared: np.ndarray, bases: Array
    ) -> Array:
        """Return each set's sum of ‖variable @ basis‖, or of its square, as (sets, draws).

        `values` is float32 (variables, rows), and `is_squared` has one flag for each set.
        """

    def sum_edge_products(self, edges: Array, diagonal: Array, bases: Array) -> Array:
        """Return Σ over edges of U[a] @ U[b], plus Σ diagonal[i] ‖U[i]‖², as (graphs, draws).

        U[i] is row i of a basis. Edges are added in their order, and their padding must be last.
        """

    def compute_penalized_distances(
        self, values: np.ndarray, sets: Sets, penalty: np.ndarray, coefficients: np.ndarray
    ) -> Array:
        """Return a * squared Euclidean distance + b * `penalty`, as float64 (sets, rows, rows).

        `values` and `penalty` are float32, and `coefficients` holds (a, b) for each set.
        """

    def temper_quadratic_forms(self, forms: QuadraticForms, swaps: RowSwaps) -> np.ndarray:
        """Return each form's tail probability and its error, or a bound and NaN, on the host."""
