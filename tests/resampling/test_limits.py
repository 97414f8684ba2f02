"""`python -m tests.resampling.test_limits` rewrites the table in docs/limits.md."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chi2_contingency

import gpudep
from gpudep import InputError, limits

PAGE = Path(__file__).parents[2] / "docs/limits.md"


def render_limits_page():
    listed = [limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    rows = [
        f"| {what[0].upper()}{what[1:]} | {maximum:,} | {hint} |\n"
        for maximum, what, hint in listed
    ]
    table = "| What | At most | If you have more |\n|---|--:|---|\n" + "".join(sorted(rows))
    return re.sub(r"(?m)(^\|.*\n)+", lambda match: table, PAGE.read_text("utf-8"), count=1)


def test_the_page_lists_the_limits_as_they_are():
    assert "| Permutations |" in PAGE.read_text("utf-8")
    assert PAGE.read_text("utf-8") == render_limits_page(), __doc__


@pytest.mark.parametrize(
    ("function", "columns", "options", "message"),
    [
        (gpudep.screen_pairs, 3, {"n_resamples": 10**13 + 1}, "permutations are more"),
        (gpudep.screen_features, 3, {"target": 0, "fwer": True, "n_resamples": 10**9}, "fwer"),
        (gpudep.screen_pairs, 15_000, {"max_pvalue": 1e-6, "checkpoint": "x"}, "one checkpoint"),
    ],
)
def test_a_study_past_a_limit_is_rejected(
    function, columns, options, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        function(np.random.default_rng(0).integers(3, size=(20, columns)), **options)


def test_nothing_overflows_at_the_row_limit():
    table = limits.ROWS.maximum // 4 + np.array([[20_000, -20_000], [-20_000, 20_000]])
    expected = chi2_contingency(table, correction=False)
    actual = gpudep.table_test(table, measure="chi2", method="permutation", rng=0)
    assert actual.statistic == pytest.approx(expected.statistic, rel=1e-9)
    assert actual.pvalue == pytest.approx(expected.pvalue, abs=4 * actual.pvalue_error)
    with pytest.raises(InputError, match="observations"):
        gpudep.table_test(table + 1)


if __name__ == "__main__":
    PAGE.write_text(render_limits_page(), "utf-8")
