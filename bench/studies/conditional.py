"""Section 6.6: the power of conditional and homogeneity tests on large sparse tables."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

import gpudep
from bench.studies.common import (
    add_legend,
    create_panels,
    get_rejection_rate,
    plot_curves,
    run_study,
)

DRAWS, REPLICATES, NULL_REPLICATES = 199, 200, 1000
WEAK, STRONG = [25, 50, 100, 150, 200], [10, 20, 30, 40, 60]
# Levels of X and Y, the weights of a favoured cell and of another, and the rows in a stratum.
SETTINGS = {
    "weak, 10×10": (10, 9, 2, WEAK),
    "strong, 10×10": (10, 18, 1, STRONG),
    "weak, 20×20": (20, 38, 8, WEAK),
    "strong, 20×20": (20, 114, 4, STRONG),
}
NULL = {"null, 10×10": (10, 1, 1, [25, 100])}
ROWS = "rows a stratum"


def simulate_strata(levels, favoured, other, n, rng):
    """Simulate two strata: a uniform one, and one with as many favoured cells as X has levels."""
    weights = np.full(levels**2, other)
    weights[rng.choice(levels**2, levels, replace=False)] = favoured
    cells = [rng.choice(levels**2, n), rng.choice(levels**2, n, p=weights / weights.sum())]
    return *np.divmod(np.concatenate(cells), levels), np.repeat([0, 1], n)


def permute_across_strata(x, y, z, levels, rng):
    """Compute the maximum's p-value as in section 6.4, with X permuted across strata."""
    xs = np.vstack([x, rng.permuted(np.tile(x, (DRAWS, 1)), axis=1)])
    shape = (len(xs), 2, levels, levels)
    cells = np.ravel_multi_index((np.arange(len(xs))[:, None], z, xs, y), shape)
    tables = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
    values = gpudep.table_dependence(tables, measure="dcov", stratified=True, combine="max")
    return np.mean(values >= values[0] - 1e-12)


def run_independence_tests(x, y, z, levels, rng):
    drawn = {"method": "permutation", "n_resamples": DRAWS, "rng": rng}
    return {
        "CDCov, maximum": gpudep.independence_test(x, y, given=z, combine="max", **drawn).pvalue,
        "CDCov, average": gpudep.independence_test(x, y, given=z, **drawn).pvalue,
        "CMI": gpudep.independence_test(x, y, given=z, measure="mi", **drawn).pvalue,
        "PDC": gpudep.partial_dcor_test(x, y, z, **drawn).pvalue,
        "CMH": gpudep.cmh_test(x, y, given=z, method="asymptotic").pvalue,
        "maximum, permuted freely": permute_across_strata(x, y, z, levels, rng),
    }


def run_homogeneity_tests(x, y, z, levels, rng):
    drawn = {"method": "permutation", "n_resamples": DRAWS, "rng": rng}
    pearson = gpudep.homogeneity_test(x, y, z, measure="chi2", **drawn)
    return {
        "dCov": gpudep.homogeneity_test(x, y, z, **drawn).pvalue,
        "Pearson, permuted": pearson.pvalue,
        "Pearson, χ² with RC − 1 df": chi2.sf(pearson.statistic, levels**2 - 1),
    }


def measure_rejections(settings, replicates, rng):
    """Return each test's rejection rate, as table rows for each family of tests."""
    families = {"independence": run_independence_tests, "homogeneity": run_homogeneity_tests}
    rows = {family: [] for family in families}
    for setting, (levels, favoured, other, sizes) in settings.items():
        for n in sizes:
            samples = [simulate_strata(levels, favoured, other, n, rng) for _ in range(replicates)]
            for family, tests in families.items():
                pvalues = pd.DataFrame(tests(*sample, levels, rng) for sample in samples)
                rates = pvalues.apply(get_rejection_rate)
                rows[family].append({"setting": setting, ROWS: n, **rates})
    return rows


def compute_tables(quick):
    settings = {"strong, 10×10": (10, 18, 1, [30])} if quick else SETTINGS
    power = measure_rejections(settings, 30 if quick else REPLICATES, np.random.default_rng(66))
    level = measure_rejections({} if quick else NULL, NULL_REPLICATES, np.random.default_rng(67))
    return {family: pd.DataFrame(power[family] + level[family]) for family in power}


def draw_figure(independence, homogeneity):
    settings = [name for name in independence["setting"].unique() if "null" not in name]
    figure, axes = create_panels(2, len(settings), width=2.7, height=2.5)
    tables = {"Independence": independence, "Homogeneity": homogeneity}
    for row, (kind, table), location in zip(axes, tables.items(), ["upper", "lower"], strict=True):
        # Its curve would hide that of the maximum permuted within strata.
        table = table.drop(columns="maximum, permuted freely", errors="ignore")
        long = table.melt(["setting", ROWS], var_name="test", value_name="power")
        for ax, setting in zip(row, settings, strict=True):
            plot_curves(ax, long[long["setting"] == setting], ROWS, "power", "test", setting)
            ax.set(ylim=(-0.03, 1.03), ylabel=f"{kind}: power")
        add_legend(row[0], location)
    return figure


if __name__ == "__main__":
    run_study("conditional", __doc__, compute_tables, draw_figure)
