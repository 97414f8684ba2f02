"""Data and checks that several test files share."""

import numpy as np
import pandas as pd
from scipy.stats import binom

# Each is small enough to enumerate in fractions, as (strata, rows, columns).
SMALL = {
    "one table": [[[3, 1, 0], [1, 2, 1], [0, 1, 3]]],
    "heavy ties": [[[2, 0], [0, 2], [1, 1], [2, 0], [0, 2]]],
    "empty row and column": [[[4, 0, 1], [0, 0, 0], [1, 0, 3]]],
    "rare levels": [[[999_994, 2], [1, 1], [2, 0]]],
    "strata": [[[3, 0], [1, 2], [0, 1]], [[2, 1], [0, 3], [0, 0]], [[1, 0], [0, 1], [1, 1]]],
    "tiny strata": [
        [[3, 1], [0, 3]],
        [[1, 0], [0, 1]],
        [[2, 0], [0, 1]],
        [[2, 3], [0, 0]],
        [[0, 1], [0, 0]],
        [[0, 0], [0, 0]],
        [[3, 0], [1, 1]],
    ],
    "equal strata": [[[2, 0], [0, 2]], [[1, 1], [1, 1]], [[2, 0], [0, 2]], [[0, 2], [2, 0]]],
}


def make_survey(n=150, seed=0):
    """Columns of several widths, with gaps in some, and one that follows the target `y`."""
    rng = np.random.default_rng(seed)
    widths = {"y": 3, "z": 3, "a": 2, "b": 4, "c": 3, "wide": 40}
    data = pd.DataFrame({name: rng.integers(0, levels, n) for name, levels in widths.items()})
    data["linked"] = np.where(rng.random(n) < 0.35, data.y, data.c)
    data["gaps"] = rng.integers(0, 3, n) * np.where(rng.random(n) < 0.2, np.nan, 1)
    return data


def assert_within_error(estimate, truth, draws):
    assert abs(estimate - truth) <= 4.5 * np.sqrt(truth * (1 - truth) / draws) + 2 / draws


def assert_holds_level(pvalues, least=0.0):
    """Rejections are at most those of the level and at least `least` of them, up to chance."""
    pvalues = np.asarray(pvalues)
    assert ((pvalues > 0) & (pvalues <= 1)).all()
    for level in (0.01, 0.05, 0.25):
        rejected = np.count_nonzero(pvalues <= level)
        assert rejected <= binom.isf(1e-4, len(pvalues), level), level
        assert rejected >= binom.ppf(1e-4, len(pvalues), least * level), level
