"""Command notes on matched pairs, isolated rows and family-wise thresholds."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd


def test_matched_pairs_use_and_report_cmh(run):
    shutil.copy(Path(__file__).with_name("matched.csv"), "matched.csv")
    row = run("test matched.csv exposed case --given pair").table.iloc[0]
    assert row.measure == "cmh"
    assert row.pvalue < 1e-30
    screen = run("screen matched.csv --target case --given pair --fwer")
    assert screen.table.pvalue[0] == row.pvalue
    assert "Cochran-Mantel-Haenszel" in screen.err
    assert "At a family-wise error rate of 5%: 1, with max_t_score above" in screen.err
    row = run("test matched.csv exposed case --given pair --measure chi2").table.iloc[0]
    assert np.isnan(row.pvalue)
    assert row.method == "not testable"


def test_isolated_rows_replace_the_count_of_associations(run):
    values = np.random.default_rng(0).integers(0, 3, (600, 13))
    names = ["y", "a", "b", *(f"covariate{i}" for i in range(10))]
    pd.DataFrame(values, columns=names).to_csv("wide.csv", index=False)
    messages = run("screen wide.csv --target y --given covariate*").err
    assert "of 600 samples are alone in their strata" in messages
    assert "are associated" not in messages
