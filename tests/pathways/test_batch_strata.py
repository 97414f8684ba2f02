import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep.io.samples import match_samples
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import screen_disjoint_sets, simulate_correlated

BATCHES = np.repeat([0, 1], 36)
GROUPS = np.where(np.arange(72) % 6 == 0, 1 - BATCHES, BATCHES)


def simulate_matched(gene_count, effect=0.0):
    """The batches differ in correlation, which matching does not remove."""
    rng = np.random.default_rng(0)
    values = pd.concat([simulate_correlated(rng, 36, gene_count, r) for r in (0.0, 0.7)])
    values.index = [f"TCGA-AA-{row:04}-01A" for row in range(72)]
    return gpudep.remove_batch_effects(values.add(effect * GROUPS, axis=0), BATCHES)


def rename_to_patients(matched):
    table = pd.DataFrame({"id": matched.index.str[:12]})
    return match_samples(matched, table, tcga_patients=True)[0]


def test_level_and_power_after_renaming():
    renamed = rename_to_patients(simulate_matched(4000))
    assert_level(screen_disjoint_sets(renamed, GROUPS, 4000), least=0.5)
    renamed.attrs.clear()
    assert (screen_disjoint_sets(renamed, GROUPS, 400) <= 0.05).mean() > 0.5
    shifted = rename_to_patients(simulate_matched(400, effect=1.2))
    assert (screen_disjoint_sets(shifted, GROUPS, 400) <= 0.05).mean() > 0.9


@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.reset_index(drop=True),
        lambda table: table.set_axis(table.index[::-1]),
        lambda table: table.rename(index=str.lower).iloc[:, :40],
        lambda table: 2 * table,
        lambda table: gpudep.prepare_expression(table).reset_index(drop=True),
    ],
)
def test_batches_follow_shuffled_and_transformed_rows(transform):
    rows = np.random.default_rng(1).permutation(72)[:60]
    table = transform(simulate_matched(100).iloc[rows])
    actual = screen_disjoint_sets(table, GROUPS[rows], 40)
    table.attrs.clear()
    assert actual.equals(screen_disjoint_sets(table, GROUPS[rows], 40, given=BATCHES[rows]))


def test_rows_with_new_names_and_values_raise():
    table = 2 * simulate_matched(20).rename(index=str.lower)
    with pytest.raises(gpudep.InputError, match="batches are unknown"):
        screen_disjoint_sets(table, GROUPS, 20)
    with pytest.raises(gpudep.InputError, match="batches are unknown"):
        gpudep.remove_batch_effects(table, GROUPS)


@pytest.mark.parametrize("file_format", ["pickle", "parquet"])
def test_batches_stored_by_first_release_remain_strata(file_format, tmp_path):
    matched = simulate_matched(100)
    matched.attrs.clear()
    expected = screen_disjoint_sets(matched[::-1], GROUPS[::-1], 100, given=BATCHES[::-1])
    assert not expected.equals(screen_disjoint_sets(matched[::-1], GROUPS[::-1], 100))

    matched.attrs["gpudep_batches"] = dict(zip(matched.index, BATCHES.tolist(), strict=True))
    getattr(matched, f"to_{file_format}")(tmp_path / "matched")
    stored = getattr(pd, f"read_{file_format}")(tmp_path / "matched")[::-1]
    for table in (stored, gpudep.prepare_expression(stored).reset_index(drop=True)):
        assert screen_disjoint_sets(table, GROUPS[::-1], 100).equals(expected)
    with pytest.raises(gpudep.InputError, match="batches are unknown"):
        screen_disjoint_sets(stored.rename(index=str.lower), GROUPS[::-1], 100)
