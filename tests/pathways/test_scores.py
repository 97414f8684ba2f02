import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gpudep
from gpudep import InputError, score_pathways
from tests.pathways.simulation import simulate_counts, to_frame

SETS = {"G1/S": ["G0", "G1", "G2"], "lower case": ["g4", "g5", "nowhere"], "absent": ["nowhere"]}


@pytest.fixture
def expression():
    rng = np.random.default_rng(0)
    return to_frame(rng.normal(8, rng.uniform(0.2, 3, 8), size=(24, 8)))


def test_scores_equal_the_reference_with_missing_and_constant_genes(expression, monkeypatch):
    monkeypatch.setattr("gpudep.pathways.scores._BLOCK_VALUES", 50)
    expression.iloc[0, :3] = expression.iloc[1, 0] = np.nan
    deviations = expression.drop(columns="G1").std()
    expression["G1"] = 0.1
    weights = 1 / (deviations + deviations.median())
    scores = score_pathways(expression, SETS)
    assert scores.index.equals(expression.index)
    assert list(scores) == list(SETS)
    for name, genes in [("G1/S", ["G0", "G2"]), ("lower case", ["G4", "G5"])]:
        terms = (expression - expression.mean())[genes] * weights[genes]
        expected = terms.sum(axis=1) / (terms.notna() * weights[genes]).sum(axis=1)
        np.testing.assert_allclose(scores[name], expected)
    assert scores.isna().sum().tolist() == [1, 0, 24]


@pytest.mark.parametrize("scale", ["soft", "sd", "rank", "none"])
@pytest.mark.parametrize("kind", ["logs", "counts", "layers"])
def test_the_difference_of_mean_scores_is_the_effect(expression, kind, scale):
    data = {
        "logs": expression,
        "counts": simulate_counts(np.random.default_rng(0), np.linspace(1, 3, 24), 1200),
        "layers": {"rna": expression, "protein": np.sqrt(expression.abs()).iloc[::-1, 1:]},
    }[kind]
    groups = np.arange(24) % 2
    table = gpudep.screen_pathways(data, groups, SETS, scale=scale, rng=0)
    means = score_pathways(data, SETS, scale=scale).groupby(groups).mean()
    np.testing.assert_allclose(means.loc[1] - means.loc[0], table["effect"][list(SETS)], atol=1e-12)


def test_a_sample_that_a_later_layer_lacks_is_scored_from_the_first(expression):
    scores = score_pathways({"rna": expression, "protein": expression.iloc[1:] * 2}, SETS)
    np.testing.assert_allclose(scores.iloc[0], score_pathways(expression, SETS).iloc[0])


def test_scores_of_a_sparse_anndata_survive_a_file(expression, tmp_path):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(expression)
    data.X = csr_array(data.X)
    sets = {"first": SETS["G1/S"], "second": SETS["lower case"]}
    data.obsm["pathways"] = score_pathways(data, sets)
    data.write_h5ad(tmp_path / "data.h5ad")
    stored = anndata.read_h5ad(tmp_path / "data.h5ad").obsm["pathways"]
    pd.testing.assert_frame_equal(stored, score_pathways(expression, sets), check_names=False)

    anndata.AnnData(score_pathways(data, SETS)).write_h5ad(tmp_path / "scores.h5ad")
    assert list(anndata.read_h5ad(tmp_path / "scores.h5ad").var_names) == list(SETS)


def test_bad_input_is_rejected(expression):
    with pytest.raises(InputError, match="No gene of the sets"):
        score_pathways(expression, {"absent": ["nowhere"]})
    with pytest.raises(InputError, match="scale must be one of"):
        score_pathways(expression, SETS, scale="z")
    expression.iloc[2, 1] = np.inf
    with pytest.raises(InputError, match="'G1' has an infinite value"):
        score_pathways(expression, SETS)
