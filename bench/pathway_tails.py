"""The accuracy of the group tests' small p-values: python -m bench.pathway_tails

Each statistic's tail is estimated at several depths and compared with the best reference there is:
the exact distribution of a sum of integers, a long run of draws, or tempering with 32 times the
work. With GPUDEP_DATA the cohorts include real gene sets. A screen of noise then measures the level
of the default method, with its early exits.
"""

import argparse
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import comb

import gpudep
from bench import default_jobs
from bench.workloads import DATA
from gpudep.backends.host.swap_tails import make_swap_chain
from gpudep.backends.selection import CPU
from gpudep.edge_count.batch import GraphBatch, GraphTest
from gpudep.edge_count.definitions import SCREEN_COMPONENTS
from gpudep.edge_count.graph import GraphConfig, as_coordinates
from gpudep.edge_count.grouping import Grouping
from gpudep.runtime.seeds import derive_key

EXACT_DEPTHS = [1e-5, 1e-7, 1e-9, 1e-11]
SAMPLED_DEPTHS = [1e-7, 1e-10]
LEVELS = [0.05, 1e-3, 1e-4]
ONE_TEST = np.zeros(1, np.int64)
LONG_RUN_RANK = 50


def make_labels(*sizes):
    return np.repeat(range(len(sizes)), sizes)


def make_batch(points, groups, strata, statistic):
    values = as_coordinates(points, "euclidean")
    config = GraphConfig.from_options(len(groups), 5, "euclidean", "prim", 0)
    grouping = Grouping.from_codes(groups, np.zeros_like(groups) if strata is None else strata)
    test = GraphTest(grouping, config, statistic, 0)
    return GraphBatch(values, config.make_single_set(len(values)), test, CPU)


def generate_cohorts(rng):
    """Yield each cohort's name, points, groups and strata."""
    yield "4 × 25", rng.normal(size=(100, 30)), make_labels(25, 25, 25, 25), None
    yield "3/16/200/40", rng.normal(size=(259, 30)), make_labels(3, 16, 200, 40), None
    clustered = rng.normal(size=(120, 10)) + 4 * (np.arange(120) < 10)[:, None]
    yield "10/110, with a cluster of 10", clustered, make_labels(10, 110), None
    yield "10/20/90, log-normal", rng.lognormal(0, 1.5, (120, 8)), make_labels(10, 20, 90), None
    yield "30/70, tied counts", rng.poisson(0.7, (100, 1)), make_labels(30, 70), None
    strata = make_labels(15, 30, 45)
    counts = rng.poisson(3 + 3 * strata)[:, None]
    yield "30/60, counts in 3 strata", counts, np.arange(90) % 3 // 2, strata
    pairs = np.arange(100) // 2
    yield "50 pairs, counts", rng.poisson(5 + pairs)[:, None], np.arange(100) % 2, pairs
    if DATA:
        for name, (expression, groups, gene_sets) in [
            ("Leukemia 24/24", default_jobs.load_leukemia()),
            ("TCGA copy number, 4 stages", default_jobs.load_copy_number()),
        ]:
            for genes in list(gene_sets.values())[20:101:80]:
                points = expression[expression.columns.intersection(genes)].to_numpy()
                yield name, points / points.std(axis=0), np.asarray(groups), None


def compute_sum_distribution(values, count):
    """Return the probability of each sum of `count` of the non-negative integers `values`."""
    subsets = np.zeros((count + 1, values.sum() + 1))
    subsets[0, 0] = 1
    for value in values:
        subsets[1:, value:] += subsets[:-1, : subsets.shape[1] - value].copy()
    return subsets[count] / comb(len(values), count)


def generate_exact_points(batch, component, values):
    """With two groups, the statistic is a multiple of the squared deviation of the first's sum."""
    grouping = batch.grouping
    strata = [values[grouping.strata == stratum] for stratum in range(len(grouping.cells))]
    probabilities = reduce(np.convolve, map(compute_sum_distribution, strata, grouping.cells[:, 0]))
    sums = np.arange(len(probabilities))
    is_mean = batch.components[component] == "mean"
    centre = sums @ probabilities if is_mean else values.mean() * grouping.sizes[0]
    squares = (sums - centre) ** 2
    permutations = CPU.draw_permutations(grouping.design, 1, range(64))
    drawn_sums = values[permutations.order[:, grouping.group_at == 0]].sum(axis=1)
    drawn = batch.compute_component(CPU, component, ONE_TEST, permutations)
    factor = drawn.sum() / squares[drawn_sums].sum()
    tails = np.array([probabilities[squares >= square * (1 - 1e-9)].sum() for square in squares])
    for depth in EXACT_DEPTHS:
        index = np.abs(np.log(np.maximum(tails, 1e-300) / depth)).argmin()
        yield "exact", factor * squares[index] * (1 - 1e-9), tails[index]


def draw_largest(batch, draw_count):
    """Return each component's largest statistics, descending."""
    largest = np.empty((len(batch.components), 0))
    for start in range(0, draw_count, 2**15):
        draws = range(start, min(draw_count, start + 2**15))
        values = np.hstack([largest, np.vstack(batch.sample_statistics(CPU, ONE_TEST, draws))])
        largest = -np.sort(-values)[:, : 11 * LONG_RUN_RANK]
    return largest


def run_long_tempering(batch, component, threshold, run_count, sweep_factor):
    chain = make_swap_chain(batch.grouping.design, 1e-16)
    chain = chain._replace(run_count=run_count, step_count=chain.step_count * sweep_factor)
    arguments = np.array([threshold]), chain, int(derive_key("reference", threshold))
    if component < len(batch.specs):
        runs = CPU.estimate_edge_tails(batch.edges, batch.specs[component], *arguments)
    else:
        runs = CPU.estimate_mean_tails(*batch.means[0][:2], *arguments)
    return runs[0, :, 0].mean()


def generate_sampled_points(batch, component, largest, draw_count, depths):
    threshold = largest[LONG_RUN_RANK] - 1e-9 * abs(largest[LONG_RUN_RANK])
    pvalue = np.sum(largest >= threshold) / draw_count
    yield "long run", threshold, pvalue
    per_decade = largest[LONG_RUN_RANK] - largest[10 * LONG_RUN_RANK]
    for depth in depths:
        for _ in range(3):  # Step towards the depth along the roughly exponential tail.
            threshold += 0.7 * per_decade * np.log10(pvalue / depth)
            pvalue = run_long_tempering(batch, component, threshold, 1, 1)
        yield "32× the work", threshold, run_long_tempering(batch, component, threshold, 8, 4)


def generate_points(batch, points, draw_count, depths):
    """Yield components, each with a reference's name, a threshold and its tail probability."""
    integers = {}
    if len(batch.grouping.sizes) == 2:
        integers["spread"] = np.bincount(batch.edges.ravel())[: len(points)]
        if points.dtype.kind == "i":
            integers["mean"] = points[:, 0]
    largest = draw_largest(batch, draw_count)
    for component, name in enumerate(batch.components):
        if name in integers:
            rows = generate_exact_points(batch, component, integers[name])
        else:
            rows = generate_sampled_points(batch, component, largest[component], draw_count, depths)
        yield from ((component, *row) for row in rows)


def estimate_tail(batch, component, threshold, replicate):
    """Return the tail that the default method would report."""
    tails = []
    batch.threshold[component] = threshold
    batch.key = derive_key("replicate", replicate)
    batch.estimate_tails(CPU, np.array([[component, 0]]), lambda _, results: tails.extend(results))
    return tails[0]


def generate_estimates(draw_count, replicate_count, depths):
    for cohort, points, groups, strata in generate_cohorts(np.random.default_rng(0)):
        for statistic in ["omnibus", "within"]:
            batch = make_batch(points, groups, strata, statistic)
            rows = list(generate_points(batch, points, draw_count, depths))
            for index, (component, reference, threshold, truth) in enumerate(rows):
                for replicate in range(replicate_count if truth >= 1e-12 else 0):
                    tail = estimate_tail(batch, component, threshold, (index, replicate))
                    name = batch.components[component]
                    error = tail.error / truth
                    yield cohort, name, reference, tail.pvalue / truth, error, tail.is_bound


def summarise_estimates(table):
    estimates, bounds = table[~table["is_bound"]], table[table["is_bound"]]
    ratios = estimates["ratio"]
    return pd.Series(
        {
            "estimates": len(ratios),
            "% within 2×": 100 * ratios.between(0.5, 2).mean(),
            "worst underestimate": 1 / ratios.min(),
            "% within 2 errors": 100 * ((ratios - 1).abs() <= 2 * estimates["error"]).mean(),
            "bounds": len(bounds),
            "false bounds": (bounds["ratio"] < 1).sum(),
        }
    )


def measure_level(screen_count, set_count):
    """Return the rejection rates, divided by their nominal levels."""
    gene_sets = {index: [2 * index, 2 * index + 1] for index in range(set_count)}
    tables = []
    for seed in range(screen_count):
        noise = np.random.default_rng(seed).normal(size=(40, 2 * set_count))
        tables.append(gpudep.screen_pathways(noise, make_labels(14, 26), gene_sets, rng=seed))
    columns = ["pvalue", *(f"pvalue_{name}" for name in SCREEN_COMPONENTS)]
    pvalues = pd.concat(table[columns] for table in tables)
    return pd.DataFrame({level: (pvalues <= level).mean() / level for level in LEVELS})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="short runs, as a smoke test")
    is_quick = parser.parse_args().quick
    settings = (10**4, 1, []) if is_quick else (2 * 10**5, 3, SAMPLED_DEPTHS)
    columns = ["cohort", "statistic", "reference", "ratio", "error", "is_bound"]
    table = pd.DataFrame(generate_estimates(*settings), columns=columns)
    for column in columns[:3]:
        summary = table.groupby(column, sort=False).apply(summarise_estimates)
        print(summary.to_string(float_format="{:.4g}".format), end="\n\n", flush=True)
    print(measure_level(*((1, 500) if is_quick else (20, 10_000))).round(2))


if __name__ == "__main__":
    main()
