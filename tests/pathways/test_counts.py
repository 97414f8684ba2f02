import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import sparse

import gpudep
from gpudep.pathways.counts import compute_tmm_factors, find_expressed_genes, is_count_matrix
from gpudep.pathways.matrix import read_matrix
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import screen_disjoint_sets, simulate_counts, to_frame

GROUPS = np.repeat(["a", "b"], 12)


@pytest.fixture
def counts():
    return simulate_counts(np.random.default_rng(0), np.repeat([1, 1.5], 12), 200)


@pytest.mark.parametrize(
    ("sizes", "ratio", "mean"), [((12, 12), 1.5, 60), ((10, 40), 4, 20), ((40, 40), 3, 0.5)]
)
def test_level_when_depth_depends_on_group(sizes, ratio, mean):
    rng, groups = np.random.default_rng(1), np.repeat([0, 1], sizes)
    depths = ratio**groups * rng.lognormal(0, 0.2, len(groups))
    counts = simulate_counts(rng, depths, 4000, mean=mean)
    assert_level(screen_disjoint_sets(counts, groups, 4000).dropna(), least=0.5)
    unnormalized = screen_disjoint_sets(counts, groups, 400, normalize="none")
    assert (unnormalized <= 0.05).mean() > 0.9


def test_power_and_level_when_composition_differs():
    fold_changes = np.ones((24, 4000))
    fold_changes[12:, :400] = 6
    fold_changes[12:, 400:600:2] = 1.4
    counts = simulate_counts(np.random.default_rng(2), np.repeat([1, 1.5], 12), 4000, fold_changes)
    pvalues = screen_disjoint_sets(counts, GROUPS, 4000)
    assert (pvalues[:30] <= 0.05).all()
    assert_level(pvalues[30:], least=0.5)


def test_small_panel_keeps_unchanged_genes_equal():
    rng = np.random.default_rng(4)
    means = np.outer(np.repeat([300.0, 450.0], 12), np.ones(8))
    means[12:, :3] *= 8
    prepared = gpudep.prepare_expression(rng.poisson(means * rng.gamma(50, 1 / 50, means.shape)))
    differences = prepared[12:].mean() - prepared[:12].mean()
    np.testing.assert_allclose(differences, [3] * 3 + [0] * 5, atol=0.3)


def test_tmm_and_filter_equal_edger():
    """edgeR's calcNormFactors, and filterByExpr with equal lib.size and groups of 3."""
    sample, gene = np.ogrid[1:7, 1:301]
    counts = (gene * gene * 7 + sample * gene * 13 + sample**3) % (5 + gene) * (1 + sample % 3)
    counts[0, :40] *= 9
    factors = compute_tmm_factors(counts, counts.sum(axis=1))
    np.testing.assert_allclose(
        factors, [1.0317067, 0.9920250, 0.8697561, 1.1439199, 1.1361283, 0.8643719], rtol=1e-6
    )
    dropped = np.flatnonzero(~find_expressed_genes(counts, 10, 3)) + 1
    assert dropped.tolist() == [2, 8, 20, 21]


def test_only_counts_are_recognized(counts):
    rng, shape = np.random.default_rng(3), counts.shape
    cells = sparse.csr_array(simulate_counts(rng, np.ones(300), 200, mean=0.3).to_numpy())
    for data in (counts, counts.astype(np.float32), counts.mask(counts == 7), counts + 1, cells):
        assert is_count_matrix(read_matrix(data, "data"))
    copy_numbers = rng.choice([0, 1, 2, 3, 4, 30], shape, p=[0.02, 0.15, 0.6, 0.15, 0.07, 0.01])
    others = {
        "genotypes": rng.integers(3, size=shape),
        "coded copy numbers": rng.integers(-2, 3, shape),
        "absolute copy numbers": copy_numbers,
        "probe intensities": counts.add_suffix("_at"),
        "background-subtracted intensities": counts - 20,
        "floored intensities": counts.clip(lower=20),
        "rounded intensities": np.ceil(rng.gamma(2, 8, (24, 4000))),
        "rounded logs": np.log2(1 + counts).round(),
        "estimated counts": counts * 0.93,
    }
    assert [name for name, data in others.items() if is_count_matrix(read_matrix(data, name))] == []


def test_counts_are_normalized_once_on_every_path(counts):
    prepared = gpudep.prepare_expression(counts)
    assert_frame_equal(gpudep.prepare_expression(counts, log=True), prepared)
    assert_frame_equal(gpudep.prepare_expression(prepared, log=True, normalize="counts"), prepared)
    assert_frame_equal(gpudep.prepare_expression(counts.iloc[:, ::-1]).iloc[:, ::-1], prepared)
    expected = screen_disjoint_sets(prepared, GROUPS, 200)
    for data in (counts, {"rna": counts}, counts.astype(pd.SparseDtype(int, 0))):
        assert_series_equal(screen_disjoint_sets(data, GROUPS, 200), expected)
    genes, batches = prepared.columns[:5], np.arange(24) % 2
    assert_frame_equal(
        gpudep.explain_pathway(counts, GROUPS, genes),
        gpudep.explain_pathway(prepared, GROUPS, genes),
    )
    assert_frame_equal(
        gpudep.remove_batch_effects(counts, batches), gpudep.remove_batch_effects(prepared, batches)
    )
    first, second = prepared.columns[:2]
    merged = gpudep.prepare_expression(counts, gene_map={first: "X", second: "X"})
    np.testing.assert_allclose(merged["X"], prepared[[first, second]].mean(axis=1))


def test_normalize_overrides_recognition(counts):
    unchanged = gpudep.prepare_expression(counts, normalize="none")
    assert_frame_equal(unchanged, counts.astype(float))
    assert not gpudep.screen_pathways(unchanged, GROUPS, {"set": ["G1"]}).attrs["normalized_layers"]
    estimated = gpudep.prepare_expression(counts + 0.25, normalize="counts")
    assert abs((estimated[:12].mean() - estimated[12:].mean()).mean()) < 0.05
    with pytest.raises(gpudep.InputError, match="needs read counts"):
        gpudep.prepare_expression(counts - 20, normalize="counts")


def test_failed_library_is_omitted_and_does_not_set_depth(counts):
    counts.iloc[0] //= 100
    table = gpudep.screen_pathways(counts, GROUPS, {"set": counts.columns})
    assert table.attrs["groups"] == {"a": 11, "b": 12}
    assert "Too few reads in 1 sample: 's0'" in " ".join(table.attrs["notes"])
    assert table.loc["set", "n_genes"] > 150


def test_checkpoint_has_revision_only_when_statistic_changed(counts, tmp_path):
    from gpudep.resampling.checkpoint.archive import read_header

    logged = to_frame(np.log2(1 + counts.to_numpy()))
    for index, data in enumerate([logged, counts, logged.mask(counts == 7)]):
        screen_disjoint_sets(data, GROUPS, 20, statistic="within", checkpoint=tmp_path / str(index))
        revision = read_header(tmp_path / str(index))["identity"].get("revision", "None")
        assert (revision != "None") == (data is not logged)
