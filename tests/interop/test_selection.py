import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpudep
from gpudep.interop import score_features


@pytest.fixture
def table():
    """Column 1 is constant. Column 3 predicts the class, though its mean is the same in both."""
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(300, 6))
    X[:, 1] = 0
    return X, np.where((X[:, 3] == 1) ^ (rng.random(300) < 0.1), "case", "control")


@pytest.fixture
def selection():
    return pytest.importorskip("sklearn.feature_selection")


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_array,
        lambda X: sparse.csc_matrix(X, dtype=float),
        lambda X: pd.DataFrame(X, columns=list("fedcba")),
        lambda X: pd.DataFrame(X, columns=list("aabbcc")),
        lambda X: np.array(list("zab"))[X],
    ],
)
def test_scores_are_in_column_order_for_any_container_or_coding(table, convert):
    X, y = table
    scores, pvalues = score_features(convert(X), y, n_resamples=2000)
    assert scores == pytest.approx([gpudep.dcor(column, y) for column in X.T])
    assert pvalues.argmin() == 3
    assert (scores[1], pvalues[1]) == (0, 1)
    np.testing.assert_array_equal(pvalues, score_features(X, y, n_resamples=2000)[1])


def test_rows_match_by_position_and_empty_columns_score_zero(table):
    X, y = table
    frame = pd.DataFrame(X, index=range(300, 0, -1)).assign(empty=np.nan)
    scores, pvalues = score_features(frame, pd.Series(y), method="asymptotic")
    assert (scores.argmax(), scores[-1], pvalues[-1]) == (3, 0, 1)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_inside_select_k_best(selection, table, convert):
    X, y = table
    selector = selection.SelectKBest(score_func=score_features, k=1).fit(convert(X), y)
    assert selector.get_support(indices=True).tolist() == [3]
    assert (
        selection.SelectFdr(score_features, alpha=1e-4).fit_transform(convert(X), y).shape[1] == 1
    )


def test_options_survive_cloning_and_pickling(selection, table):
    from sklearn.base import clone

    X, y = table
    score = partial(score_features, measure="mi", method="permutation", n_resamples=99)
    selector = pickle.loads(pickle.dumps(clone(selection.SelectKBest(score, k=2)))).fit(X, y)
    assert selector.scores_[3] == pytest.approx(gpudep.dependence(X[:, 3], y, measure="mi"))
    assert selector.pvalues_[3] == 0.01


def test_bad_input(table):
    X, y = table
    with pytest.raises(gpudep.InputError, match="'dose' looks continuous"):
        score_features(pd.DataFrame({"dose": X[:, 0] / 7}), y)
    with pytest.raises(gpudep.InputError, match="method must be"):
        score_features(X, y, method="exact")
