"""Small results with special characters in their names, shared with the tests of the report."""

import numpy as np
import pandas as pd

import gpudep

SPECIAL_NAMES = [
    "<script>window.ran = true</script>",
    "=1+1",
    r"$\frac$ 5",
    "</script><!--",
    "_a&b",
]
LONG_NAME = "REACTOME_" + "VERY_LONG_NAME_" * 12 + "END"


def make_cohort():
    rng = np.random.default_rng(0)
    groups = np.repeat(["early", "$mid$", "late"], 12)
    expression = pd.DataFrame(rng.normal(size=(36, 30))).add_prefix("g")
    expression.loc[groups == "late", ["g0", "g1"]] += 4
    sets = {
        name: [f"g{4 * i + j}" for j in range(4)]
        for i, name in enumerate([*SPECIAL_NAMES, LONG_NAME])
    }
    return expression, groups, sets | {"tiny": ["g29"], "absent": ["nowhere"]}


def run_pathway_screen(**options):
    defaults = {"method": "permutation", "n_resamples": 999, "min_size": 2, "rng": 0}
    return gpudep.screen_pathways(*make_cohort(), **defaults | options)


def make_categorical_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(200, len(SPECIAL_NAMES))), columns=SPECIAL_NAMES)
    data["either"] = (data[SPECIAL_NAMES[0]] | data[SPECIAL_NAMES[1]]) ^ (rng.random(200) < 0.05)
    return data.assign(constant=1)


def make_feature_table(pvalues, index=None):
    """Return a feature table with these ascending p-values."""
    columns = {"statistic": 0.1, "pvalue": pvalues, "pvalue_fdr": pvalues, "n": 100, "note": ""}
    table = pd.DataFrame(columns, index=index).assign(pvalue_is_bound=False)
    table.attrs = gpudep.screen_features(
        make_categorical_data(), "either", method="asymptotic"
    ).attrs
    return table
