"""Covariates, and numeric and survival outcomes."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import gpudep
from gpudep.backends.selection import CPU
from gpudep.pathways.cohort import Cohort
from gpudep.pathways.comparison import ComparisonOptions, GroupComparison
from gpudep.pathways.gene_sets import match_gene_sets
from gpudep.pathways.response import Response
from gpudep.runtime.permutations import sample_permutations
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import screen_disjoint_sets, simulate_correlated

COMPONENTS = ["pvalue_edges", "pvalue_spread", "pvalue_mean", "pvalue_direction"]
screen = partial(gpudep.screen_pathways, rng=0)


@pytest.fixture
def covariates(study):
    rng = np.random.default_rng(7)
    age = 50 + 8 * rng.normal(size=60) + 6 * (study.groups == "III")
    return pd.DataFrame({"age": age, "sex": rng.choice(["f", "m"], 60)})


def make_comparison(study, covariates, given=None):
    cohort = Cohort.from_inputs(study.expression, study.groups, given, covariates=covariates)
    sets = match_gene_sets(study.gene_sets, cohort.get_gene_names(), cohort.layer_offsets).variables
    return GroupComparison(cohort, cohort.groups, sets, ComparisonOptions(k=2))


@pytest.mark.parametrize("given", [None, np.arange(60) % 2])
def test_statistics_equal_reference(study, covariates, given):
    comparison = make_comparison(study, covariates, given)
    model = comparison.model
    strata = np.ones((60, 1)) if given is None else np.eye(2)[given]
    nuisance = np.hstack([strata, model.covariates.T])
    hat = nuisance @ np.linalg.pinv(nuisance)
    for column in (covariates["age"], 1.0 * (covariates["sex"] == "f")):
        np.testing.assert_allclose(hat @ column, column, atol=1e-9)
    residuals = comparison.variables.factor[:, None] * (
        study.expression.to_numpy().T @ (np.eye(60) - hat)
    )
    residuals = residuals[20:30]
    weights = (1 - np.diag(hat)) ** -0.5
    points = (residuals * weights).T
    tau = np.sum(residuals**2) / (60 - nuisance.shape[1])
    distances = ((points[:, None] - points) ** 2).sum(axis=2)
    distances += 2 * tau * (1 - np.outer(weights, weights) * hat) * (1 - np.eye(60))
    edges = gpudep.kmst((distances + distances.T) / 2, 2, metric="precomputed")
    degrees = np.bincount(edges.ravel())

    batch = comparison.prepare_batch(slice(0, 6), CPU)
    actual = np.array(batch.sample_statistics(CPU, np.array([2]), range(40)))[:, 0]
    for draw, order in enumerate(sample_permutations(model.design, batch.key, range(40))):
        basis = np.empty((60, 2))
        basis[model.design.order] = model.basis.T[order]
        basis -= hat @ basis
        basis *= np.sqrt(2 / np.sum(basis**2))
        expected = [
            np.sum(basis[edges[:, 0]] * basis[edges[:, 1]]) + degrees @ (basis**2).sum(1) / 58,
            np.sum((degrees @ basis) ** 2),
            np.sum((residuals @ basis) ** 2),
            np.sum((residuals.sum(axis=0) @ basis) ** 2),
        ]
        np.testing.assert_allclose(actual[:, draw], expected, rtol=1e-4, atol=1e-5)


def test_tempering_agrees_with_counting(study, covariates):
    batch = make_comparison(study, covariates).prepare_batch(slice(0, 6), CPU)
    tests = np.array([2, 3])
    statistics = np.array(batch.sample_statistics(CPU, tests, range(100_000)))
    batch.threshold[:, tests] = np.quantile(statistics, 1 - 5e-4, axis=2)
    keys = np.array([(component, test) for component in range(4) for test in tests])
    tails = []
    batch.estimate_tails(CPU, keys, lambda _, results: tails.extend(results))
    log_ratios = np.log([tail.pvalue / 5e-4 for tail in tails])
    assert np.abs(log_ratios).max() < np.log(2.5)
    assert abs(log_ratios.mean()) < 0.35


def test_signals_pass_the_floor_of_the_permutations(study, covariates):
    table = screen(*study, covariates=covariates)
    assert set(table.index[:2]) == {"shifted", "wider"}
    assert (table["pvalue"] < 1e-3).tolist() == [True] * 2 + [False] * 4
    assert table.loc["shifted", "pvalue_mean"] == 1e-8
    assert table.loc["shifted", ["method", "pvalue_is_bound"]].tolist() == ["tempering", True]
    assert table.attrs["covariates"] == {"age": "natural cubic spline", "sex": "2 levels"}


@pytest.mark.parametrize("case", ["linear", "curved", "variance", "given", "paired", "missing"])
def test_level_under_confounding(case):
    rng = np.random.default_rng(1)
    groups = np.arange(80) % (2 if case == "paired" else 4) == 0
    age = rng.normal(size=80) + 1.5 * groups
    values = simulate_correlated(rng, 80, 6000, 0.3)
    if case == "variance":
        values = values.mul(np.exp(0.3 * age), axis=0)
    values += np.outer(age**2 / 2 if case == "curved" else age, rng.normal(size=6000))
    options = {"method": "sequential"}
    if case in ("given", "paired"):
        strata = (
            np.arange(80) // 2 if case == "paired" else 1 * (rng.random(80) < 0.3 + 0.4 * groups)
        )
        values += rng.normal(size=(40, 6000))[strata]
        options["given" if case == "given" else "subject"] = strata
    if case == "missing":
        values = values.mask(rng.random(values.shape) < 0.03)
    assert_level(screen_disjoint_sets(values, groups, 6000, covariates=age, **options), least=0.3)
    assert (screen_disjoint_sets(values, groups, 200, **options) <= 0.05).all()


@pytest.mark.parametrize("is_survival", [False, True])
def test_level_and_power_of_an_outcome(is_survival):
    rng = np.random.default_rng(2)
    values = simulate_correlated(rng, 100, 6000, 0.3)
    risk = rng.normal(size=100)
    values.iloc[:, :20] += 0.8 * risk[:, None]
    options = {"method": "sequential"}
    outcome = np.exp(2 * risk)
    if is_survival:
        time = rng.exponential(np.exp(-1.5 * risk))
        censoring = rng.exponential(2, 100)
        outcome = np.minimum(time, censoring)
        options["event"] = time < censoring
    assert_level(screen_disjoint_sets(values, outcome, 6000, **options)[1:], least=0.5)
    options["method"] = "auto"
    row = screen(values, outcome, {"risk": values.columns[:20]}, **options).iloc[0]
    assert row["pvalue"] < 1e-4
    assert row["direction"] == "up"


def test_outlier_in_a_group_of_one_is_no_rarer_than_its_label(study, covariates):
    values = study.expression.copy()
    values.iloc[0] += 50
    table = screen(values, np.arange(60) == 0, study.gene_sets, covariates=covariates["age"])
    assert table["pvalue"].min() >= 1 / 60


def test_martingale_residuals_are_log_rank_scores():
    response = Response(np.array([5.0, 1, 3, 3]), np.array([1.0, 1, 0, 1]))
    hazard = np.array([1 / 4 + 1 / 3 + 1, 1 / 4, 1 / 4 + 1 / 3, 1 / 4 + 1 / 3])
    np.testing.assert_allclose(response.compute_scores(), response.events - hazard)


def test_integers_are_labels_unless_declared(study):
    dose = np.repeat([4.0, 10.0, 1.0], 20)
    run = partial(screen, study.expression, gene_sets=study.gene_sets, n_resamples=99)
    assert run(dose).attrs["groups"] == {"1": 20, "4": 20, "10": 20}
    assert_frame_equal(run(dose, numeric=True), run(dose + 0.5))


def test_effect_is_the_adjusted_coefficient(study, covariates):
    values = study.expression.iloc[:40]
    groups, covariates = study.groups[:40], covariates[:40]
    design = np.column_stack(
        [groups == "III", np.ones(40), covariates["age"], covariates["sex"] == "f"]
    )
    table = screen(values, groups, {"one": ["G0"]}, covariates=covariates)
    assert table["effect"].item() == pytest.approx(np.linalg.lstsq(design, values["G0"])[0][0])
    slope = screen(values.assign(G0=-3 * covariates["age"]), covariates["age"], {"one": ["G0"]})
    assert slope[["effect", "direction", "leading_genes"]].iloc[0].tolist() == [
        pytest.approx(-3),
        "down",
        "G0 (-)",
    ]


def test_direction_agrees_with_the_t_test(study, covariates):
    age = covariates["age"]
    expected = stats.pearsonr(study.expression["G30"], stats.norm.ppf(age.rank() / 61)).pvalue
    table = screen(study.expression, age, {"one": ["G30"]}, method="permutation")
    assert table["pvalue_direction"].item() == pytest.approx(expected, abs=0.02)


def test_results_do_not_depend_on_resources_or_other_sets(study, covariates, tmp_path):
    run = partial(screen, covariates=covariates, contrasts="adjacent", n_resamples=5000)
    expected = run(*study)
    with gpudep.options(threads=3, memory=2**17):
        assert_frame_equal(run(*study), expected, check_exact=True)
    run(*study, n_resamples=600, checkpoint=tmp_path / "counts")
    assert_frame_equal(run(*study, checkpoint=tmp_path / "counts"), expected, check_exact=True)
    with pytest.raises(gpudep.InputError, match="covariates"):
        run(*study, covariates=covariates[["age"]], checkpoint=tmp_path / "counts")
    columns = ["pvalue", *COMPONENTS, "pvalue_competitive", "pvalue_II_vs_III"]
    for name in ("wider", "null2"):
        alone = run(*study[:2], {name: study.gene_sets[name]})
        assert alone.loc[name, columns].tolist() == expected.loc[name, columns].tolist()


@pytest.mark.filterwarnings("ignore:No permutation reached")
def test_backends_agree(study, covariates, cuda):
    small = study.expression.iloc[::3, :24], study.groups, dict(list(study.gene_sets.items())[:3])
    run = partial(screen, *small, k=2, covariates=covariates, n_resamples=40, method="sequential")
    assert_frame_equal(run(backend=cuda), run(backend="cpu"), check_exact=True)


def test_rows_of_a_subject_share_its_covariates_and_outcome(study, covariates):
    rows = np.repeat(np.arange(60), 2)
    cells = study.expression.iloc[rows].reset_index(drop=True)
    repeated = covariates.iloc[rows].reset_index(drop=True)
    run = partial(screen, gene_sets=study.gene_sets, n_resamples=999, method="sequential")
    expected = run(study.expression, covariates["age"], covariates=covariates["sex"])
    assert_frame_equal(
        run(cells, repeated["age"], covariates=repeated["sex"], subject=rows), expected
    )
    with pytest.raises(gpudep.InputError, match="several levels in one subject"):
        run(cells, repeated["age"], covariates=["f", "m"] * 60, subject=rows)


def test_samples_without_information_are_left_out(study, covariates):
    covariates.iloc[0, 0] = np.nan
    covariates.iloc[1, 1] = "unique"
    table = screen(*study, covariates=covariates, n_resamples=999)
    assert (table.attrs["n_omitted"], table["n"].iloc[0]) == (2, 58)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"covariates": s.groups.rename("site")}, "group is determined .*by 'site'"),
        (lambda s: {"covariates": np.eye(60) + s.expression}, "too many for 60 samples"),
        (lambda s: {"groups": s.expression["G0"], "covariates": s.expression["G0"]}, "determined"),
        (lambda s: {"groups": np.arange(60), "event": np.zeros(60)}, "no events"),
        (lambda s: {"groups": np.arange(60), "event": np.arange(60) % 3}, "must be True or 1"),
        (lambda s: {"groups": np.arange(60) - 1, "event": np.ones(60)}, "is negative"),
        (lambda s: {"groups": np.full(60, 0.5)}, "outcome that varies"),
        (lambda s: {"numeric": True}, "must hold finite numbers"),
        (lambda s: {"groups": s.expression["G0"], "contrasts": "all"}, "needs groups"),
        (lambda s: {"covariates": np.arange(60) % 7, "select": 0.1}, "without covariates"),
        (
            lambda s: {"subject": np.minimum(np.arange(60), 58) % 58 + 99 * (np.arange(60) == 59)},
            "two complete pairs",
        ),
    ],
)
def test_invalid_design_raises(study, change, message):
    with pytest.raises(gpudep.InputError, match=message):
        screen(**study._asdict() | change(study))
