"""A score for each sample and gene set."""

from typing import Any

import numpy as np
import pandas as pd

from gpudep.choices import SCALES
from gpudep.errors import check_choice, format_count, format_examples, log
from gpudep.inputs.frames import Rows, get_row_labels
from gpudep.pathways.cohort import align_rows, format_layer, split_layers
from gpudep.pathways.counts import normalize_matrix
from gpudep.pathways.gene_sets import match_gene_sets
from gpudep.pathways.matrix import read_matrix
from gpudep.pathways.missing import reject_infinite_genes
from gpudep.pathways.variables import compute_factors

_BLOCK_VALUES = 2**20


def score_pathways(
    expression: Any, gene_sets: Any, *, scale: str = "soft", normalize: str = "auto"
) -> pd.DataFrame:
    """Score each sample for each gene set: the weighted mean of the set's centred genes.

    The weights are the screen's scale factors, so a score is in the unit of the expression values,
    and the difference between two groups' mean scores is the screen's unadjusted `effect`. No
    labels are used, so the scores are valid predictors and responses in later models.

    Parameters
    ----------
    expression, gene_sets, scale, normalize
        As in `screen_pathways`. A missing value is left out of the mean.

    Returns
    -------
    Samples by sets, with the rows of `expression`, or of its first layer, in their order. A score
    is NaN if the sample has no value for any varying gene of the set.

    Examples
    --------
    >>> expression = pd.DataFrame({"A": [1.0, 3.0], "B": [7.0, 9.0], "C": [2.0, 0.0]})
    >>> score_pathways(expression, {"up": ["A", "B"], "down": ["C"]})
    gene_set   up  down
    0        -1.0   1.0
    1         1.0  -1.0
    """
    from scipy.sparse import csr_array

    check_choice("scale", scale, SCALES)
    samples, layers = _read_layers(expression, normalize, scale == "rank")
    offsets = np.cumsum([0] + [layer.shape[1] for layer in layers])
    genes = [str(gene) for layer in layers for gene in layer.columns.tolist()]
    matches = match_gene_sets(gene_sets, genes, offsets)
    for note in matches.notes:
        log.info(note)
    matrices = [layer.to_numpy() for layer in layers]
    means, factors = np.hstack([_summarize_genes(matrix, scale) for matrix in matrices])
    sets = matches.variables
    used, members = np.unique(sets.members, return_inverse=True)
    weights = csr_array((factors[sets.members], members, sets.offsets))

    scores = np.empty((len(samples), len(matches.names)))
    complete_totals = weights.sum(axis=1)[:, None]
    for rows in _list_blocks(len(samples), len(genes)):
        centered = (np.hstack([matrix[rows] for matrix in matrices])[:, used] - means[used]).T
        is_missing = np.isnan(centered)
        totals = weights @ ~is_missing if is_missing.any() else complete_totals
        centered[is_missing] = 0
        scores[rows] = (weights @ centered / np.where(totals > 0, totals, np.nan)).T
    if len(unscored := matches.names[complete_totals[:, 0] == 0]):
        log.info(
            f"No gene varies in the data for {format_count(len(unscored), 'set')}, so the scores "
            f"are missing: {format_examples(unscored)}."
        )
    return pd.DataFrame(scores, samples, matches.names, copy=False)


def _read_layers(
    expression: Any, normalize: str, is_ranked: bool
) -> tuple[pd.Index, list[pd.DataFrame]]:
    """Return the first layer's samples, and each layer normalised and aligned to them."""
    tables = {format_layer(name): table for name, table in split_layers(expression).items()}
    matrices = {name: read_matrix(table, name) for name, table in tables.items()}
    first = next(iter(tables))
    samples = matrices[first].samples
    rows = Rows(first, len(samples), get_row_labels(tables[first]))
    layers = []
    for name, matrix in matrices.items():
        indices = align_rows(rows, name, len(matrix.samples), tables[name])
        matrix = normalize_matrix(matrix.select_rows(indices[indices >= 0]), normalize)
        layer = pd.DataFrame(
            matrix.to_dense(), np.flatnonzero(indices >= 0), matrix.genes, copy=False
        ).reindex(range(rows.n))
        reject_infinite_genes(matrix.genes, np.isinf(layer.to_numpy()).any(axis=0))
        layers.append(layer.rank() if is_ranked else layer)
    return samples, layers


def _summarize_genes(matrix: np.ndarray, scale: str) -> np.ndarray:
    """Return the means and the scale factors of the columns. A constant's factor is 0."""
    means, deviations = np.zeros((2, matrix.shape[1]))
    for columns in _list_blocks(*matrix.shape[::-1]):
        block = pd.DataFrame(matrix[:, columns], dtype=float)
        means[columns] = block.mean()
        deviations[columns] = block.std().where(block.max() > block.min(), 0)
    is_scaled = scale in ("soft", "sd")
    factors = compute_factors(deviations, scale == "soft") if is_scaled else deviations > 0
    return np.vstack([means, factors])


def _list_blocks(count: int, values_per_item: int) -> list[slice]:
    step = max(1, _BLOCK_VALUES // max(1, values_per_item))
    return [slice(start, start + step) for start in range(0, count, step)]
