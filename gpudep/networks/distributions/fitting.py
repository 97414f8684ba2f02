"""Choosing and fitting the distribution of one node."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.networks.distributions import Distribution
from gpudep.networks.distributions.logistic import fit_logistic_regression
from gpudep.networks.distributions.numeric import fit_numeric_regression
from gpudep.networks.distributions.table import (
    Column,
    ConditionalTable,
    choose_prior,
    count_cells,
    smooth_counts,
)

_MAX_REGRESSION_ROWS = 200_000
_MAX_TABLE_CELLS = 10**7
_MIN_GAIN_PER_CELL = 0.01  # In nats. A table must repay its size to replace a regression.


def fit_distribution(
    node: str, names: tuple[str, ...], columns: dict[str, Column], prior: float | None
) -> Distribution:
    """Fit `node` given the parents `names`, on the rows in which all of them are known."""
    complete = ~np.any([pd.isna(columns[name]) for name in (node, *names)], axis=0)
    child, *parents = (columns[name][complete] for name in (node, *names))
    if not isinstance(child, pd.Categorical):
        if len(child) == 0 or np.ptp(child) == 0:
            raise _make_too_few_rows_error(node, names)
        return fit_numeric_regression(*_subsample_rows(child, parents), names)
    if not all(isinstance(parent, pd.Categorical) for parent in parents):
        if len(child) == 0:
            raise _make_too_few_rows_error(node, names)
        return fit_logistic_regression(*_subsample_rows(child, parents), names)
    if prior is None and parents and len(child):
        return _fit_smoothed_table(child, parents, names)
    probabilities = smooth_counts(count_cells(child, parents), 1.0 if prior is None else prior)
    return ConditionalTable(tuple(child.categories), names, probabilities)


def tabulate_distribution(
    distribution: Distribution, parents: Sequence[Column]
) -> ConditionalTable:
    """Return `distribution` as a table. `parents` holds each parent's distinct values."""
    if isinstance(distribution, ConditionalTable):
        return distribution
    sizes = [len(parent) for parent in parents]
    indices = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
    grid = [parent[index] for parent, index in zip(parents, indices, strict=True)]
    probabilities = distribution.compute_probabilities(grid, math.prod(sizes))
    return ConditionalTable(distribution.levels, distribution.parents, probabilities)


def _fit_smoothed_table(
    child: pd.Categorical, parents: Sequence[pd.Categorical], names: tuple[str, ...]
) -> Distribution:
    """Return a table shrunk towards a simpler model, or that model if it predicts as well."""
    if len(parents) == 1 and not parents[0].ordered:
        base = smooth_counts(count_cells(child, []), 1.0)
        counts = count_cells(child, parents)
        prior, _ = choose_prior(counts, base)
    else:
        regression = fit_logistic_regression(*_subsample_rows(child, parents), names)
        if math.prod(len(column.categories) for column in (child, *parents)) > _MAX_TABLE_CELLS:
            return regression
        levels = [list_levels(tuple(parent.categories)) for parent in parents]
        base = np.maximum(tabulate_distribution(regression, levels).probabilities, 1e-300)
        counts = count_cells(child, parents)
        prior, gain = choose_prior(counts, base)
        if gain < _MIN_GAIN_PER_CELL * counts.size:
            return regression
    return ConditionalTable(tuple(child.categories), names, smooth_counts(counts, prior, base))


def list_levels(levels: tuple[object, ...]) -> pd.Categorical:
    """Return a column that holds each of `levels` once."""
    return pd.Categorical.from_codes(np.arange(len(levels)), levels)


def _subsample_rows(child: Column, parents: Sequence[Column]) -> tuple[Column, list[Column]]:
    """Bound the memory of a regression, whose few parameters gain little from more rows."""
    rows = np.sort(np.random.default_rng(0).permutation(len(child))[:_MAX_REGRESSION_ROWS])
    return child[rows], [parent[rows] for parent in parents]


def _make_too_few_rows_error(node: str, parents: tuple[str, ...]) -> InputError:
    return InputError(
        f"Column {node!r} does not vary in the rows in which its parents "
        f"{format_examples(parents)} are known, so it cannot be fitted.",
        hint="Remove one of those edges, or impute the missing values.",
    )
