"""The arithmetic of the dependence measures, for scalars and SIMD vectors.

Counts are floats with integer values. Each formula takes exact differences before it rounds, to
avoid cancellation. For that reason a margin is represented by its count of discordant pairs,
Σ t (n - t) over its totals t, and not by Σ t².
"""

from typing import Any

from gpudep.backends.types import Formula, Kind, Pooling
from gpudep.runtime.jit import inline
from gpudep.runtime.logarithm import log
from gpudep.runtime.simd import maximum, select, sqrt


@inline
def compute_cell_term(kind: int, count: Any, product: Any, n: Any) -> Any:
    """Return one cell's term. `product` is its row total times its column total."""
    if kind == Kind.ENTROPY:
        return count * log(maximum(count, 1.0) * (n / maximum(product, 1.0)))
    residual = (n * count - product) * (1.0 / n)
    if kind == Kind.SQUARES:
        return residual * residual
    if kind == Kind.PEARSON:
        return residual * residual * (n / maximum(product, 1.0))
    return residual * (residual - 4.0 * product / (n * maximum(n - 2.0, 1.0)))


@inline
def compute_variance_term(kind: int, total: Any, discordant: Any, n: Any) -> Any:
    """Return one level's term of a distance variance, times `compute_variance_scale`."""
    rest = n - total
    rest_squares = rest * (n + total) - discordant  # of the other levels' totals
    if kind == Kind.U_SQUARES:
        # Only quadruples with the patterns aabb and aabc add to the U-statistic.
        return total * (total - 1.0) * (rest_squares + rest * (rest - 2.0))
    return total * total * (rest * rest + rest_squares)


@inline
def compute_variance_scale(kind: int, n: Any) -> Any:
    return (n - 1.0) * (n - 2.0) if kind == Kind.U_SQUARES else n * n


@inline
def is_informative(kind: int, x_discordant: Any, y_discordant: Any, n: Any) -> Any:
    """Return whether both variables vary in a stratum that is large enough for `kind`."""
    min_size = 4.0 if kind == Kind.U_SQUARES else 2.0
    return (x_discordant > 0.0) & (y_discordant > 0.0) & (n >= min_size)


@inline
def compute_mean_squares(x_discordant: Any, y_discordant: Any, n: Any) -> Any:
    """Return the mean of Σ(o - e)² under permutation."""
    return x_discordant * y_discordant / (n * n * (n - 1.0))


@inline
def compute_weight_and_shift(
    formula: Formula, n: Any, x_discordant: Any, y_discordant: Any, variances: Any
) -> Any:
    """Return the affine map from a stratum's discrepancy, or its root, to the measure.

    `variances` is the product of the two variables' sums of `compute_variance_term`.
    """
    if formula.normalise:
        weight = select(
            variances > 0.0, compute_variance_scale(formula.kind, n) / sqrt(variances), 0.0
        )
    elif formula.kind == Kind.SQUARES:
        weight = 1.0 / (n * n)
    elif formula.kind == Kind.U_SQUARES:
        weight = 1.0 / (n * (n - 3.0))
    elif formula.kind == Kind.ENTROPY:
        weight = 1.4426950408889634 / n  # in bits
    else:
        weight = n * 0.0 + 1.0
    if formula.root:
        weight = sqrt(weight)
    if formula.kind == Kind.U_SQUARES:
        return weight, 0.0 - weight * compute_mean_squares(x_discordant, y_discordant, n)
    return weight, weight * 0.0


@inline
def compute_stratum_value(formula: Formula, discrepancy: Any, weight: Any, shift: Any) -> Any:
    return weight * (sqrt(discrepancy) if formula.root else discrepancy) + shift


@inline
def pool_values(formula: Formula, pooled: Any, value: Any) -> Any:
    return maximum(pooled, value) if formula.pooling == Pooling.MAX else pooled + value


@inline
def get_pool_identity(formula: Formula) -> float:
    return -1e308 if formula.pooling == Pooling.MAX else 0.0
