"""The linear model of one comparison: strata, covariates, and the groups or outcome to test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.inputs.covariates import (
    MIN_RESIDUAL_DF,
    RANK_TOLERANCE,
    Covariates,
    check_estimable,
    extend_basis,
    make_basis,
    make_indicators,
)
from gpudep.pathways.response import Response, cut_quantiles
from gpudep.runtime.permutations import Design, make_design

_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
_SAMPLES_PER_COLUMN = 10  # that the model needs before it fits curves
_MAX_PROPENSITY_STRATA = 4
_MIN_PROPENSITY_STRATUM_SIZE = 5


@dataclass(frozen=True)
class LinearModel:
    """The rows of `covariates` and `basis` are orthonormal, and sum to 0 in each stratum."""

    strata: np.ndarray  # numbered from 0, and none is empty
    covariates: np.ndarray  # (vectors, samples)
    basis: np.ndarray  # (rank, samples): what the tested variable adds to the covariates
    # (effects, rank): maps a gene's coordinates in `basis` to its slope on the outcome, or to its
    # differences between `levels[1:]` and `levels[0]`.
    effect_map: np.ndarray
    levels: np.ndarray  # the groups that can be compared
    design: Design  # the strata of the permutations
    terms: dict[str, str]  # how each covariate is coded

    @property
    def residual_df(self) -> int:
        """The degrees of freedom that the strata and covariates leave."""
        return len(self.strata) - int(self.strata.max()) - 1 - len(self.covariates)

    @property
    def has_nuisance(self) -> bool:
        """Whether there is more to adjust for than the mean."""
        return self.residual_df < len(self.strata) - 1

    def compute_leverages(self) -> np.ndarray:
        return 1 / np.bincount(self.strata)[self.strata] + (self.covariates**2).sum(axis=0)

    def make_nuisance_basis(self) -> np.ndarray:
        """Return an orthonormal (vectors, samples) basis of the strata and the covariates."""
        sizes = np.bincount(self.strata)
        indicators = self.strata == np.arange(len(sizes))[:, None]
        return np.vstack([indicators / np.sqrt(sizes)[:, None], self.covariates])


def fit_model(
    groups: np.ndarray,
    response: Response | None,
    strata: np.ndarray,
    covariates: Covariates,
    target_name: str,
) -> LinearModel:
    """`groups` is tested unless there is a `response`. `target_name` names it in errors."""
    strata = pd.factorize(strata)[0]
    n = len(strata)
    is_mixed = pd.Series(groups).groupby(strata).transform("nunique").to_numpy() > 1
    levels = np.unique(groups[is_mixed])
    if response is None:
        target = measured = _centre_columns((groups[:, None] == levels[1:]).astype(float), strata)
    else:
        target = measured = _centre_columns(response.compute_scores(strata)[:, None], strata)
        if response.events is None:
            measured = _centre_columns(response.values[:, None], strata)
    target_basis = make_basis([target], n)[:, 1:]

    terms, blocks = _encode_covariates(covariates, int(strata.max()) + 1)
    blocks = [_centre_columns(block, strata) for block in blocks]
    nuisance = make_basis(blocks, n)
    if nuisance.shape[1] > 1 and target_basis.size:
        check_estimable(blocks, covariates.names, target_basis, target_name)
        if response is not None and measured is not target:
            check_estimable(blocks, covariates.names, measured, target_name)
        if n - strata.max() - nuisance.shape[1] - target_basis.shape[1] < MIN_RESIDUAL_DF:
            raise InputError(
                f"Adjusting for {format_examples(covariates.names, 5)} within {strata.max() + 1:,} "
                f"strata takes too many parameters for {n:,} samples. Use fewer covariates."
            )
    basis = extend_basis(nuisance, target_basis).T
    vectors = nuisance[:, 1:].T
    return LinearModel(
        strata,
        np.ascontiguousarray(vectors),
        np.ascontiguousarray(basis),
        # With normal scores this is an instrumental-variable slope, which has the test's sign.
        np.linalg.pinv(basis @ measured),
        levels,
        make_design(np.zeros(n, np.int64), 1, _split_by_propensity(strata, vectors, target)),
        {
            name: term
            for name, term, b in zip(covariates.names, terms, blocks, strict=True)
            if b.any()
        },
    )


def _centre_columns(columns: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Subtract the means of the strata. A column that they determine becomes exactly 0."""
    columns = columns - columns[0]
    sums = np.zeros((strata.max() + 1, columns.shape[1]))
    np.add.at(sums, strata, columns)
    centred = columns - (sums / np.bincount(strata)[:, None])[strata]
    varies = np.linalg.norm(centred, axis=0) > RANK_TOLERANCE * np.linalg.norm(columns, axis=0)
    return centred * varies


def _encode_covariates(
    covariates: Covariates, stratum_count: int
) -> tuple[list[str], list[np.ndarray]]:
    """Return each covariate's coding and columns. Unmodelled curvature causes false positives."""
    linear = covariates.encode_columns()
    curved = [
        block if is_categorical else _expand_spline(block[:, 0])
        for block, is_categorical in zip(linear, covariates.is_categorical, strict=True)
    ]
    column_count = stratum_count + sum(block.shape[1] for block in curved)
    blocks = curved if _SAMPLES_PER_COLUMN * column_count <= len(covariates.values) else linear
    terms = [
        f"{block.shape[1] + 1} levels"
        if is_categorical
        else ("natural cubic spline" if block.shape[1] > 1 else "linear")
        for block, is_categorical in zip(blocks, covariates.is_categorical, strict=True)
    ]
    return terms, blocks


def _expand_spline(values: np.ndarray) -> np.ndarray:
    """Return a natural cubic spline's basis, which is saturated up to four distinct values."""
    distinct = np.unique(values)
    if len(distinct) <= len(_KNOT_QUANTILES):
        return make_indicators(values)
    knots = np.quantile(values, _KNOT_QUANTILES)
    if not np.diff(knots).all():
        knots = np.quantile(distinct, _KNOT_QUANTILES)
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([values, slopes[:, :-1] - slopes[:, -1:]])


def _split_by_propensity(
    strata: np.ndarray, covariates: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Split each stratum at quantiles of the target's fitted values.

    A variance that follows the covariates is then similar in the samples that are exchanged.
    """
    if not covariates.size or not target.size:
        return strata
    vectors, singular_values, _ = np.linalg.svd(covariates @ target, full_matrices=False)
    is_balanced = singular_values[0] <= RANK_TOLERANCE * np.linalg.norm(target)
    propensity = (covariates[0] if is_balanced else vectors[:, 0] @ covariates).round(9)
    refined = _MAX_PROPENSITY_STRATA * strata
    for rows in pd.Series(strata).groupby(strata).indices.values():
        bin_count = min(_MAX_PROPENSITY_STRATA, len(rows) // _MIN_PROPENSITY_STRATUM_SIZE)
        if bin_count > 1:
            refined[rows] += cut_quantiles(propensity[rows], bin_count)
    return refined
