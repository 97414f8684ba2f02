import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_series_equal
from scipy import sparse

import gpudep
from gpudep.pathways.subjects import check_independent_rows
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import screen_disjoint_sets, simulate_counts, to_frame

GENE_COUNT = 3000


def simulate_cells(kind, cell_counts, is_paired=False):
    """20 samples. The second group has an effect in the first 10 sets."""
    rng, samples = np.random.default_rng(0), np.repeat(np.arange(20), np.repeat(cell_counts, 10))
    donors, groups = samples % 10 if is_paired else samples, samples // 10
    logs = rng.normal(0, 0.3, (20, GENE_COUNT))[donors]
    logs += rng.normal(0, 0.1, (20, GENE_COUNT))[samples]
    logs[:, :200] += np.outer(groups, np.tile([0.4, -0.4], 100))
    if kind == "counts":
        cells = simulate_counts(rng, np.ones(len(logs)), GENE_COUNT, np.exp(logs), mean=2)
    else:
        cells = to_frame(logs + rng.normal(size=logs.shape))
    return cells, groups, donors


@pytest.mark.parametrize(
    ("kind", "cell_counts", "is_paired"),
    [
        ("counts", (15, 15), False),
        ("logs", (15, 15), False),
        ("logs", (15, 40), False),
        ("counts", (15, 15), True),
    ],
)
def test_level_and_power_with_subjects(kind, cell_counts, is_paired):
    cells, groups, donors = simulate_cells(kind, cell_counts, is_paired)
    pvalues = screen_disjoint_sets(cells, groups, GENE_COUNT, subject=donors)
    assert (pvalues[:10] <= 0.05).mean() >= 0.9
    assert_level(pvalues[10:], least=0.4)


@pytest.mark.parametrize(("kind", "function"), [("counts", "sum"), ("logs", "mean")])
def test_subject_equals_screen_of_aggregates(kind, function):
    cells, groups, donors = simulate_cells(kind, (5, 5), is_paired=True)
    cells = cells.iloc[:, :400]
    samples = cells.groupby([groups, donors]).agg(function)
    sample_groups, sample_donors = np.divmod(np.arange(20), 10)
    expected = screen_disjoint_sets(samples, sample_groups, 400, given=sample_donors)
    subject = pd.Series(donors, cells.index)[::-1]
    assert_series_equal(screen_disjoint_sets(cells, groups, 400, subject=subject), expected)


def test_sparse_counts_are_aggregated_without_densifying():
    rng, shape = np.random.default_rng(1), (100_000, 4000)
    cells = sparse.random_array(shape, density=0.002, format="csr", rng=rng)
    cells.data = rng.geometric(0.3, cells.nnz).astype(np.float32)
    donors = np.arange(shape[0]) % 12
    options = {"subject": donors, "method": "permutation", "n_resamples": 999}
    tracemalloc.start()
    table = gpudep.screen_pathways(cells, donors % 2, {"set": range(30)}, **options)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 0.1 * 4 * np.prod(shape)
    assert (table.attrs["n_subjects"], table.attrs["normalized_layers"]) == (12, [""])


def test_subject_in_several_strata_raises():
    cells, groups, donors = simulate_cells("logs", (2, 2))
    with pytest.raises(gpudep.InputError, match="several strata"):
        screen_disjoint_sets(cells, groups, 20, subject=donors, given=np.arange(40) % 2)


@pytest.mark.parametrize(
    ("name", "levels", "is_unit"),
    [
        ("donor", np.arange(240) // 2, True),
        ("unique_patient_ID", np.arange(240) // 2, True),
        ("orig.ident", np.arange(240) // 30, True),
        ("MouseID", np.arange(240) % 4, True),
        ("subtype", np.arange(240) // 20, False),
        ("patient", np.arange(240), False),
        ("patient", np.arange(240) % 120, False),
        ("patient_age", np.arange(240) // 2, False),
        ("donor", np.arange(240) // 120, False),
        ("batch", np.arange(240) % 4, False),
        ("replicate", np.arange(240) % 4, True),
        ("sample", np.arange(240) // 20, True),
        ("replicate", np.arange(240) % 30, False),
        ("sample", np.arange(240) % 2, False),
    ],
)
def test_unit_columns_are_detected(name, levels, is_unit):
    table, groups = pd.DataFrame({name: levels}), np.arange(240) // 120
    if is_unit:
        with pytest.raises(gpudep.InputError, match=f"subject={name!r}"):
            check_independent_rows(table, groups)
    else:
        assert check_independent_rows(table, groups) is None


def test_anndata_annotations_are_checked():
    anndata = pytest.importorskip("anndata")
    cells, groups, donors = simulate_cells("logs", (25, 25))
    data = anndata.AnnData(cells, pd.DataFrame({"donor": donors}, cells.index))
    with pytest.raises(gpudep.InputError, match="'donor'"):
        screen_disjoint_sets(data, groups, 600)
    assert (screen_disjoint_sets(data, groups, 600, subject="none")[10:] <= 0.05).mean() > 0.9
