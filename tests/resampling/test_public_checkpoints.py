"""Each public call gives its checkpoint all that decides its result."""

from operator import attrgetter

import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep import InputError

DATA = pd.DataFrame(np.random.default_rng(0).integers(3, size=(60, 6)), columns=[*"abcdef"])
DATA["b"], DATA["f"] = DATA["a"], DATA["f"].where(DATA["f"] > 0)
A, _, C, D, E, F = (DATA[name] for name in DATA)
TABLE = [[9, 4], [5, 8]]
GENES = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 5)), columns=[*"GHIJK"])
SETS = {"one": ["G", "H"], "two": ["I", "J", "K"], "three": ["G", "K"]}

MEASURE = {"measure": "chi2"}
LABELS = {"x": E, "y": E, "missing": "level"}
SCREEN = {"data": DATA.assign(e=D), "given": "c", "combine": "max", "missing": "level", **MEASURE}
GRAPH = {"groups": C, "given": D, "k": 2, "statistic": "abs"}

# A call's arguments, and changes that each make it another study
CALLS = {
    "independence_test": ({"x": A, "y": F}, {"given": D, "combine": "max", **LABELS, **MEASURE}),
    "homogeneity_test": ({"x": A, "y": F, "z": C}, {"z": D, **LABELS, **MEASURE}),
    "cmh_test": ({"x": A, "y": F}, {"given": D, **LABELS}),
    "partial_dcor_test": ({"x": A, "y": F, "z": C}, {"z": D, **LABELS}),
    "table_test": ({"tables": TABLE}, {"tables": [TABLE, TABLE], "combine": "max", **MEASURE}),
    "screen_features": ({"data": DATA, "target": "a"}, {"target": "b", "fwer": True, **SCREEN}),
    "screen_pairs": ({"data": DATA}, {"min_statistic": 0.1, "max_pvalue": 0.5, **SCREEN}),
    "edge_count_test": (
        {"points": GENES, "groups": A},
        {"points": GENES + GENES**2, "metric": "manhattan", **GRAPH},
    ),
    "continuous.independence_test": (
        {"x": GENES["G"], "y": GENES["H"]},
        {"x": GENES["I"], "y": GENES["I"], "given": D, "measure": "u_dcor_sqr"},
    ),
    "continuous.partial_dcor_test": (
        {"x": GENES["G"], "y": GENES["H"], "z": GENES["I"]},
        {"x": GENES["J"], "y": GENES["J"], "z": GENES["J"]},
    ),
    "screen_pathways": (
        {"expression": GENES, "groups": A, "gene_sets": SETS, "contrasts": "rest"},
        {"expression": GENES**2, "gene_sets": SETS | {"one": ["G", "I"]}, "min_size": 3, **GRAPH}
        | {"scale": "rank", "select": 0.5, "contrasts": "all"},
    ),
}


def assert_equal(actual, expected):
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    else:
        assert actual == expected


@pytest.mark.parametrize("name", CALLS)
def test_a_call_resumes_extends_and_rejects_other_studies(name, tmp_path):
    function, (arguments, changes) = attrgetter(name)(gpudep), CALLS[name]
    path = tmp_path / "run.npz"
    first = function(**arguments, n_resamples=999, rng=1, checkpoint=path)
    assert_equal(function(**arguments, n_resamples=999, checkpoint=path), first)

    saved = path.read_bytes()
    for option, value in {"rng": 2, "method": "permutation", **changes}.items():
        with pytest.raises(InputError, match="another study"):
            function(**arguments | {option: value}, n_resamples=999, checkpoint=path)
    assert path.read_bytes() == saved

    with gpudep.options(memory=20_000, threads=2):
        extended = function(**arguments, n_resamples=3000, checkpoint=path)
    assert_equal(extended, function(**arguments, n_resamples=3000, rng=1))


def test_a_file_may_move_but_not_change(tmp_path):
    def screen_file(name, rows=slice(None)):
        file = gpudep.read_parquet_columns(tmp_path / name).select_samples(DATA.index[rows])
        return gpudep.screen_features(file, "a", checkpoint=tmp_path / "run.npz")

    DATA.to_parquet(tmp_path / "old.parquet")
    first = screen_file("old.parquet")
    (tmp_path / "old.parquet").rename(tmp_path / "new.parquet")
    assert_equal(screen_file("new.parquet"), first)
    DATA.assign(e=D).to_parquet(tmp_path / "old.parquet")
    for other in [("old.parquet",), ("new.parquet", slice(50))]:
        with pytest.raises(InputError, match="different data"):
            screen_file(*other)
