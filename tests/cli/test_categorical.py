from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

import gpudep

CHI2 = "--measure chi2 --method asymptotic"
DRAWS = {"method": "permutation", "n_resamples": 199, "rng": 7}
FLAGS = "--method permutation --permutations 199 --seed 7"


@pytest.fixture
def survey(run):
    return pd.read_csv("survey.csv")


def compute_pearson(x, y):
    return chi2_contingency(pd.crosstab(x, y), correction=False)[:2]


def test_where_selects_rows(run, survey):
    row = run(f"test survey.csv pet cough --where smoking!=never --where sex=male {CHI2}").table
    kept = survey.query("smoking != 'never' and sex == 'male'")
    assert row["n"].item() == len(kept)
    assert row.loc[0, ["statistic", "pvalue"]].tolist() == pytest.approx(
        compute_pearson(kept.pet, kept.cough)
    )


@pytest.mark.parametrize(
    ("flags", "name", "third", "options"),
    [
        ("--combine max", "independence_test", "given", {"combine": "max"}),
        ("--kind cmh", "cmh_test", "given", {}),
        ("--kind homogeneity", "homogeneity_test", "z", {}),
        ("--kind partial", "partial_dcor_test", "z", {}),
    ],
)
def test_each_kind_matches_its_library_function(run, survey, flags, name, third, options):
    row = run(f"test survey.csv pet cough --given sex {flags} {FLAGS}").table.iloc[0]
    result = getattr(gpudep, name)(
        survey.pet, survey.cough, **{third: survey.sex}, **options, **DRAWS
    )
    assert (row.statistic, row.pvalue) == (result.statistic, result.pvalue)


def test_measurements_may_be_several_columns(run):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)).round(4), columns=[*"abc"])
    data.to_csv("numbers.csv", index=False)
    row = run(f"test numbers.csv a,b c --continuous {FLAGS}").table.iloc[0]
    result = gpudep.continuous.independence_test(data[["a", "b"]], data.c, **DRAWS)
    assert (row.statistic, row.pvalue) == pytest.approx((result.statistic, result.pvalue))


def test_screen_matches_screen_features(run, survey):
    table = run(f"screen survey.csv --target cough --given smoking --drop s* --fwer {FLAGS}").table
    features = survey[["pollution", "yellow_fingers", "blood_group", "pet"]]
    result = gpudep.screen_features(
        features, survey.cough, given=survey.smoking, fwer=True, **DRAWS
    )
    columns = ["statistic", "pvalue", "pvalue_fdr", "pvalue_fwer"]
    assert table.set_index("feature")[columns].to_dict() == result[columns].to_dict()


@pytest.mark.parametrize("name", ["features.csv", "features.parquet"])
def test_the_target_is_matched_by_identifier(run, survey, name):
    survey.insert(0, "id", [f"P-{row}" for row in survey.index])
    gpudep.write_table(survey[["id", "smoking", "pet"]], name)
    known = survey.sample(500, random_state=0)
    known.assign(id=known.id.str.replace("-", "."))[["cough", "id"]].to_csv("t.csv", index=False)
    result = run(f"screen {name} --samples t.csv --target cough {CHI2}")
    assert result.table.feature.tolist() == ["smoking", "pet"]
    assert result.table.statistic[0] == pytest.approx(
        compute_pearson(known.smoking, known.cough)[0]
    )
    assert "Matched 500 of 600" in result.err


def test_genotypes_are_screened_against_the_fam_file(run):
    calls = np.random.default_rng(0).integers(3, size=(80, 4)).astype(np.int8)
    ill = 1 + (calls[:, 2] == 0)
    pytest.importorskip("bed_reader").to_bed(
        "study.bed", calls, properties={"pheno": [*ill[:-5], *[-9] * 5], "sid": [*"abcd"]}
    )
    result = run(f"screen study.bed --target phenotype {CHI2}")
    assert result.table.loc[0, ["variant", "n"]].tolist() == ["c", 75]
    assert result.table.statistic[0] == pytest.approx(75)
    assert "Left out 5 of 80 samples" in result.err


def test_measurements_are_binned_on_request(run, survey):
    survey.assign(age=survey.index / 7).to_csv("ages.csv", index=False)
    table = run(f"screen ages.csv --target cough --columns age --bin age --bins 4 {CHI2}").table
    assert table.statistic.item() == pytest.approx(
        compute_pearson(survey.index // 150, survey.cough)[0]
    )


def test_pairs_outputs_long_or_square_table(run, survey):
    strong = run(f"pairs survey.csv --max-pvalue 1e-6 {CHI2}").table
    assert {*strong.x, *strong.y} == {"cough", "smoking", "yellow_fingers"}
    square = run("pairs survey.csv --matrix").table.set_index("row_name")
    assert square.to_dict() == gpudep.pairwise(survey).to_dict()


def test_checkpoint_resumes_its_study_and_rejects_another(run):
    line = "screen survey.csv --target cough --method permutation"
    assert run(f"{line} --permutations 99 --checkpoint run.npz").status == 0
    longer = run(f"{line} --permutations 1e3 --checkpoint run.npz").table
    assert longer.equals(run(f"{line} --permutations 1,000").table)
    saved = Path("run.npz").read_bytes()
    assert run(f"{line} --seed 1 --checkpoint run.npz").status == 2
    assert Path("run.npz").read_bytes() == saved


def test_near_duplicate_labels_warn_despite_quiet(run, survey):
    survey.loc[0, "pet"] = "Cat"
    survey.to_csv("typed.csv", index=False)
    assert "'Cat' and 'cat'" in run(f"screen typed.csv --target cough -q {CHI2}").err
    assert run(f"screen typed.csv --target cough --drop pet -q {CHI2}").err == ""
