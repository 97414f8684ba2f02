"""Weighted least-squares projection off covariates and an intercept for each stratum."""

from typing import NamedTuple

import numpy as np

from gpudep.linear.algebra import add_combination, multiply_vector, sum_products
from gpudep.runtime.jit import helper, kernel
from gpudep.runtime.simd import make_aligned_zeros

# A vector with less than this fraction of its sum of squares left is in the span of the others.
COLLINEARITY_TOLERANCE = 1e-10
CONSTANT_TOLERANCE = 1e-24  # The same, for centering.


class Projection(NamedTuple):
    """Rows are sorted by stratum. The intercepts are implicit, so their number costs nothing."""

    bounds: np.ndarray  # int64: stratum s has the rows `bounds[s]:bounds[s + 1]`
    weights: np.ndarray
    stratum_weights: np.ndarray
    basis: np.ndarray  # (terms, rows): centered in each stratum, and orthonormal under `weights`

    @property
    def residual_df(self) -> int:
        return len(self.weights) - len(self.stratum_weights) - len(self.basis)

    def compute_residuals(self, vectors: np.ndarray) -> np.ndarray:
        """`vectors` is one vector, or has one in each row."""
        residuals = np.array(vectors, float, order="C")
        _residualize_rows(residuals.reshape(-1, len(self.weights)), self)
        return residuals

    def drop_covariates(self) -> "Projection":
        return self._replace(basis=self.basis[:0])

    def expand_strata(self, values: np.ndarray) -> np.ndarray:
        """Repeat each stratum's value for its rows."""
        return np.repeat(values, np.diff(self.bounds), axis=-1)


def make_projection(
    covariates: np.ndarray, bounds: np.ndarray, weights: np.ndarray | None = None
) -> tuple[Projection, np.ndarray]:
    """Return the projection, and which rows of `covariates` are independent of earlier ones."""
    weights = np.ones(bounds[-1]) if weights is None else weights
    basis = make_aligned_zeros((len(covariates), len(weights)), float)
    projection = Projection(bounds, weights, np.add.reduceat(weights, bounds[:-1]), basis[:0])
    is_independent = np.zeros(len(covariates), bool)
    centered = projection.compute_residuals(covariates)
    for index, covariate in enumerate(covariates):
        # Gram-Schmidt needs a second pass for nearly collinear covariates.
        residuals = projection.compute_residuals(projection.compute_residuals(centered[index]))
        if not is_negligible(residuals, centered[index], covariate, weights):
            is_independent[index] = True
            term_count = len(projection.basis)
            basis[term_count] = residuals / np.sqrt((weights * residuals**2).sum())
            projection = projection._replace(basis=basis[: term_count + 1])
    return projection, is_independent


def is_negligible(
    residuals: np.ndarray, centered: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> bool:
    """Return whether `residuals` are only the rounding error of projecting `values`."""
    limit = COLLINEARITY_TOLERANCE * centered**2 + CONSTANT_TOLERANCE * values**2
    return bool((weights * residuals**2).sum() <= (weights * limit).sum())


def make_stratum_indicators(projection: Projection) -> np.ndarray:
    return projection.expand_strata(np.eye(len(projection.stratum_weights)))


@helper
def center_row(values: np.ndarray, projection: Projection, means: np.ndarray) -> None:
    """Subtract each stratum's weighted mean, and store it in `means`."""
    for stratum in range(len(means)):
        start = projection.bounds[stratum]
        members = values[start : projection.bounds[stratum + 1]]
        mean = (
            sum_products(members, projection.weights[start:]) / projection.stratum_weights[stratum]
        )
        for index in range(len(members)):
            members[index] -= mean
        means[stratum] = mean


@helper
def compute_loadings(
    values: np.ndarray, projection: Projection, weighted: np.ndarray, loadings: np.ndarray
) -> None:
    """Store `weights * values` in `weighted`, and the coefficients of the basis in `loadings`."""
    for index in range(len(values)):
        weighted[index] = projection.weights[index] * values[index]
    multiply_vector(projection.basis, weighted, loadings)


@kernel
def _residualize_rows(vectors: np.ndarray, projection: Projection) -> None:
    means = np.empty(len(projection.stratum_weights))
    weighted = np.empty(vectors.shape[1])
    loadings = np.empty(len(projection.basis))
    for row in range(len(vectors)):
        center_row(vectors[row], projection, means)
        compute_loadings(vectors[row], projection, weighted, loadings)
        add_combination(vectors[row], projection.basis, loadings, -1.0)
