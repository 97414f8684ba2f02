import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpudep
from gpudep import InputError, screen_features, screen_pairs

pytestmark = pytest.mark.filterwarnings("ignore:No permutation reached")
QUICK = {"rng": 0, "n_resamples": 600, "method": "sequential"}


def simulate_survey(row_count=120):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, row_count)
    income = np.exp(age / 30 + rng.normal(size=row_count))
    return pd.DataFrame(
        {
            "region": rng.choice(["north", "south", "west"], row_count),
            "age": age,
            "income": income,
            "children": rng.integers(4, size=row_count),
            "health": pd.cut(age + rng.normal(0, 30, row_count), 4, labels=list("dcba")),
        }
    )


def test_each_pair_gets_the_test_of_its_types_and_agrees_with_scipy():
    survey = simulate_survey()
    survey.loc[::7, "region"] = None
    result = screen_pairs(survey, numeric=["age", "health"], method="asymptotic")
    assert result.test.value_counts().to_dict() == {"kruskal_wallis": 6, "spearman": 3, "dcor": 1}
    expected_fdr = stats.false_discovery_control(result.pvalue)
    np.testing.assert_allclose(result.pvalue_fdr, expected_fdr)
    survey["health"] = survey.health.cat.codes
    for row in result[result.test != "dcor"].itertuples():
        if row.test == "spearman":
            expected = stats.spearmanr(survey[row.x], survey[row.y])
            assert row.statistic == pytest.approx(expected.statistic)
        else:
            labels, values = (row.x, row.y) if row.x in ("region", "children") else (row.y, row.x)
            expected = stats.kruskal(*[group for _, group in survey.groupby(labels)[values]])
        assert row.pvalue == pytest.approx(expected.pvalue, rel=1e-6)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("region", ["", "kruskal_wallis", "kruskal_wallis", "dcor", "kruskal_wallis"]),
        ("age", ["kruskal_wallis", "", "linear", "linear", "spearman"]),
        ("income", ["kruskal_wallis", "spearman", "", "linear", "spearman"]),
        ("health", ["kruskal_wallis", "spearman", "linear", "linear", ""]),
    ],
)
def test_each_feature_gets_the_test_of_its_type(target, expected, tmp_path):
    survey = simulate_survey()
    options = {"numeric": ["age", "health"], "fwer": True, "n_resamples": 999, "rng": 0}
    result = screen_features(survey, target, checkpoint=tmp_path / "run.npz", **options)
    assert result.test.reindex(survey.columns, fill_value="").tolist() == expected
    assert (result.pvalue_fwer >= result.pvalue).all()
    assert (result.pvalue_fwer.min() < 0.05) == (target != "region")
    resumed = screen_features(survey, target, checkpoint=tmp_path / "run.npz", **options)
    aligned = screen_features(survey.drop(columns=target), survey[target][::-1], **options)
    pd.testing.assert_frame_equal(resumed, result)
    pd.testing.assert_frame_equal(aligned, result)
    gpudep.write_report(result, tmp_path / "report.html")
    assert "Kruskal-Wallis test for" in (tmp_path / "report.html").read_text()


def test_integers_and_explicit_measures_stay_categorical():
    survey = simulate_survey()
    assert "test" not in screen_pairs(survey[["region", "age", "children"]], **QUICK)
    assert "test" not in screen_pairs(survey[["region", "health"]], measure="dcor", **QUICK)
    with pytest.raises(InputError, match="'income' looks continuous"):
        screen_features(survey, "region", measure="chi2")


def test_kruskal_wallis_is_exact_in_small_samples_and_has_a_tail():
    values = np.array([0.5, 1.5, 1.5, 4, 3, 9, 7, 2])
    result = screen_features({"x": values}, list("aaabbbcc"), method="exact")
    expected = stats.permutation_test(np.split(values, [3, 6]), compute_h, alternative="greater")
    assert result.pvalue["x"] == pytest.approx(expected.pvalue)
    strong = screen_features({"x": np.arange(34) / 3}, np.arange(34) // 17, rng=0)
    assert 0.5 < strong.pvalue["x"] / (2 / 2333606220) < 2


def compute_h(*groups, axis):
    return stats.kruskal(*groups, axis=axis).statistic


def test_level_holds_with_confounding_missing_values_and_unbalanced_groups():
    rng = np.random.default_rng(1)
    site = rng.choice(3, 150, p=[0.7, 0.2, 0.1])
    numbers = pd.DataFrame(rng.lognormal(site[:, None], size=(150, 40))).add_prefix("n")
    labels = pd.DataFrame(rng.binomial(2, 0.05 + 0.3 * site[:, None], (150, 20))).add_prefix("l")
    table = pd.concat([numbers, labels], axis=1)
    table = table.mask(rng.random(table.shape) < 0.05 + 0.1 * site[:, None])
    result = screen_pairs(table, given=site, **QUICK)
    rates = (result.pvalue <= 0.05).groupby(result.test).mean()
    assert rates[["kruskal_wallis", "spearman"]].between(0.025, 0.075).all()


def test_filters_keep_the_pvalues_and_count_all_pairs():
    survey = simulate_survey()
    everything = screen_pairs(survey, numeric="age", **QUICK).set_index(["x", "y"])
    for keywords, is_kept in [
        ({"max_pvalue": 0.01}, everything.pvalue <= 0.01),
        ({"min_statistic": 0.3}, everything.statistic.abs() >= 0.3),
    ]:
        result = screen_pairs(survey, numeric="age", **keywords, **QUICK).set_index(["x", "y"])
        assert 0 < len(result) < 10
        assert result.pvalue.to_dict() == everything.pvalue[is_kept].to_dict()
        assert result.pvalue_fdr.max() == pytest.approx(result.pvalue.max() * 10 / len(result))


def test_degenerate_columns_keep_their_rows():
    survey = simulate_survey(300).assign(constant=0.5, single="a", flag=[0.5, 1.5] * 150)
    survey["identifier"] = np.arange(300)
    with pytest.warns(gpudep.DataWarning, match="identifier"):
        result = screen_pairs(survey, **QUICK).set_index(["x", "y"])
    assert len(result) == 36
    assert "300 labels" in result.note["income", "identifier"]
    assert np.isnan([result.pvalue["income", "constant"], result.pvalue["income", "single"]]).all()
    assert result.pvalue["income", "flag"] > 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"numeric": "height"}, "not 'height'"),
        ({"numeric": "region"}, "'region' is declared numeric, but holds text"),
        ({"numeric": "age", "measure": "dcor"}, "categorical measure"),
    ],
)
def test_invalid_declaration_raises(keywords, message):
    with pytest.raises(InputError, match=message):
        screen_pairs(simulate_survey(), **keywords)


def test_gpu_equals_cpu(cuda):
    table = simulate_survey(24)[["region", "income", "health"]]
    options = {"rng": 0, "n_resamples": 64, "method": "permutation"}
    actual = screen_pairs(table, backend=cuda, **options)
    assert actual.equals(screen_pairs(table, backend="cpu", **options))


def test_ordered_categories_are_labels_unless_declared():
    values = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"x": pd.qcut(values, 5), "y": pd.qcut(abs(values), 3)})
    result = screen_features(table, "y", rng=0)
    assert result.equals(screen_features(table, "y", measure="dcor", rng=0))
    assert result.loc["x", "pvalue"] < 1e-9  # A rank test misses this U shape.
