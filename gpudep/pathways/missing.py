"""Imputation that stays valid when the pattern of missing values depends on the group.

Any imputed value differs from a measured one: a median in its variance, a random draw in its
correlations. So values are first masked until all groups of a stratum have the same missingness.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpudep.edge_count.grouping import Grouping
from gpudep.errors import InputError
from gpudep.inputs.numeric import compute_row_medians
from gpudep.pathways.matrix import Matrix, get_name_order
from gpudep.runtime.seeds import derive_key

_IMPUTATION_STREAM = "imputation"  # Hashed into the RNG key: changing it changes the results.


class Imputation(NamedTuple):
    """The replacement values of a layer, in compressed rows by gene."""

    offsets: np.ndarray
    samples: np.ndarray
    values: np.ndarray
    missing_count: int  # The other replaced values were masked.

    def write_replacements(self, genes: np.ndarray, values: np.ndarray) -> None:
        """Write the replacements into `values`, which is (`genes`, samples)."""
        for row in np.flatnonzero(self.offsets[genes + 1] > self.offsets[genes]):
            entries = slice(self.offsets[genes[row]], self.offsets[genes[row] + 1])
            values[row, self.samples[entries]] = self.values[entries]


def reject_infinite_genes(genes: pd.Index, is_infinite: np.ndarray) -> None:
    if is_infinite.any():
        raise InputError(
            f"Gene {str(genes[is_infinite.argmax()])!r} has an infinite value. If it is "
            "the logarithm of 0, add 1 before taking logs; otherwise mark it as missing."
        )


def plan_imputation(
    matrix: np.ndarray, rows: np.ndarray, genes: pd.Index, grouping: Grouping
) -> Imputation:
    """Draw replacements for the `rows` of a (samples, genes) matrix, with a fixed seed."""
    with np.errstate(invalid="ignore", over="ignore"):
        columns = np.flatnonzero(~np.isfinite(matrix.sum(axis=0)))
    values = matrix[np.ix_(rows, columns)].T
    reject_infinite_genes(genes[columns], np.isinf(values).any(axis=1))
    order = get_name_order(genes[columns])
    order = order[np.isnan(values).any(axis=1)[order]]
    values, columns = values[order], columns[order]
    mask = np.isnan(values)
    missing_count = int(np.count_nonzero(mask))
    if missing_count:
        generator = _create_generator()
        # Where a stratum has no value of a gene, a constant adds no evidence.
        fallback = np.nan_to_num(np.fmin.reduce(values, axis=1) / 2 + np.fmax.reduce(values, 1) / 2)
        for stratum in range(len(grouping.cells)):
            members = np.flatnonzero(grouping.strata == stratum)
            block = values[:, members]
            mask[:, members] = _extend_mask(np.isnan(block), grouping.groups[members], generator)
            block[mask[:, members]] = np.nan
            _impute_by_draws(block, generator)
            values[:, members] = np.where(np.isnan(block), fallback[:, None], block)
    by_column = np.argsort(columns)
    mask = mask[by_column]
    sizes = np.zeros(len(genes) + 1, np.int64)
    sizes[columns[by_column] + 1] = mask.sum(axis=1)
    samples = np.nonzero(mask)[1].astype(np.int32)
    return Imputation(np.cumsum(sizes), samples, values[by_column][mask], missing_count)


def impute_matrix(matrix: Matrix, rule: str) -> pd.DataFrame:
    """Impute without labels, by "draw" or "median". The result's `attrs` record the positions."""
    is_missing = np.isnan(matrix.values)
    if not is_missing.any():
        return matrix.to_frame()
    order = get_name_order(matrix.genes)
    genes = matrix.values.T[order].astype(float)
    if rule == "draw":
        _impute_by_draws(genes, _create_generator())
    else:
        medians = compute_row_medians(genes, np.count_nonzero(~np.isnan(genes), axis=1))
        genes = np.where(np.isnan(genes), medians, genes)
    values = genes[np.argsort(order)].T
    values[is_missing.all(axis=1)] = np.nan
    imputed = is_missing & ~np.isnan(values)
    source = "random draws from their gene" if rule == "draw" else "each gene's median"
    logging.getLogger("gpudep").info(f"Filled {imputed.sum():,} missing values with {source}.")
    return replace(matrix, values=values).to_frame(imputed)


def _impute_by_draws(values: np.ndarray, generator: np.random.Generator) -> None:
    """Replace each NaN, in place, by a random value of its row. An empty row stays empty."""
    is_missing = np.isnan(values)
    observed = values[~is_missing]
    sizes = np.count_nonzero(~is_missing, axis=1)
    rows, columns = np.nonzero(is_missing & (sizes > 0)[:, None])
    draws = generator.integers(sizes[rows])
    values[rows, columns] = observed[(np.cumsum(sizes) - sizes)[rows] + draws]


def match_quantiles(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return (groups, samples): each group's sample at the same quantile of `values`."""
    order = np.argsort(values, kind="stable")
    ranked = [order[groups[order] == group] for group in np.unique(groups)]
    quantiles = np.empty(len(values))
    for members in ranked:
        quantiles[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.array([members[(quantiles * len(members)).astype(int)] for members in ranked])


def _create_generator() -> np.random.Generator:
    return np.random.default_rng(int(derive_key(_IMPUTATION_STREAM)))


def _extend_mask(
    is_missing: np.ndarray, groups: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Extend a (genes, samples) mask until the groups agree in its rates by gene and by sample."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    if len(members) < 2:
        return is_missing
    rates = np.array([is_missing[:, samples].mean(axis=1) for samples in members])
    # Each sample prefers the pattern of its counterpart in the gene's least complete group, so
    # that values which are missing together are also masked together.
    counterparts = match_quantiles(is_missing.sum(axis=0), groups)[rates.argmax(axis=0)]
    is_preferred = np.take_along_axis(is_missing, counterparts, axis=1)
    priority = generator.random(is_missing.shape) - is_preferred - 2.0 * is_missing
    mask = is_missing.copy()
    for samples in members:
        # Randomised rounding keeps the expected rate in a small group.
        targets = np.floor(rates.max(axis=0) * len(samples) + generator.random(len(mask)))
        ranks = priority[:, samples].argsort(axis=1).argsort(axis=1)
        mask[:, samples] |= ranks < targets[:, None]

    sample_rates = mask.mean(axis=0)
    deficits = sample_rates[match_quantiles(sample_rates, groups)].max(axis=0) - sample_rates
    return mask | (generator.random(mask.shape) * (1 - sample_rates) < deficits)
