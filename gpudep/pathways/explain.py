"""Descriptive scores for the genes of one set."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from gpudep.pathways.cohort import Cohort
from gpudep.pathways.comparison import ComparisonOptions, GroupComparison
from gpudep.pathways.effects import (
    compute_fraction,
    compute_gene_effects,
    find_leading_genes,
    select_largest,
)
from gpudep.pathways.gene_sets import match_gene_sets
from gpudep.pathways.residuals import residualize_rows


def explain_pathway(
    expression: Any,
    groups: Any,
    genes: Collection[str],
    *,
    given: Any = None,
    covariates: Any = None,
    numeric: bool | None = None,
    event: Any = None,
    subject: Any = None,
    normalize: str = "auto",
) -> pd.DataFrame:
    """Score each gene of one set for each kind of change. The scores describe; they do not test.

    All other parameters are as in `screen_pathways`. The values are residuals on the strata and
    covariates. A numeric outcome or a survival hazard has the groups "low", "middle" and "high",
    its tertiles.

    Returns
    -------
    One row for each matched variable, by `eta2_mean`: its between-group variance fraction.
    `eta2_spread` is that fraction for its absolute deviations from the group medians, and
    `correlation_change` is the mean squared difference between its correlations with the other
    genes in each group and within groups overall. `effect` is the gene's own, and `is_leading` says
    whether it is among the screen's `leading_genes`. `highest_in` names a group, and the last
    columns are the groups' means of the measured values.
    """
    cohort = Cohort.from_inputs(
        expression, groups, given, subject, normalize, covariates, numeric, event
    )
    matches = match_gene_sets({"genes": genes}, cohort.get_gene_names(), cohort.layer_offsets)
    members = np.sort(matches.variables.members)
    comparison = GroupComparison(cohort, cohort.groups, matches.variables, ComparisonOptions())
    codes = comparison.groups
    unscaled = comparison.variables.read_unscaled(members)
    residualize_rows(unscaled, comparison.model)
    values = pd.DataFrame(unscaled.T)
    by_group = values.groupby(codes)
    deviations = (values - by_group.transform("median")).abs()
    residuals = (values - by_group.transform("mean")).to_numpy()
    table = {
        "eta2_mean": _compute_eta2(values, codes),
        "eta2_spread": _compute_eta2(deviations, codes),
        "correlation_change": _compute_correlation_change(residuals, codes),
        "effect": select_largest(compute_gene_effects(comparison))[members],
        "is_leading": np.isin(members, find_leading_genes(comparison)[1]),
        "highest_in": np.array(cohort.group_names)[by_group.mean().idxmax()],
    }
    means = _read_measured(cohort, members).groupby(cohort.groups).mean().to_numpy()
    table |= {f"mean_{name}": mean for name, mean in zip(cohort.group_names, means, strict=True)}
    index = pd.Index(cohort.get_variable_names(members), name="gene")
    return pd.DataFrame(table, index).sort_values("eta2_mean", ascending=False, kind="stable")


def _read_measured(cohort: Cohort, variables: np.ndarray) -> pd.DataFrame:
    """Return ascending `variables` without imputation, as (samples, variables)."""
    first = cohort.layer_offsets
    by_layer = np.split(variables, np.searchsorted(variables, first[1:-1]))
    blocks = [
        layer.matrix[np.ix_(layer.rows, members - start)]
        for layer, members, start in zip(cohort.layers, by_layer, first[:-1], strict=True)
    ]
    return pd.DataFrame(np.hstack(blocks), dtype=float)


def _compute_eta2(values: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    between = (centred.groupby(groups).transform("mean") ** 2).sum()
    return compute_fraction(between.to_numpy(), (centred**2).sum().to_numpy())


def _compute_correlation_change(residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Weight groups by their size, since a small group's correlations are mostly noise."""

    def compute_correlations(block: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(block, axis=0)
        unit = block / np.where(lengths > 0, lengths, np.inf)
        return unit.T @ unit * ~np.eye(len(lengths), dtype=bool)

    pooled = compute_correlations(residuals)
    blocks = (residuals[groups == group] for group in np.unique(groups))
    change = sum(len(b) * ((compute_correlations(b) - pooled) ** 2).sum(axis=1) for b in blocks)
    return np.divide(change, len(residuals) * max(residuals.shape[1] - 1, 1))
