"""Relatives: the kinship matrix, whitening by a mixed model, and a check for relatedness."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.numeric import as_numbers, check_finite
from gpudep.linear.features import estimate_feature_bytes, read_features
from gpudep.linear.projection import Projection, make_stratum_indicators
from gpudep.linear.regression import compute_feature_residuals, regress_features
from gpudep.resampling.chunks import plan_chunks

ALL_CHROMOSOMES = -1  # as the chromosome to leave out: none

_MAX_KINSHIP_VARIANTS = 20_000
_CHECK_VARIANTS = 1000  # in each of two sets
_MAX_CHECK_SAMPLES = 20_000
_MIN_VARIANCE = 0.02  # That of a 1% allele. Standardizing rarer ones adds mostly noise.
_MAX_HERITABILITY = 0.99
_MAX_CHI_SQUARE = 30.0  # so that a few linked pairs do not pass for relatedness


class Spectrum(NamedTuple):
    eigenvalues: np.ndarray  # with mean 1
    eigenvectors: np.ndarray


class FixedKinship:
    """A matrix from the caller."""

    def __init__(self, matrix: Any, source: ColumnSource, is_used: np.ndarray) -> None:
        self.identity = self._matrix = _align_matrix(matrix, source, is_used)

    def compute_matrix(self, samples: np.ndarray, left_out: int) -> np.ndarray:
        return self._matrix[np.ix_(samples, samples)]


class GenotypeKinship:
    """The covariance of standardized variants, which are evenly spaced if there are many."""

    identity = "auto"

    def __init__(
        self, source: ColumnSource, chromosomes: np.ndarray, is_usable: np.ndarray
    ) -> None:
        features = np.flatnonzero(is_usable)
        features = features[:: max(1, -(-len(features) // _MAX_KINSHIP_VARIANTS))]
        self._codes, self._loadings, is_common = _read_standardized(source, features)
        self._chromosomes = chromosomes[features[is_common]]
        if not is_common.any():
            raise InputError(
                "needs autosomal variants with a frequency of at least 1%.", parameter="kinship"
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_total"}

    def compute_matrix(self, samples: np.ndarray, left_out: int) -> np.ndarray:
        matrix = self._total[np.ix_(samples, samples)]
        is_left_out = self._chromosomes == left_out
        if left_out != ALL_CHROMOSOMES and not is_left_out.all():
            matrix -= self._sum_products(np.flatnonzero(is_left_out), samples)
        return matrix

    @cached_property
    def _total(self) -> np.ndarray:
        return self._sum_products(np.arange(len(self._codes)), np.arange(self._codes.shape[1]))

    def _sum_products(self, features: np.ndarray, samples: np.ndarray) -> np.ndarray:
        total = np.zeros((len(samples), len(samples)))
        for start in range(0, len(features), 1024):
            block = features[start : start + 1024]
            values = self._codes[block].take(samples, axis=1) * self._loadings[block, None]
            values -= (self._codes[block].mean(axis=1) * self._loadings[block])[:, None]
            total += values.T @ values
        return total


Kinship = FixedKinship | GenotypeKinship


def _read_standardized(
    source: ColumnSource, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the common features' imputed codes, the factors that scale them, and their mask."""
    count = source.rows.n
    projection = Projection(
        np.array([0, count]), np.ones(count), np.full(1, float(count)), np.empty((0, count))
    )
    codes = [np.empty((0, count), np.int8)]
    factors = [np.empty(0)]
    masks = [np.empty(0, bool)]
    for chunk in (
        plan_chunks(len(features), estimate_feature_bytes(source)) if len(features) else []
    ):
        values = read_features(source, features[chunk]).values
        regression, encoding = regress_features(values, projection, projection.basis)
        masks.append(regression.squares >= _MIN_VARIANCE * count)
        codes.append(encoding.codes[masks[-1], :count])
        factors.append(np.sqrt(count / encoding.squares[masks[-1]]))
    return np.concatenate(codes), np.concatenate(factors), np.concatenate(masks)


def _align_matrix(matrix: Any, source: ColumnSource, is_used: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(matrix)
    if frame.shape[0] != frame.shape[1]:
        raise InputError(f"must be square, but has the shape {frame.shape}.", parameter="kinship")
    labels = frame.index if isinstance(matrix, pd.DataFrame) else None
    if labels is not None and labels.is_unique and set(labels) == set(frame.columns):
        frame = frame[labels]
    positions = source.rows.find_positions("kinship", len(frame), labels)
    values = as_numbers(frame, "kinship").astype(float)
    if positions is not None:
        if (is_absent := is_used & (positions < 0)).any():
            absent = format_examples(np.asarray(source.rows.labels)[is_absent])
            raise InputError(f"has no row for the samples {absent}.", parameter="kinship")
        values = values[np.ix_(positions, positions)]
    check_finite(values, "kinship")
    if not np.allclose(values, values.T, atol=1e-4 * np.abs(values).max()):
        raise InputError("must be a symmetric matrix.", parameter="kinship")
    return values


def decompose_kinship(matrix: np.ndarray) -> Spectrum:
    # Centering changes no estimate but the intercept, and makes whitening keep constants constant.
    matrix = matrix - matrix.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix - matrix.mean(axis=1, keepdims=True))
    if eigenvalues.sum() <= 0:
        raise InputError("must hold similarities, but is like a distance.", parameter="kinship")
    eigenvalues = np.maximum(eigenvalues, 0)
    return Spectrum(eigenvalues / eigenvalues.mean(), eigenvectors)


class Whitening:
    """Multiplication by (h²K + (1 - h²)I)^(-1/2), with the heritability h² fitted by REML.

    Both factors are rounded to about 20 bits. Their product is then exact in float64, and so does
    not depend on how BLAS splits it, or on the other rows.
    """

    def __init__(self, spectrum: Spectrum, target: np.ndarray, projection: Projection) -> None:
        eigenvalues, eigenvectors = spectrum
        self.terms = np.vstack([make_stratum_indicators(projection), projection.basis])
        rotated = np.vstack([self.terms, target]) @ eigenvectors
        heritability = _fit_heritability(eigenvalues, rotated)
        factor = eigenvectors * (1 + heritability * (eigenvalues - 1)) ** -0.25
        self._max_integer = 2.0 ** ((53 - len(target).bit_length()) // 2)
        matrix = factor @ factor.T
        self._step = np.abs(matrix).max() / self._max_integer
        self._matrix = np.rint(matrix / self._step)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        steps = np.abs(vectors).max(axis=-1, keepdims=True) / self._max_integer
        integers = np.rint(vectors / np.where(steps > 0, steps, 1))
        return (integers @ self._matrix) * (steps * self._step)


def _fit_heritability(eigenvalues: np.ndarray, rotated: np.ndarray) -> float:
    """`rotated` has the terms and then the target, in the basis of the eigenvectors."""

    def compute_deviance(heritability: float) -> float:
        variances = 1 + heritability * (eigenvalues - 1)
        log_pivots = 2 * np.log(np.linalg.cholesky((rotated / variances) @ rotated.T).diagonal())
        df = len(variances) - len(rotated) + 1
        return np.log(variances).sum() + log_pivots[:-1].sum() + df * log_pivots[-1]

    best = 0.5
    for spacing in (0.1, 0.01, 0.001):
        grid = np.unique(np.clip(best + spacing * np.arange(-9, 10), 0, _MAX_HERITABILITY))
        best = min(grid.tolist(), key=compute_deviance)
    return best


def estimate_relatedness(
    source: ColumnSource,
    feature_sets: list[np.ndarray],
    samples: np.ndarray,
    projection: Projection,
) -> float:
    """Return the excess of the mean χ² between two sets of unlinked variants, given covariates.

    It is 0 for unrelated samples, and estimates the inflation for a fully heritable target.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(len(samples))[:: -(-len(samples) // _MAX_CHECK_SAMPLES)]
    standardized = []
    for features in feature_sets:
        features = np.sort(rng.choice(features, min(len(features), _CHECK_VARIANTS), False))
        blocks = []
        for chunk in plan_chunks(len(features), 3 * 8 * source.rows.n):
            values = read_features(source, features[chunk]).values.select_samples(samples)
            residuals = compute_feature_residuals(values, projection).take(rows, axis=1)
            squares = np.einsum("ij,ij->i", residuals, residuals)
            is_common = squares >= _MIN_VARIANCE * len(rows)
            blocks.append((residuals[is_common] / np.sqrt(squares[is_common, None])).astype("f4"))
        standardized.append(np.concatenate(blocks))
    if min(map(len, standardized)) < 100:
        return 0.0
    chi_squares = (standardized[0] @ standardized[1].T) ** 2 * min(
        len(rows), projection.residual_df
    )
    excess = float(np.minimum(chi_squares, _MAX_CHI_SQUARE).mean(dtype=float)) - 1
    return excess * len(samples) / len(rows)
