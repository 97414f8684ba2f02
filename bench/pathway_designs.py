"""Level and power of the pathway screen in each design: python -m bench.pathway_designs"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

import gpudep
from bench.pathway_power import GENES, MODULES
from gpudep.backends.selection import CPU
from gpudep.edge_count.sets import make_sets
from gpudep.pathways.cohort import Cohort
from gpudep.pathways.comparison import ComparisonOptions, GroupComparison

SETS_PER_SCREEN = 200  # They share no gene, and each screen draws a new design.
LEVELS = (0.05, 0.005)


def simulate_genes(rng, n, change="none", exposure=None, size=0.0, has_heavy_tails=False):
    """Return (samples, sets, genes): modules correlated at 0.5 and changed along `exposure`."""
    draw = partial(rng.standard_t, 3) if has_heavy_tails else rng.standard_normal
    factors, noise = (draw((n, SETS_PER_SCREEN, count)) for count in (MODULES, GENES))
    shared = factors[..., np.arange(GENES) // (GENES // MODULES)]
    if change == "rewired":
        is_exposed = exposure > exposure.mean()
        shared[is_exposed] = factors[is_exposed][..., np.arange(GENES) % MODULES]
    values = (shared + noise) / np.sqrt(2)
    if change == "scale":
        values *= np.exp(size * exposure)[:, None, None]
    if change == "doubled deviation":
        values *= 1 + exposure[:, None, None]
    if change in ("mixed", "coordinated"):
        signs = rng.choice([-1, 1], values.shape[1:]) if change == "mixed" else 1
        values += size * exposure[:, None, None] * signs * (np.arange(GENES) % 2)
    return values


def add_effects(rng, values, columns):
    values += np.tensordot(columns, rng.normal(0, 0.5, (columns.shape[1], *values.shape[1:])), 1)


def simulate_covariates(rng, sizes, count, case="linear", change="none", size=0.0):
    """The last group is older by 1.5 deviations, and age is the first covariate."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    n = len(groups)
    exposure = 1.0 * (groups == groups.max())
    covariates = rng.normal(size=(n, count)) * (1 + 2 * exposure[:, None] * (case == "leverage"))
    age = covariates[:, :1]
    age += 1.5 * exposure[:, None]
    values = simulate_genes(rng, n, change, exposure, size, case == "heavy tails")
    if case == "variance":
        values *= np.exp(0.3 * age)[:, None]
    add_effects(rng, values, age**2 / 2 if case == "curved" else covariates)
    options = {"covariates": covariates}
    if case in ("given", "pairs"):
        batches = rng.binomial(3, 0.3 + 0.4 * exposure)
        strata = batches if case == "given" else np.arange(n) % sizes[0]
        values *= np.exp(0.2 * rng.normal(size=strata.max() + 1))[strata, None, None]
        add_effects(rng, values, 2 * np.eye(strata.max() + 1)[strata])
        options["given" if case == "given" else "subject"] = strata
    if case == "missing":
        values[rng.random(values.shape) < (0.02 + 0.08 * exposure)[:, None, None]] = np.nan
    return values, groups, options


def simulate_outcome(rng, kind, change="none", size=0.0, is_adjusted=False):
    risk = rng.normal(size=100)
    values = simulate_genes(rng, 100, change, risk, size)
    options = {}
    if is_adjusted:
        options["covariates"] = rng.normal(size=(100, 3))
        risk = risk + options["covariates"][:, 0]
        add_effects(rng, values, options["covariates"])
    if kind in ("normal", "skewed"):
        return values, np.exp(1.5 * risk) if kind == "skewed" else risk, options
    dropout = rng.normal(size=(100, 1))
    if kind == "censoring follows genes":
        add_effects(rng, values, dropout)
    time = rng.exponential(np.exp(-risk))
    censoring = rng.exponential(1.7 * np.exp(dropout[:, 0]))
    return values, np.minimum(time, censoring), options | {"event": time < censoring}


def simulate_groups(rng, sizes, change="none", size=0.0, case="independent"):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    exposure = 1.0 * (groups == 0)
    values = simulate_genes(rng, len(groups), change, exposure, size)
    options = {}
    if case == "pairs":
        options["subject"] = np.arange(len(groups)) % sizes[0]
        add_effects(rng, values, 2 * np.eye(sizes[0])[options["subject"]])
    if case == "a tenth of the sets":
        values[groups == 0, : SETS_PER_SCREEN // 10] *= 2
        options["reported_count"] = SETS_PER_SCREEN // 10
    if case == "a fifth of the genes differ":
        differs = rng.random(values.shape[1:]) < 0.2
        values += exposure[:, None, None] * differs * rng.normal(size=differs.shape)
    if case == "counts":
        depths = rng.uniform(1, 3, (len(groups), 1, 1))
        values = rng.poisson(depths * rng.lognormal(4, 1, values.shape[1:]) * np.exp(0.3 * values))
    return values, groups, options


CHANGES = {"mixed": 0.5, "coordinated": 0.45, "scale": 0.2, "rewired": 0}
# For each table: the simulator, and the arguments of each row.
TABLES = {
    "covariates": (
        simulate_covariates,
        [
            ((15, 5), 10),
            ((15,) * 4, 3, "heavy tails"),
            ((30, 30), 10, "leverage"),
            ((180, 20), 10, "heavy tails"),
            ((100, 100), 1, "variance"),
            ((250, 250), 1),
            ((250, 250), 1, "curved"),
            ((50, 50), 3, "given"),
            ((30, 30), 1, "pairs"),
            ((30, 30), 3, "missing"),
            ((5, 5), 1),
            ((40, 2), 1, "heavy tails"),
            *(((30, 30), 3, "linear", *change) for change in CHANGES.items()),
        ],
    ),
    "outcomes": (
        simulate_outcome,
        [
            ("normal",),
            ("normal", "none", 0, True),
            ("survival",),
            ("censoring follows genes",),
            ("survival", "none", 0, True),
            *((kind, "mixed", 0.2) for kind in ("normal", "skewed", "survival")),
            ("normal", "scale", 0.07),
            ("normal", "rewired"),
        ],
    ),
    "groups": (
        simulate_groups,
        [
            ((25, 25),),
            ((25, 25), "none", 0, "a fifth of the genes differ"),
            *(((25, 25), *change) for change in CHANGES.items()),
        ],
    ),
    "small": (
        simulate_groups,
        [
            *((sizes,) for sizes in [(3, 3), (4, 4), (8, 8), (3, 6), (3, 3, 3)]),
            ((5, 5), "none", 0, "pairs"),
            ((3, 3), "none", 0, "counts"),
            *((sizes, "doubled deviation") for sizes in [(3, 3), (3, 6), (2, 6), (3, 3, 3)]),
            ((3, 6), "none", 0, "a tenth of the sets"),
            ((3, 3), "coordinated", 2.0),
            ((3, 3), "mixed", 2.0),
            ((3, 6), "coordinated", 2.0),
            ((10, 10), "coordinated", 0.8, "pairs"),
        ],
    ),
}


def screen_sets(values, outcome, reported_count=None, **options):
    n, set_count, size = values.shape
    gene_sets = dict(enumerate(np.arange(set_count * size).reshape(-1, size)))
    table = gpudep.screen_pathways(values.reshape(n, -1), outcome, gene_sets, **options)
    return table.sort_index()[:reported_count]


def measure_rates(simulate, arguments, run_count):
    rng = np.random.default_rng(0)
    tables = []
    while sum(map(len, tables)) < run_count:
        values, outcome, options = simulate(rng, *arguments)
        # Tails cost most of the time of a screen with power, and decide nothing at these levels.
        method = "auto" if len(values) < 20 or "subject" in options else "sequential"
        tables.append(
            screen_sets(values, outcome, method=method, n_resamples=3999, rng=rng, **options)
        )
    table = pd.concat(tables)
    columns = ["pvalue", "pvalue_direction", "pvalue_competitive"]
    rates = [
        "/".join(f"{100 * (table[c] <= level).mean():.3g}" for level in LEVELS) for c in columns
    ]
    return [f"{len(table):,}", *rates]


def measure_deep_level(run_count):
    """Return the null rejections of the default method, for small sets with covariates."""
    rng = np.random.default_rng(0)
    pvalues = []
    while len(pvalues) < run_count:
        values, groups, options = simulate_covariates(rng, (30, 30), 3, "heavy tails")
        values = values.reshape(60, -1, GENES // MODULES)
        pvalues += screen_sets(values, groups, rng=rng, **options)["pvalue"].tolist()
    return {level: int(np.sum(np.array(pvalues) <= level)) for level in (5e-3, 5e-4, 5e-5, 5e-6)}


def measure_tails(draw_count=2_000_000, pvalue=2e-5):
    """Return tempering's estimates over `pvalue`, at thresholds that counting determined."""
    rng = np.random.default_rng(0)
    ratios = []
    for sizes in [(30, 30), (30, 15, 5)]:
        values, groups, options = simulate_covariates(rng, sizes, 3, "heavy tails")
        values = values[:, :3].reshape(len(groups), -1)
        cohort = Cohort.from_inputs(values, groups, None, **options)
        sets = make_sets(np.full(3, GENES), np.arange(3 * GENES))
        comparison = GroupComparison(cohort, cohort.groups, sets, ComparisonOptions())
        batch = comparison.prepare_batch(slice(0, 3), CPU)
        blocks = (range(start, start + 20_000) for start in range(0, draw_count, 20_000))
        statistics = np.dstack([batch.sample_statistics(CPU, np.arange(3), b) for b in blocks])
        batch.threshold = np.quantile(statistics, 1 - pvalue, axis=2).astype(float)
        keys = np.argwhere(np.isfinite(batch.threshold))
        for key in range(5):
            batch.key = np.uint64(key)
            batch.estimate_tails(CPU, keys, lambda _, tails: ratios.extend(t.pvalue for t in tails))
    return np.divide(ratios, pvalue)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*TABLES, "deep", "tails"])
    parser.add_argument("--runs", type=int, default=4000, help="of a level; a power has a quarter")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gpudep.DataWarning)
    for name in options.tables:
        if name == "deep":
            print(f"Rejections of {50 * options.runs:,}:", measure_deep_level(50 * options.runs))
            continue
        if name == "tails":
            ratios = measure_tails()
            within_count = np.sum((ratios > 0.5) & (ratios < 2))
            extremes = f"{ratios.min():.2f} to {ratios.max():.2f}"
            print(f"{within_count} of {len(ratios)} tails within a factor 2; ratios {extremes}")
            continue
        print(f"\n| {name} | Runs | pvalue | pvalue_direction | pvalue_competitive |")
        simulate, rows = TABLES[name]
        for arguments in rows:
            is_small = {*CHANGES, "a tenth of the sets"} & set(arguments)
            rates = measure_rates(simulate, arguments, options.runs // (4 if is_small else 1))
            print("|", " | ".join([", ".join(map(str, arguments)), *rates]), "|", flush=True)


if __name__ == "__main__":
    main()
