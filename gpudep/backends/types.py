"""The array types and constants of the backend operations."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # `gpudep --help` imports this module.
    import numpy as np

    from gpudep.runtime.device_arrays import Array
    from gpudep.runtime.permutations import Design

Permutations = Any  # a block of permutations, in a backend-specific layout

ROW_PADDING = 64
EDGE_PADDING = 16
SQUARE_SCALE = 2.0**24  # Squared scores are added in fixed point, so that their order is free.
MAX_SUMMED_LEVELS = 32  # of a tested variable in `Backend.sum_strata`
DRAWS_PER_SLICE = 512  # Bit-sliced kernels process this many permutations at once.
DRAWS_PER_TILE = 32  # of permuted bases: one warp
FEATURE_PADDING = 8
MIN_BASIS_SQUARES = 1e-4  # A smaller sum of squares means that the covariates span the basis.
PROBABILITY_SCALE = 2.0**61  # of probabilities in fixed point
PARTICLE_COUNT = 32  # of a tempering run: one warp
MAX_NARROW_POINTS = 2**16 - 1


def has_wide_edges(point_count: int) -> bool:
    """Return whether a graph's endpoints are uint32, not uint16."""
    return point_count > MAX_NARROW_POINTS


class Codes(NamedTuple):
    """Categorical variables as small integers."""

    values: Array  # int8 or int32 (variables, rows padded to ROW_PADDING); -1 is missing or padding
    levels: np.ndarray  # int64: a variable's codes are below this; some may not occur
    n: int


class Kind(IntEnum):
    """The discrepancy of a table, as a sum over cells with count o and expectation e.

    A term is 0 where e is 0, and only the sum of `U_SQUARES` may be negative.
    """

    SQUARES = 0  # (o - e)²
    U_SQUARES = 1  # (o - e)² - 4 e (o - e) / (n - 2)
    PEARSON = 2  # (o - e)² / e
    ENTROPY = 3  # o log(o / e)


class Pooling(IntEnum):
    MEAN = 0  # weighted by the strata's sizes
    SUM = 1
    MAX = 2


class Formula(NamedTuple):
    """How discrepancies become a statistic; host/discrepancy.py spells it out."""

    kind: int
    normalise: bool  # Divide by the two variables' distance deviations.
    root: bool
    pooling: int


class StratumSum(IntEnum):
    """The columns of `Backend.sum_strata`. All but `SIZE` omit strata with a constant variable."""

    DISCREPANCY = 0
    MEAN_DISCREPANCY = 1  # under permutation, as is the variance; for Kind.PEARSON only
    VARIANCE = 2
    DF = 3  # from the occupied rows and columns
    SIZE = 4


class Sampler(IntEnum):
    """How a random table is drawn, and what that costs."""

    CELLS = 0  # a hypergeometric draw for each cell
    SHUFFLE = 1  # a partial Fisher-Yates shuffle of the column labels; empty cells cost nothing
    RANKS = 2  # a comparison for each observation and column; at most 32,767 observations
    INVERSION = 3  # single-precision steps in proportion to each cell's standard deviation


class Margins(NamedTuple):
    """The null hypotheses of a batch of tests: the margins of the strata in which both vary.

    Test t has the strata `first_stratum[t]:first_stratum[t + 1]`, and stratum s has the row totals
    `rows[first_row[s]:first_row[s + 1]]`, positive and descending. Columns are alike.
    """

    key: np.ndarray  # uint64 per test
    first_stratum: np.ndarray
    first_row: np.ndarray
    rows: np.ndarray
    first_column: np.ndarray
    columns: np.ndarray
    size: np.ndarray  # per stratum, as are the rest
    sampler: np.ndarray
    weight: np.ndarray  # A stratum's value is weight * discrepancy (or its root) + shift.
    shift: np.ndarray


class Projections(NamedTuple):
    """A statistic of each test's table pooled over strata: Σ ((table - center) · axis)².

    Test t has the cells `first_cell[t]:first_cell[t + 1]` of `center`. Its axes are the rows, each
    as long as the table, of `axes[first_axis[t]:first_axis[t + 1]]`.
    """

    row_offsets: np.ndarray  # as in `Backend.sample_null_tables`
    column_offsets: np.ndarray
    first_cell: np.ndarray
    center: np.ndarray
    first_axis: np.ndarray
    axes: np.ndarray


class Sets(NamedTuple):
    """Set s holds the variables `members[offsets[s]:offsets[s + 1]]`. None is empty."""

    offsets: np.ndarray  # int64
    members: np.ndarray  # int64


class Metric(IntEnum):
    SQUARED_EUCLIDEAN = 0  # sum = fma(difference, difference, sum), in the order of the members
    MANHATTAN = 1
    PRECOMPUTED = 2  # Member i is the distances from point `order[i]`.


class Power(IntEnum):
    SIGNED = 0
    ABSOLUTE = 1
    SQUARED = 2


class EdgeStatisticSpec(NamedTuple):
    """A statistic of each graph: Σ_m power(Σ_j weights[m, j] * (edge count j - centre[j]))."""

    # int64 (counts, 2): (g, h) with g <= h counts the edges that join groups g and h, and (g, -1)
    # sums the degrees in group g.
    group_pairs: np.ndarray
    centre: np.ndarray  # (graphs, counts)
    weights: np.ndarray  # (graphs, terms, counts)
    power: int


class Measurements(NamedTuple):
    """Numeric variables in fixed point, so that no sum overflows or depends on its order."""

    values: np.ndarray  # int32 (variables, rows)
    centre: np.ndarray  # (variables, groups): each group's expected sum
    weight: np.ndarray  # per variable


class SwapChain(NamedTuple):
    """A Markov chain on the permutations of a design, and the tempering runs on it.

    A step swaps a member of a group with a row of another group in the same stratum. The groups
    take turns, so that small groups move as often as large ones.
    """

    design: Design
    group_at: np.ndarray  # uint8 per position
    # uint32 (positions in strata with several groups, 5), sorted by group: the position, the start
    # and size of its cell, the start of its stratum, and the stratum's rows in other groups.
    swappable: np.ndarray
    group_offsets: np.ndarray  # int64, into `swappable`, for the groups that occur there
    step_count: int  # in a sweep
    run_count: int  # of each test
    min_pvalue: float  # A smaller probability is reported as this bound.


class QuadraticForms(NamedTuple):
    """Statistics of a basis V (rows, rank), each with features F (rows, width) and weights w.

    With s the squared norms of the rows of FᵀV, a statistic is (g + w[0] @ s) / (1 - w[1] @ s /
    rank). The graph's term g is that of `sum_edge_products`, with the diagonal degree / (rows - 2).
    """

    offsets: np.ndarray  # int64: the cumulative widths, which are multiples of FEATURE_PADDING
    features: np.ndarray  # float32, flat and concatenated, as are the weights
    weights: np.ndarray
    neighbour_offsets: np.ndarray  # int64 (forms, rows + 1)
    neighbours: np.ndarray  # uint16
    targets: np.ndarray  # (forms, 2): the threshold, and the origin of `start_tempering`
    keys: np.ndarray  # uint64


class RowSwaps(NamedTuple):
    """A Markov chain that swaps two rows of a basis within a stratum."""

    basis: np.ndarray  # float32 (rank, rows)
    order: np.ndarray  # int32: the rows, sorted by stratum
    starts: np.ndarray  # int64 per position: its stratum's first position
    sizes: np.ndarray  # and that stratum's size
    step_count: int  # in a sweep
    min_pvalue: float


class LinearFeatures(NamedTuple):
    """Numeric features as small integers. With `LinearDraws`, they define the score

    z = (codes · digits - center - loadings · draw's loadings) * scale * draw's scale.

    The first difference is taken modulo 2³², so the product may overflow.
    """

    codes: np.ndarray  # int8 (features, rows padded to ROW_PADDING), from 0; the padding is ignored
    max_codes: np.ndarray  # int64 per feature, as are the rest
    centers: np.ndarray  # int32
    loadings: np.ndarray  # (features, terms)
    scales: np.ndarray
    thresholds: np.ndarray  # for |z|
    # (features, 4), as in host/max_t_scores.py. They apply to z > 0; otherwise the score is -z.
    coefficients: np.ndarray


class LinearDraws(NamedTuple):
    """Resampled targets as small integers."""

    digits: np.ndarray  # int8 (draws, rows padded to ROW_PADDING with zeros)
    max_digit: int  # in absolute value
    loadings: np.ndarray  # (terms, draws)
    scales: np.ndarray


class LinearReductions(NamedTuple):
    exceedances: np.ndarray  # int64 for each member of each set
    maxima: np.ndarray  # (sets, draws): the largest max-T score
    squares: np.ndarray  # int64 (sets, draws): Σ ⌊z² SQUARE_SCALE⌋; no rows unless requested


class SortedDistances(NamedTuple):
    """The distances of one continuous variable, with rows sorted by stratum and then by value."""

    bounds: np.ndarray  # int64: stratum k has the rows and sorted indices `bounds[k]:bounds[k + 1]`
    rows: np.ndarray  # int32 per sorted index, as are the other fields
    values: np.ndarray  # int64, from the stratum's median
    sums: np.ndarray  # of the distances to the stratum's other rows
    offsets: np.ndarray  # A centred distance is the distance minus the offsets of its two rows.


class SortedColumns(NamedTuple):
    """The fields of `SortedDistances` for many variables, one in each row. Strata may be empty."""

    bounds: np.ndarray
    values: np.ndarray
    floats: np.ndarray  # `values` as float64
    sums: np.ndarray
    offsets: np.ndarray


class DistancePairs(NamedTuple):
    """Pairs of `SortedColumns` with equal bounds. Those that share `permuted` are adjacent."""

    fixed: np.ndarray  # int64 per pair, as is `permuted`
    permuted: np.ndarray
    keys: np.ndarray  # uint64 per variable
    weight: np.ndarray  # (pairs, strata)
    root: bool  # The statistic is Σ weight * √product, instead of Σ weight * product.


class PointDistances(NamedTuple):
    """The distances of several continuous variables jointly, in the original row order."""

    bounds: np.ndarray
    strata: np.ndarray  # int32 per row
    coordinates: np.ndarray  # (dimensions, rows)
    offsets: np.ndarray
    unbiased: bool  # U-centred, so that the diagonal is 0
    row_starts: np.ndarray  # int64: where each row starts in `table`
    table: np.ndarray  # the centred distances within strata, or empty to have them computed


Distances = SortedDistances | PointDistances


class PairingChain(NamedTuple):
    """A Markov chain on the pairings of fixed rows with permuted ones.

    A step swaps the partners of two rows of a cell. The statistic is the sum over strata of
    `weight` times the inner product of the centred distances, or times its root.
    """

    bounds: np.ndarray  # int64, of the strata
    cells: np.ndarray  # int64 bounds too
    swappable: np.ndarray  # int64 (row, cell, stratum) for each row of a stratum with a weight
    step_count: int
    weight: np.ndarray
    root: bool


class VectorPairs(NamedTuple):
    """A linear combination of the distances of fixed vectors, and those of a permuted vector."""

    coefficients: np.ndarray
    values: np.ndarray  # (fixed variables, rows)
    offsets: np.ndarray  # per row, of the fixed variables combined
    permuted_values: np.ndarray  # in sorted order, as are the sums
    permuted_sums: np.ndarray


class MatrixPairs(NamedTuple):
    """Two tables of centred distances, laid out as in `PointDistances`."""

    row_starts: np.ndarray
    table: np.ndarray
    permuted_table: np.ndarray
