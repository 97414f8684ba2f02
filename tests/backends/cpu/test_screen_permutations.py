"""Shared permutations, and the features screened against them."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

import gpudep
from gpudep.backends.selection import CPU
from gpudep.categorical.measures import Measure
from gpudep.categorical.sample import Sample
from gpudep.categorical.standardization import standardize_tables
from gpudep.categorical.tables import Tables
from gpudep.runtime.permutations import make_design
from gpudep.runtime.seeds import derive_key
from tests.reference_implementations import categorical as reference


def test_permutations_are_uniform_within_strata():
    design = make_design(np.array([0, 1, 1, 0, 1, 0]), 2, np.array([0, 0, 0, 0, 1, 1]))
    order = CPU.draw_permutations(design, 1, range(10_000)).order
    assert (np.sort(order[:, :4]) == range(4)).all()
    counts = Counter(map(bytes, order))
    assert len(counts) == 48
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4


@pytest.mark.parametrize(
    ("measure", "combine", "draws"),
    [("chi2", "mean", 530), ("dcor", "mean", 40), ("u_dcov_sqr", "max", 40), ("mi", "max", 40)],
)
def test_stratified_screen_with_missing_values_matches_reference(measure, combine, draws):
    rng = np.random.default_rng(0)
    bounds = [0, 70, 90, 93, 94]
    strata = np.repeat(np.arange(4), np.diff(bounds))
    groups = np.r_[0, 1, 2, rng.integers(0, 3, 67), rng.choice([0, 2], 24)]
    features = rng.integers(0, 3, (5, 94))
    features[1, rng.random(94) < 0.1] = -1
    features[2, (rng.random(94) < 0.7) & (groups != 1)] = -1
    features[3, (groups == 1) | (strata == 1)] = -1
    features[4, :70] = 1

    design = make_design(groups, 3, strata)
    orders = CPU.draw_permutations(design, int(derive_key(7, "shuffles")), range(draws)).order

    def compute_statistic(feature, order):
        tables = reference.count_restricted_tables(feature, 3, groups, order, pairwise(bounds))
        return reference.combine_strata(tables, measure, combine)

    observed = np.array([[compute_statistic(f, design.order) - reference.TIE] for f in features])
    null = np.array([[compute_statistic(f, order) for order in orders] for f in features])
    options = {"measure": measure, "combine": combine, "n_resamples": draws, "rng": 7}
    data = np.where(features < 0, np.nan, features).T
    table = gpudep.screen_features(
        data, groups, given=strata, fwer=True, method="permutation", **options
    ).sort_index()
    assert list(table.pvalue) == list((1 + (null >= observed).sum(axis=1)) / (1 + draws))

    def compute_squares(feature, order):
        tables = reference.count_restricted_tables(feature, 3, groups, order, pairwise(bounds))
        total = sum(np.sum(table) for table in tables)
        return sum(
            (np.sum(t) / total * reference.combine_strata([t], measure)) ** 2 for t in tables
        )

    if measure == "dcor":
        observed = np.array([[compute_squares(f, design.order) - reference.TIE] for f in features])
        null = np.array([[compute_squares(f, order) for order in orders] for f in features])
    cells = [Sample.from_inputs(column, groups, strata, "omit").count_cells() for column in data.T]
    rows = [standardize_tables(Tables(c, Measure.from_name(measure, combine)))[0][0] for c in cells]
    slope, intercept, gain, offset = np.array(rows).T[:, :, None]
    observed_scores, null_scores = (
        gain * np.cbrt(np.maximum(slope * values.astype(float) + intercept, 0)) + offset
        for values in (observed, null)
    )
    exceedances = (null_scores.max(axis=0) >= observed_scores - 1e-9).sum(axis=1)
    assert list(table.pvalue_fwer) == list(
        np.maximum((1 + exceedances) / (1 + draws), table.pvalue)
    )
    assert table.max_t_score.to_numpy() == pytest.approx(observed_scores[:, 0], abs=1e-5)
