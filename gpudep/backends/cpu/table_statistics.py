"""The statistics of dense tables, one table in each SIMD lane."""

from typing import Any

import numpy as np

from gpudep import limits
from gpudep.backends.host.discrepancy import (
    compute_cell_term,
    compute_stratum_value,
    compute_variance_term,
    compute_weight_and_shift,
    get_pool_identity,
    is_informative,
    pool_values,
)
from gpudep.backends.types import Formula, Kind, Pooling
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import (
    UNROLLED_WIDTH,
    allocate_aligned,
    convert,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from gpudep.runtime.threads import map_ranges

_MAX_ROWS = float(limits.ROWS.maximum)


def compute_table_statistics(tables: np.ndarray, formula: Formula) -> np.ndarray:
    values = np.empty(len(tables) + UNROLLED_WIDTH)
    tables = np.ascontiguousarray(tables)
    count, n_strata, height, width = tables.shape
    flat = tables.reshape(count, n_strata, height * width)

    def fill_range(start: int, stop: int) -> None:
        _fill_statistics(flat[start:stop], height, width, formula, values[start:])

    map_ranges(fill_range, count, n_strata * height * width + 10, step=UNROLLED_WIDTH)
    return values[:count]


@inline
def add_stratum(
    formula: Formula, cells: np.ndarray, height: int, width: int, totals: np.ndarray, pooled: Any
) -> Any:
    """Add one stratum to `pooled`, a pair of the statistic and the observation count.

    `cells` is (height, width, lanes), and `totals` has space for (height + width, lanes).
    """
    zero = splat(0.0, UNROLLED_WIDTH)
    n = row_discordant = column_discordant = zero
    for r in range(height):
        total = zero
        for c in range(width):
            total += load(cells, (r * width + c) * UNROLLED_WIDTH, UNROLLED_WIDTH)
        store(totals, r * UNROLLED_WIDTH, total)
        row_discordant += (total + total) * n
        n += total
    for c in range(width):
        total = zero
        for r in range(height):
            total += load(cells, (r * width + c) * UNROLLED_WIDTH, UNROLLED_WIDTH)
        store(totals, (height + c) * UNROLLED_WIDTH, total)
        column_discordant += total * (n - total)

    discrepancy = row_variance = column_variance = zero
    for r in range(height):
        total = load(totals, r * UNROLLED_WIDTH, UNROLLED_WIDTH)
        row_variance += compute_variance_term(formula.kind, total, row_discordant, n)
        for c in range(width):
            count = load(cells, (r * width + c) * UNROLLED_WIDTH, UNROLLED_WIDTH)
            product = total * load(totals, (height + c) * UNROLLED_WIDTH, UNROLLED_WIDTH)
            discrepancy += compute_cell_term(formula.kind, count, product, n)
    for c in range(width):
        total = load(totals, (height + c) * UNROLLED_WIDTH, UNROLLED_WIDTH)
        column_variance += compute_variance_term(formula.kind, total, column_discordant, n)

    variances = row_variance * column_variance
    weight, shift = compute_weight_and_shift(
        formula, n, row_discordant, column_discordant, variances
    )
    value = compute_stratum_value(formula, discrepancy, weight, shift)
    if formula.pooling == Pooling.MEAN:
        value *= n
    informative = is_informative(formula.kind, row_discordant, column_discordant, n)
    return select(informative, pool_values(formula, pooled[0], value), pooled[0]), pooled[1] + n


@inline
def initialize_pooled(formula: Formula) -> Any:
    return splat(get_pool_identity(formula), UNROLLED_WIDTH), splat(0.0, UNROLLED_WIDTH)


@inline
def finalize_pooled(formula: Formula, pooled: Any) -> Any:
    value, n = pooled
    value = select(value == get_pool_identity(formula), 0.0, value)
    if formula.pooling == Pooling.MEAN:
        value /= maximum(n, 1.0)
    # Rounding must not carry a value out of its range.
    if formula.normalise:
        value = minimum(value, 1.0)
    return value if formula.kind == Kind.U_SQUARES else maximum(value, 0.0)


@kernel
def _fill_statistics(
    tables: np.ndarray, height: int, width: int, formula: Formula, values: np.ndarray
) -> None:
    size = height * width
    cells = allocate_aligned(size * UNROLLED_WIDTH, np.float64)
    totals = allocate_aligned((height + width) * UNROLLED_WIDTH, np.float64)
    for first in range(0, len(tables), UNROLLED_WIDTH):
        pooled = initialize_pooled(formula)
        invalid = splat(0.0, UNROLLED_WIDTH)  # NaN in the lanes with an invalid count
        for stratum in range(tables.shape[1]):
            for lane in range(min(UNROLLED_WIDTH, len(tables) - first)):
                table = tables[first + lane, stratum]
                for cell in range(size):
                    cells[np.uint64(cell * UNROLLED_WIDTH + lane)] = table[cell]
            for cell in range(size):
                count = load(cells, cell * UNROLLED_WIDTH, UNROLLED_WIDTH)
                integer = convert(minimum(maximum(count, 0.0), _MAX_ROWS), np.int32)
                invalid = select(convert(integer, np.float64) == count, invalid, np.nan)
            pooled = add_stratum(formula, cells, height, width, totals, pooled)
        statistics = finalize_pooled(formula, pooled) + invalid
        store(values, first, select(pooled[1] > _MAX_ROWS, np.nan, statistics))
