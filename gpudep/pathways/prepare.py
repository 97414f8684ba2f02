"""Preprocessing of a measured matrix into one column for each gene."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpudep.choices import COLLAPSE_RULES
from gpudep.errors import Hint, InputError, check_choice, format_examples
from gpudep.inputs.gene_names import strip_version
from gpudep.pathways.counts import normalize_matrix
from gpudep.pathways.gene_sets import strip_island
from gpudep.pathways.matrix import read_matrix
from gpudep.pathways.missing import impute_matrix
from gpudep.runtime.jit import kernel

_log = logging.getLogger("gpudep")


def prepare_expression(
    expression: Any,
    *,
    gene_map: Mapping[Any, str] | pd.Series | None = None,
    collapse: str = "mean",
    log: bool = False,
    missing: str = "draw",
    normalize: str = "auto",
) -> pd.DataFrame:
    """Normalise or log, translate names, merge each gene's columns and impute, in that order.

    Parameters
    ----------
    expression
        Samples by probes, genes or CpG islands.
    gene_map
        From the columns' names to genes, as from `read_gene_map`. Other names are unchanged.
    collapse
        How a gene's several columns become one: their "mean" or "median", or the column with the
        largest mean ("max_mean") or variance ("max_variance").
    log
        Take log2(1 + value), unless normalisation or an earlier call has taken logs.
    missing
        Replace a missing value by a seeded "draw" from its gene or by the gene's "median"; "keep"
        it; or "raise". An empty gene or sample stays empty. The result's `attrs` record what was
        imputed, so that `screen_pathways` can give all groups the same rates.
    normalize
        "auto" converts read counts to log counts per million at a common depth, and drops genes
        with too few reads; a sample with too few becomes empty. "counts" also does so for
        estimated counts; "none" never.

    Examples
    --------
    >>> probes = pd.DataFrame({"1_at": [1.0, 3.0], "2_at": [3.0, 5.0]})
    >>> prepare_expression(probes, gene_map={"1_at": "TP53", "2_at": "TP53"})
       TP53
    0   2.0
    1   4.0
    """
    check_choice("collapse", collapse, COLLAPSE_RULES)
    check_choice("missing", missing, ["draw", "median", "keep", "raise"])
    matrix = normalize_matrix(read_matrix(expression, "expression"), normalize)
    measured = matrix.to_dense().T
    names = [str(name) for name in matrix.genes]
    values = _compute_logs(measured, names) if log and not matrix.is_logged else measured
    if gene_map is not None:
        names = _translate_names(names, gene_map)
    names = list(map(strip_island, names))
    genes = _collapse_rows(pd.DataFrame(values, names, copy=False), collapse)
    values = genes.to_numpy()
    if missing == "raise" and (is_incomplete := np.isnan(values).any(axis=1)).any():
        raise InputError(
            f"{format_examples(genes.index[is_incomplete])} have missing values.",
            hint=Hint("Use {missing} to fill them.", missing="draw"),
        )
    # The caller may edit the result, and pandas 3 returns read-only arrays.
    if np.may_share_memory(values, measured) or not values.flags.writeable:
        values = values.copy()
    matrix = replace(matrix, values=values.T, genes=genes.index, is_logged=log or matrix.is_logged)
    return matrix.to_frame() if missing == "keep" else impute_matrix(matrix, missing)


def _compute_logs(values: np.ndarray, names: list[str]) -> np.ndarray:
    if (negative := values < 0).any():
        raise InputError(
            f"{negative.mean():.1%} of the values are negative, as in "
            f"{names[negative.any(axis=1).argmax()]!r}, so they have no logarithm.",
            hint=Hint("They may be logged already; if not, {scale} removes skew.", scale="rank"),
        )
    shifted = 1.0 + values
    return np.log2(shifted, out=shifted)


def _translate_names(names: list[str], gene_map: Mapping[Any, str] | pd.Series) -> list[str]:
    gene_of = {
        str(name): str(gene)
        for name, gene in gene_map.items()
        if isinstance(gene, str) or pd.notna(gene)
    }
    if stems := {name: strip_version(name) for name in names if name not in gene_of}:
        unversioned = {strip_version(name): gene for name, gene in gene_of.items()}
        gene_of |= {name: unversioned[stem] for name, stem in stems.items() if stem in unversioned}
    mapped = sum(map(gene_of.__contains__, names))
    _log.info(f"The gene map translated {mapped:,} of {len(names):,} names.")
    return [gene_of.get(name, name) for name in names]


def _collapse_rows(rows: pd.DataFrame, rule: str) -> pd.DataFrame:
    """Merge the rows that have the same name."""
    if rows.index.is_unique:
        return rows
    if rule == "mean":
        gene_of, names = rows.index.factorize()
        genes = pd.DataFrame(
            _compute_means(rows.to_numpy().T, gene_of, len(names)).T, names, copy=False
        )
    elif rule == "median":
        genes = rows.groupby(level=0, sort=False).median()
    else:
        score = rows.mean(axis=1) if rule == "max_mean" else rows.var(axis=1)
        best = score.fillna(-np.inf).reset_index(drop=True).groupby(rows.index, sort=False).idxmax()
        genes = rows.iloc[best.to_numpy()]
    _log.info(f"Merged {len(rows):,} variables into {len(genes):,} genes by the rule {rule!r}.")
    return genes


@kernel
def _compute_means(values: np.ndarray, gene_of: np.ndarray, n_genes: int) -> np.ndarray:
    """Average (samples, variables) into (samples, genes), ignoring NaN."""
    means = np.zeros((len(values), n_genes))
    counts = np.zeros(n_genes)
    for sample in range(len(values)):
        for variable in range(len(gene_of)):
            if not np.isnan(values[sample, variable]):
                means[sample, gene_of[variable]] += values[sample, variable]
                counts[gene_of[variable]] += 1
        for gene in range(n_genes):
            means[sample, gene] /= counts[gene]
            counts[gene] = 0
    return means
