"""The size and direction of each set's effect, and the genes that carry it."""

import re
from itertools import pairwise

import numpy as np

from gpudep.edge_count.sets import sum_by_set
from gpudep.pathways.comparison import GroupComparison

_TOP_GENES = 3
_LEADING_FDR = 0.1  # within the set
_LEADING_FRACTION = 0.8  # of the set's net shift


def describe_sets(comparison: GroupComparison) -> dict[str, np.ndarray]:
    variables = comparison.variables
    between = variables.between_squares * variables.factor**2
    total = variables.summary.residual_squares * variables.factor**2
    r2 = compute_fraction(sum_by_set(comparison.sets, between), sum_by_set(comparison.sets, total))
    eta2 = compute_fraction(between, total)
    ranked = _rank_members(comparison, eta2)
    gene_effects = compute_gene_effects(comparison)
    signs = np.where(select_largest(gene_effects) > 0, "+", "-")
    labels = signs
    if comparison.response is None:
        highest = comparison.model.levels[np.pad(gene_effects, ((1, 0), (0, 0))).argmax(axis=0)]
        labels = np.array(comparison.cohort.group_names)[highest]
    set_of, positions = _index_members(comparison)
    top = np.flatnonzero((positions < _TOP_GENES) & (eta2[ranked] > 0))
    return describe_direction(comparison) | {
        "r2": r2,
        "top_genes": _format_genes(comparison, set_of[top], ranked[top], labels),
        "leading_genes": _format_genes(comparison, *find_leading_genes(comparison), signs),
    }


def compute_fraction(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.minimum(numerator / np.where(denominator > 0, denominator, np.inf), 1.0)


def compute_gene_effects(comparison: GroupComparison) -> np.ndarray:
    """Return (effects, variables): the slope, or each later group's difference from the first."""
    effect_map = comparison.model.effect_map
    return np.einsum("er,vr->ev", effect_map, comparison.variables.summary.coordinates)


def select_largest(effects: np.ndarray) -> np.ndarray:
    """Return each column's effect of the largest magnitude, or 0 if there is none."""
    effects = np.pad(effects, ((1, 0), (0, 0)))
    return effects[np.abs(effects).argmax(axis=0), np.arange(effects.shape[1])]


def _compute_set_effects(comparison: GroupComparison) -> np.ndarray:
    """Average the genes' effects with their weights in the test, so that the signs agree."""
    variables = comparison.variables
    weights = variables.factor * (variables.summary.residual_squares > 0)
    totals = sum_by_set(comparison.sets, weights)
    sums = sum_by_set(comparison.sets, compute_gene_effects(comparison) * weights)
    return sums / np.where(totals > 0, totals, np.inf)


def describe_direction(comparison: GroupComparison) -> dict[str, np.ndarray]:
    effects = _compute_set_effects(comparison)
    effect = select_largest(effects)
    direction = np.where(effect > 0, "up", "down").astype(object)
    if len(effects) > 1:
        names = np.array(comparison.cohort.group_names, object)[comparison.model.levels]
        means = np.pad(effects, ((1, 0), (0, 0)))
        direction = names[means.argmax(axis=0)] + " > " + names[means.argmin(axis=0)]
    direction[effect == 0] = ""
    return {"effect": effect if len(effects) else effect * np.nan, "direction": direction}


def _index_members(comparison: GroupComparison) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's set, and its position in it."""
    offsets = comparison.sets.offsets
    set_of = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return set_of, np.arange(len(set_of)) - offsets[set_of]


def _rank_members(comparison: GroupComparison, eta2: np.ndarray) -> np.ndarray:
    """Return the members with each set's in descending order of `eta2`."""
    order = np.argsort(-eta2, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    keys = _index_members(comparison)[0] * len(order) + ranks[comparison.sets.members]
    return order[np.sort(keys) % len(order)]


def find_leading_genes(comparison: GroupComparison) -> tuple[np.ndarray, np.ndarray]:
    """Return the set and the variable of each leading gene.

    A gene leads if its F test passes `_LEADING_FDR` within the set, or if it is among the strongest
    that add up to `_LEADING_FRACTION` of the set's net shift. Those with the set's sign are first.
    """
    from scipy.special import betainc

    variables = comparison.variables
    rank = len(comparison.model.basis)
    if not rank:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    eta2 = compute_fraction(variables.between_squares, variables.summary.residual_squares)
    ranked = _rank_members(comparison, eta2)
    set_of, positions = _index_members(comparison)
    starts = comparison.sets.offsets[:-1]
    pvalues = betainc(max(comparison.model.residual_df - rank, 1) / 2, rank / 2, 1 - eta2)
    sizes = np.diff(comparison.sets.offsets)[set_of]
    passes = pvalues[ranked] * sizes <= _LEADING_FDR * (positions + 1)
    is_leading = positions < np.maximum.reduceat(passes * (positions + 1), starts)[set_of]

    gene_effects = compute_gene_effects(comparison)
    set_effects = _compute_set_effects(comparison)
    set_signs = np.sign(select_largest(set_effects))[set_of]
    shifts = gene_effects[np.abs(set_effects).argmax(axis=0)[set_of], ranked]
    shifts *= variables.factor[ranked] * set_signs
    gains = shifts.clip(0)
    preceding = np.cumsum(gains) - gains
    required = _LEADING_FRACTION * np.add.reduceat(shifts, starts) + preceding[starts]
    is_leading |= (shifts > 0) & (preceding < required[set_of])

    leading = np.flatnonzero(is_leading)
    is_opposed = np.sign(select_largest(gene_effects))[ranked[leading]] != set_signs[leading]
    leading = leading[np.argsort(2 * set_of[leading] + is_opposed, kind="stable")]
    return set_of[leading], ranked[leading]


def parse_leading_genes(text: str) -> list[str]:
    """Return the genes of a `leading_genes` cell, without their signs."""
    return re.split(r" \([+-]\)(?:, |$)", text)[:-1]


def _format_genes(
    comparison: GroupComparison, set_of: np.ndarray, variables: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Join each set's "gene (label)" entries. `set_of` ascends, and `labels` is per variable."""
    used, indices = np.unique(variables, return_inverse=True)
    pairs = zip(comparison.cohort.get_variable_names(used), labels[used].tolist(), strict=True)
    entries = np.array([f"{name} ({label})" for name, label in pairs], object)[indices].tolist()
    bounds = np.searchsorted(set_of, np.arange(len(comparison.sets.offsets))).tolist()
    return np.array([", ".join(entries[a:b]) for a, b in pairwise(bounds)], object)
