"""The values of one set's leading genes in each sample, as the screen sees them."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from gpudep.pathways.cohort import Cohort
from gpudep.pathways.comparison import ComparisonOptions, GroupComparison
from gpudep.pathways.effects import (
    compute_fraction,
    compute_gene_effects,
    find_leading_genes,
    select_largest,
)
from gpudep.pathways.gene_sets import match_gene_sets
from gpudep.pathways.response import Response


class LeadingValues(NamedTuple):
    z_scores: np.ndarray  # (genes, samples), after regression on `adjustments`
    gene_names: list[str]
    is_up: np.ndarray  # the sign of each gene's effect
    leading_count: int  # If it is 0, the rows are the strongest of all genes.
    variable_count: int
    groups: np.ndarray
    group_names: list[str]
    response: Response | None
    adjustments: list[str]


def read_leading_values(
    expression: Any,
    groups: Any,
    genes: Collection[str],
    max_genes: int,
    *,
    scale: str = "soft",
    given: Any = None,
    **design: Any,
) -> LeadingValues:
    """Return the `max_genes` strongest leading genes, from the most raised to the most lowered."""
    cohort = Cohort.from_inputs(expression, groups, given, **design)
    matches = match_gene_sets({"genes": genes}, cohort.get_gene_names(), cohort.layer_offsets)
    options = ComparisonOptions(scale=scale)
    comparison = GroupComparison(cohort, cohort.groups, matches.variables, options)
    variables = comparison.variables
    leading = find_leading_genes(comparison)[1]
    candidates = leading if len(leading) else matches.variables.members
    eta2 = compute_fraction(variables.between_squares, variables.summary.residual_squares)
    shown = np.sort(candidates[np.argsort(-eta2[candidates], kind="stable")[:max_genes]])
    signs = np.sign(select_largest(compute_gene_effects(comparison))[shown])
    order = np.argsort(-signs * eta2[shown], kind="stable")
    if cohort.is_paired:
        # The residuals of a pair are mirror images, which would look like duplicated samples.
        values = variables.read_unscaled(shown)
        values -= values[:, :1].copy()  # A constant stays exactly 0.
        adjustments = []
    else:
        values = variables.read_residuals(shown)
        adjustments = [*comparison.model.terms, *["strata"] * bool(comparison.model.strata.any())]
    values = (values - values.mean(axis=1, keepdims=True))[order]
    deviations = values.std(axis=1, keepdims=True)
    return LeadingValues(
        values / np.where(deviations > 0, deviations, np.inf),
        cohort.get_variable_names(shown[order]),
        signs[order] > 0,
        len(leading),
        len(matches.variables.members),
        comparison.groups,
        cohort.group_names,
        comparison.response,
        adjustments,
    )
