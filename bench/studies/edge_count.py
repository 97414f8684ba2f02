"""Section 7.5: the accuracy of the χ² approximation to S, and its power against T1 to T3."""

from itertools import product

import numpy as np
import pandas as pd

import gpudep
from bench.studies.common import (
    add_legend,
    create_panels,
    get_rejection_rate,
    plot_curves,
    plot_ranges,
    run_study,
)
from gpudep.plot.style import GREY, label_axes

COHORTS = [(20, 20, 20, 20), (20, 20, 50, 50), (50, 50, 50, 50)]
STAGES = (16, 28, 436, 85)
MEANS = np.array([0, 0.1, 0.2, -0.3])
STATISTICS = {"S": "within", "T1": "abs", "T2": "abs_z", "T3": "squared", "omnibus": "omnibus"}
# The factor on the means, each group's fraction of the sample, and k.
DESIGNS = {
    "means as stated, 1-MST": (1.0, [0.25] * 4, 1),
    "means × 0.3, 5-MST": (0.3, [0.25] * 4, 5),
    "the same, groups 1:2:3:4": (0.3, [0.1, 0.2, 0.3, 0.4], 5),
}
ERROR, RATIO = "χ² p − permutation p", "permutation p / χ² p"


def simulate_groups(sizes, d, factor, rng):
    groups = np.repeat(range(4), sizes)
    return rng.normal(size=(len(groups), d)) + factor * MEANS[groups, None], groups


def get_limit_pvalue(sample, k):
    return gpudep.edge_count_test(*sample, k, method="asymptotic", rng=0).pvalue


def draw_pvalue(sample, k, draws, rng, statistic="within"):
    options = {"statistic": statistic, "method": "permutation", "n_resamples": draws, "rng": rng}
    return gpudep.edge_count_test(*sample, k, **options).pvalue


def measure_accuracy(cohorts, replicates, rng):
    """Yield the error of the approximate p-value on null data."""
    for d, sizes, k in product([10, 100], cohorts, [1, 3, 5]):
        samples = (simulate_groups(sizes, d, 0, rng) for _ in range(replicates))
        errors = [get_limit_pvalue(data, k) - draw_pvalue(data, k, 10_000, rng) for data in samples]
        yield {"d": d, "N": sum(sizes), "k": k, "mean": np.mean(errors)} | {
            "mean absolute": np.mean(np.abs(errors)),
            **dict(zip(["q05", "q95"], np.quantile(errors, [0.05, 0.95]), strict=True)),
        }


def sample_near(pvalue, sizes, rng):
    """Simulate shifted data until the asymptotic p-value is within a factor 2 of `pvalue`."""
    while True:
        sample = simulate_groups(sizes, 10, rng.uniform(0, 2.5), rng)
        if 0.5 < (actual := get_limit_pvalue(sample, 5)) / pvalue < 2:
            return sample, actual


def measure_tails(depths, replicates, rng):
    """Yield the approximation's relative error at the small p-values of a pathway screen."""
    for sizes, depth in product([COHORTS[-1], STAGES], depths):
        samples = (sample_near(depth, sizes, rng) for _ in range(replicates))
        ratios = [gpudep.edge_count_test(*sample, rng=rng).pvalue / p for sample, p in samples]
        yield {"groups": "/".join(map(str, sizes)), "χ² p": depth, RATIO: np.median(ratios)}


def measure_power(totals, replicates, rng):
    for (design, (factor, fractions, k)), n in product(DESIGNS.items(), totals):
        sizes = [round(n * fraction) for fraction in fractions]
        pvalues = []
        for _ in range(replicates):
            sample = simulate_groups(sizes, 100, factor, rng)
            pvalues.append([draw_pvalue(sample, k, 599, rng, s) for s in STATISTICS.values()])
        rates = pd.DataFrame(pvalues, columns=list(STATISTICS)).apply(get_rejection_rate)
        yield {"design": design, "N": n, **rates}


def compute_tables(quick):
    rng = np.random.default_rng(75)
    if quick:
        tables = (
            measure_accuracy(COHORTS[:1], 5, rng),
            measure_tails([1e-3], 3, rng),
            measure_power([100], 10, rng),
        )
    else:
        tables = (
            measure_accuracy(COHORTS, 100, rng),
            measure_tails([1e-2, 1e-3, 1e-4, 1e-5, 1e-6], 9, rng),
            measure_power([100, 200, 300, 400, 500], 200, rng),
        )
    return dict(zip(["accuracy", "tails", "power"], map(pd.DataFrame, tables), strict=True))


def draw_errors(ax, table, title):
    names = [f"{n}\n{k}" for n, k in zip(table["N"], table["k"], strict=True)]
    ax.axhline(0, color=GREY, lw=0.8)
    plot_ranges(ax, names, table["q05"], table["mean"], table["q95"])
    label_axes(ax, title, "N, and k below it", ERROR)


def draw_figure(accuracy, tails, power):
    figure, (top, bottom) = create_panels(2, 3, width=3.6, height=2.7)
    top[1].sharey(top[0])
    for ax, (d, table) in zip(top, accuracy.groupby("d"), strict=False):
        draw_errors(ax, table, f"d = {d}: mean and middle 90%")
    plot_curves(top[2], tails, "χ² p", RATIO, "groups", "the tail, d = 10, 5-MST")
    top[2].set(xscale="log", yscale="log")
    top[2].legend(frameon=False, fontsize="small")
    long = power.melt(["design", "N"], var_name="statistic", value_name="power")
    for ax, (design, table) in zip(bottom, long.groupby("design", sort=False), strict=True):
        plot_curves(ax, table, "N", "power", "statistic", design)
        ax.set_ylim(-0.03, 1.03)
    add_legend(bottom[0])
    return figure


if __name__ == "__main__":
    run_study("edge-count", __doc__, compute_tables, draw_figure)
