"""Each measure as a function of inner products of centred distances."""

import math
from typing import NamedTuple

import numpy as np

from gpudep.backends.host.distance_products import compute_products
from gpudep.continuous.sample import NumericSample
from gpudep.continuous.variables import Variable, centre_variables
from gpudep.errors import InputError, check_choice

MEASURES = ("dcov", "dcor", "u_dcov_sqr", "u_dcor_sqr")
OVERFLOW_MESSAGE = "A covariance overflows float64. Rescale the variables, or use a correlation."


class Statistic(NamedTuple):
    """The sum over strata of `weight * product`, or of `weight * √product`, times 2**exponent.

    The product is that of `permuted` with a linear combination of the `fixed` variables.
    """

    permuted: Variable
    fixed: list[tuple[float, Variable]]
    weight: np.ndarray
    root: bool
    exponent: int
    normalised: bool  # True for a correlation

    def compute_products(self, order: np.ndarray) -> np.ndarray:
        """Return shape (permutations, strata). `order` maps each row to an index of `permuted`."""
        right = self.permuted.distances, order.view(np.uint32)
        terms = [c * compute_products(left.distances, *right) for c, left in self.fixed]
        return sum(terms[1:], terms[0])

    def pool_strata(self, products: np.ndarray) -> np.ndarray:
        """Combine the strata's products into the statistic, in units of 2**exponent."""
        values = np.sqrt(np.maximum(products, 0.0)) if self.root else products
        return (self.weight * values).sum(axis=-1)

    def compute_observed(self) -> np.ndarray:
        return self.compute_products(self.permuted.indices[None])[0]

    def compute_value(self, products: np.ndarray | None = None) -> float:
        """Return the statistic in the data's units. `products` defaults to the observed ones."""
        pooled = self.pool_strata(self.compute_observed() if products is None else products)
        try:
            value = math.ldexp(pooled, self.exponent)
        except OverflowError:
            raise InputError(OVERFLOW_MESSAGE) from None
        return _clip_correlation(value) if self.normalised else value

    def compute_threshold(self, products: np.ndarray) -> float:
        """Return the smallest pooled value that ties with `products` within rounding error."""
        error = sum(abs(c) * left.compute_error_bound(self.permuted) for c, left in self.fixed)
        return float(self.pool_strata(products - error))


def build_statistic(sample: NumericSample, measure: str, to_permute: bool = False) -> Statistic:
    """Build the size-weighted mean of `measure` over strata. The first variable is permuted."""
    check_choice("measure", measure, MEASURES)
    unbiased = measure.startswith("u_")
    permuted, fixed = centre_variables(sample, unbiased, to_permute)
    sizes = (sample.bounds[1:] - sample.bounds[:-1]).astype(float)
    units = fixed.exponent + permuted.exponent
    weight, exponent = compute_weights(measure, sizes, fixed.norm * permuted.norm, units)
    terms = [(1.0, fixed)]
    return Statistic(permuted, terms, weight, not unbiased, int(exponent), "dcor" in measure)


def compute_weights(
    measure: str, sizes: np.ndarray, norms: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `weight` and `exponent` of `Statistic`. The last axis has the strata.

    `norms` is the product of the two variables' norms, in units of 2**`units`.
    """
    unbiased = measure.startswith("u_")
    if "dcor" in measure:
        exponent = np.zeros(sizes.shape[:-1], np.int64)
        scale = 1 / np.where(norms > 0, norms, np.inf)
    else:
        exponent = units.max(axis=-1, where=norms > 0, initial=-4096) // 2 * 2
        pair_counts = sizes * (sizes - 3 * unbiased)
        scale = np.ldexp(1 / np.where(norms > 0, pair_counts, np.inf), units - exponent[..., None])
    if not unbiased:
        scale = np.sqrt(scale)
        exponent //= 2
    return sizes / np.maximum(sizes.sum(axis=-1, keepdims=True), 1) * scale, exponent


def build_partial_statistic(
    sample: NumericSample, normalise: bool, to_permute: bool = False
) -> Statistic:
    """Build the inner product of x with the component of y that is orthogonal to z."""
    x, y, z = centre_variables(sample, True, to_permute)
    xz, yz = _compute_correlation(x, z), _compute_correlation(y, z)
    fixed = [(1.0, y), (float(-yz * y.norm[0] / z.norm[0]), z)] if yz else [(1.0, y)]
    # A residual variance below 1e-12 is rounding error: z determines that variable.
    norms = [v.norm[0] * np.sqrt(1 - r**2) * (1 - r**2 > 1e-12) for v, r in [(x, xz), (y, yz)]]
    if not all(norms):
        return Statistic(x, fixed, np.zeros(1), False, 0, normalise)
    divisor = norms[0] * norms[1] if normalise else len(x.indices) * (len(x.indices) - 3)
    exponent = 0 if normalise else int(x.exponent[0] + y.exponent[0])
    return Statistic(x, fixed, np.array([1 / divisor]), False, exponent, normalise)


def _compute_correlation(left: Variable, right: Variable) -> float:
    norms = left.norm[0] * right.norm[0]
    return _clip_correlation(left.compute_product(right)[0] / norms) if norms else 0.0


def _clip_correlation(correlation: float) -> float:
    return float(min(1.0, max(-1.0, correlation)))
