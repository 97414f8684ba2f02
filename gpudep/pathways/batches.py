"""Median and variance matching between batches (equation 8.1)."""

import logging
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.inputs.frames import Rows, get_row_labels, split_given
from gpudep.inputs.labels import Labels, align_labels, combine_labels
from gpudep.inputs.numeric import compute_row_medians
from gpudep.pathways.counts import normalize_matrix
from gpudep.pathways.matrix import read_matrix
from gpudep.pathways.missing import impute_matrix
from gpudep.runtime.threads import map_ranges

_BLOCK_GENES = 512


def remove_batch_effects(expression: Any, batches: Any, *, normalize: str = "auto") -> pd.DataFrame:
    """Match each gene's median and standard deviation in every batch to the overall ones.

    Parameters
    ----------
    expression
        Samples by genes. Missing values stay missing.
    batches
        One column of labels, or several, such as batch and age group, which are matched in turn.
        Where a gene is constant in a batch, only its median is moved. Samples without a label
        count as one more batch.
    normalize
        As in `prepare_expression`. Read counts are normalised before they are matched.

    Returns
    -------
    The matched table. Its `attrs` record the batches, and `screen_pathways` then permutes labels
    only within them: after matching, free permutation is not valid if groups and batches are
    confounded. Rows may be renamed, reordered or dropped. A CSV file stores no `attrs`: after
    reading one back, pass the batches as `given`.
    """
    matrix = read_matrix(expression, "expression")
    if not matrix.samples.is_unique:
        repeated = format_examples(matrix.samples[matrix.samples.duplicated()])
        raise InputError(f"The samples {repeated} occur more than once. Use unique row names.")
    rows = Rows("expression", len(matrix.samples), get_row_labels(expression))
    matrix = normalize_matrix(matrix, normalize)
    genes = np.array(matrix.to_dense().T, float, order="C")
    factors = [_read_batches(rows, column) for column in split_given(batches, rows.n)]
    if not factors:
        raise InputError("batches must be one column of labels, or several.")

    def match_range(start: int, stop: int) -> None:
        with np.errstate(divide="ignore", invalid="ignore"):
            for first, factor in product(range(start, stop, _BLOCK_GENES), factors):
                _match_batches(genes[first : min(first + _BLOCK_GENES, stop)], factor.codes)

    map_ranges(match_range, len(genes), 20 * rows.n)

    if matrix.batches is not None:
        codes, levels = pd.factorize(matrix.batches)
        factors.append(Labels(codes, len(levels)))
    matched = replace(matrix, values=genes.T, batches=combine_labels(factors).codes)
    return impute_matrix(matched, "draw") if matrix.was_imputed else matched.to_frame()


def _read_batches(rows: Rows, column: Any) -> Labels:
    codes, levels = align_labels(rows, column, "batches", "omit")
    unlabelled = np.count_nonzero(codes < 0)
    note = f" The {unlabelled:,} samples without a label count as one more." if unlabelled else ""
    logging.getLogger("gpudep").info(f"Matched medians and deviations in {levels:,} batches.{note}")
    return Labels(np.where(codes < 0, levels, codes), levels + 1)


def _match_batches(genes: np.ndarray, batches: np.ndarray) -> None:
    """Match `genes`, which is (genes, samples), in place."""
    median, deviation = _compute_median_and_sd(genes)
    for batch in np.unique(batches):
        samples = np.flatnonzero(batches == batch)
        block = genes.take(samples, axis=1)
        block_median, block_deviation = _compute_median_and_sd(block)
        ratio = np.nan_to_num(deviation / block_deviation, nan=1.0, posinf=1.0)
        genes[:, samples] = (block - block_median) * ratio + median


def _compute_median_and_sd(genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_missing = np.isnan(genes)
    sizes = genes.shape[1] - is_missing.sum(axis=1)
    median = compute_row_medians(genes, sizes)
    centred = genes - median  # so that a constant's deviation is exactly 0
    centred[is_missing] = 0.0
    squares = np.vecdot(centred, centred) - centred.sum(axis=1) ** 2 / sizes
    return median, np.sqrt(squares / (sizes - 1))[:, None]
