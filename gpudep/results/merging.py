"""One result table from the screens of disjoint parts of a family of tests."""

import pandas as pd

from gpudep.results.multiple_testing import adjust_benjamini_hochberg


def merge_screens(screens: list[pd.DataFrame], dropped_count: int = 0) -> pd.DataFrame:
    """Return one table, adjusted for all of its tests, with the `attrs` of the first screen.

    The correction counts `dropped_count` more tests, with p = 1.
    """
    tested_count = sum(screen["pvalue"].count() for screen in screens)
    for screen in screens:
        if "pvalue_fwer" in screen and screen["pvalue"].count():
            # Weighted Bonferroni: each screen gets a fraction of the level in proportion to size.
            fraction = screen["pvalue"].count() / tested_count
            screen["pvalue_fwer"] = (screen["pvalue_fwer"] / fraction).clip(upper=1)
    table = pd.concat(screens)
    table["pvalue_fdr"] = adjust_benjamini_hochberg(table["pvalue"].to_numpy(), dropped_count)
    table = table.sort_values("pvalue", kind="stable")
    # A threshold on the statistic holds for one screen only.
    table.attrs = {key: value for key, value in screens[0].attrs.items() if "threshold" not in key}
    return table
