"""The accuracy of small p-values in tables: the tail estimates, and the moment fit of dCor.

python -m bench.small_pvalues [--quick]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import chi2

import gpudep
from bench.workloads import DATA
from gpudep.backends.selection import CPU
from gpudep.categorical.cells import make_cells
from gpudep.categorical.cmh import Cmh
from gpudep.categorical.exact import list_strata
from gpudep.categorical.measures import Measure
from gpudep.categorical.moments import compute_null_moments
from gpudep.categorical.partial import Partial
from gpudep.categorical.sample import Sample
from gpudep.categorical.tables import Tables
from gpudep.categorical.tail_methods import TailMethod, choose_tail_methods
from gpudep.categorical.tails import apply_tail_method
from gpudep.resampling.batch import Batch
from gpudep.resampling.tails.asymptotic import compute_pearson3_tail
from gpudep.resampling.tails.splitting import MIN_TAIL_PVALUE
from gpudep.resampling.tails.tail import Tail

Strata = list[tuple[list[int], list[int]]]  # each stratum's row and column totals
Point = tuple[float, float]  # a threshold and its true tail probability

# Within one table, dCor orders tables as dCov does, and so do their U-centred forms.
ONE_TABLE = ["dcov", "u_dcov_sqr", "chi2", "mi"]
STRATIFIED = [*ONE_TABLE, "dcor", "u_dcor_sqr", "cmh", "partial"]

ENUMERATED: dict[str, Strata] = {
    "dense 2×2": [([600, 400], [700, 300])],
    "dense 3×3": [([40, 30, 20], [35, 30, 25])],
    "3×3, n=300": [([130, 110, 60], [120, 100, 80])],
    "5×2, unbalanced": [([150, 80, 40, 20, 10], [260, 40])],
    "dense 6×2": [([24, 20, 16, 14, 12, 12], [54, 44])],
    "sparse 4×4": [([8, 7, 6, 5], [8, 7, 6, 5])],
    "tied 8×2": [([6] * 8, [24, 24])],
    "skewed 3×2": [([1800, 190, 10], [1800, 200])],
    "skewed 4×3": [([150, 12, 5, 3], [140, 22, 8])],
    "3 strata of 3×2": [([30, 20, 6], [36, 20]), ([20, 15, 5], [20, 20]), ([12, 8, 4], [16, 8])],
    "30 strata of 2×2": [([2, 2], [2, 2])] * 15 + [([3, 3], [4, 2])] * 15,
}
RARE: dict[str, Strata] = {
    "rare 3×2": [([4980, 15, 5], [4950, 50])],
    "rare 3×3": [([1900, 90, 10], [1700, 280, 20])],
    "rare 4 strata": [([990, 10], [970, 30]), ([495, 5], [480, 20])] * 2,
}
DRAWN: dict[str, Strata] = {
    "sparse 20×20": [([10] * 20, [10] * 20)],
    "skewed 8×4": [([100, 50, 25, 12, 6, 4, 2, 1], [150, 35, 10, 5])],
    "dense 4×3, unbalanced": [([700, 200, 60, 40], [600, 270, 130])],
    "100 strata of 3×2": [([8, 7, 5], [12, 8]), ([14, 4, 2], [16, 4])] * 50,
    "4 strata of 5×5": [([16, 10, 7, 5, 2], [12, 10, 8, 6, 4])] * 4,
}
# Counts large enough for the χ² limit to be accurate in the tail.
HUGE: dict[str, Strata] = {
    "10×10, n=10⁸": [([10**7] * 10, [10**7] * 10)],
    "10 strata of 3×2, n=10⁸": [([5 * 10**6, 4 * 10**6, 10**6], [6 * 10**6, 4 * 10**6])] * 10,
}
FITTED: dict[str, Strata] = {
    "2×2, n=1,000": ENUMERATED["dense 2×2"],
    "3×2, n=2,000": [([980, 840, 180], [1000, 1000])],
    "3×2, n=2,000, skewed": ENUMERATED["skewed 3×2"],
    "3×3, n=90": ENUMERATED["dense 3×3"],
    "4×4, n=26": ENUMERATED["sparse 4×4"],
    "4×3, n=170, skewed": ENUMERATED["skewed 4×3"],
}


def load_mouse_cases() -> dict[str, Strata]:
    """Return the margins of six SNPs and a binary phenotype, by sex, if GPUDEP_DATA is set."""
    if DATA is None:
        return {}
    mice = gpudep.read_plink(DATA / "categorical/mouse_hs1940/mouse_hs1940.bed.gz")
    genotypes = mice.read_columns(np.arange(0, 12_000, 2000)).data.T
    phenotype, sex = mice.samples["phenotype5"].to_numpy(), mice.samples["sex"].to_numpy()
    strata = [(sex == level) & pd.notna(phenotype) for level in pd.unique(sex)]

    def count_levels(values: np.ndarray) -> list[int]:
        return pd.Series(values).value_counts().tolist()

    return {
        f"mouse SNP {index}": [(count_levels(snp[s]), count_levels(phenotype[s])) for s in strata]
        for index, snp in enumerate(genotypes)
        if len(np.unique(snp)) > 1
    }


def build_extreme_tables(strata: Strata) -> np.ndarray:
    """Return tables with the given margins, filled by the north-west corner rule."""
    height, width = (max(len(stratum[side]) for stratum in strata) for side in (0, 1))
    tables = np.zeros((len(strata), height, width), np.int64)
    for table, (rows, columns) in zip(tables, strata, strict=True):
        for r, c in np.ndindex(len(rows), len(columns)):
            table[r, c] = min(rows[r] - table[r].sum(), columns[c] - table[:, c].sum())
    return tables


def make_test(strata: Strata, statistic: str, seed: int = 0) -> Batch:
    tables = build_extreme_tables(strata)
    if statistic not in ("cmh", "partial"):
        return Tables(make_cells(tables[None]), Measure.from_name(statistic), seed)
    z, x, y = np.repeat(np.argwhere(tables), tables[tables > 0], axis=0).T
    sample = Sample.from_inputs(x, y, z, "omit")
    return Cmh(sample.count_cells(), seed) if statistic == "cmh" else Partial(sample, seed)


def draw_null(test: Batch, count: int) -> np.ndarray:
    blocks = [range(start, start + 20_000) for start in range(0, count, 20_000)]
    return np.concatenate(
        [test.sample_statistics(CPU, np.array([0]), block)[0][0] for block in blocks]
    )


def enumerate_points(test: Batch) -> Iterator[Point]:
    """Yield thresholds about 1.5 decades apart, ending at the extreme table's statistic."""
    top = test.threshold[0, 0]
    null = draw_null(test, 20_000)
    threshold = np.quantile(null, 0.999)
    step = 2 * null.std()
    previous = 1e-3
    while threshold < top and previous > MIN_TAIL_PVALUE:
        test.threshold[0, 0] = threshold = min(top, threshold + step)
        if (tail := test.enumerate_tail(0, 0, 2 * 10**7)) is None:
            return
        if tail.pvalue < min(1e-4, 0.99 * previous):
            yield threshold, tail.pvalue
        step *= 1.5 / np.clip(np.log10(previous / tail.pvalue), 0.75, 3)
        previous = tail.pvalue


def sample_points(test: Batch, draws: int) -> Iterator[Point]:
    null = draw_null(test, draws)
    threshold = np.sort(null)[-50] * (1 - 1e-10)
    yield threshold, float(np.mean(null >= threshold))


def compute_limit_points(test: Batch) -> Iterator[Point]:
    for pvalue in (1e-5, 1e-8, 2e-12):
        yield chi2.isf(pvalue, test.columns["df"][0]), pvalue


def estimate_tail(test: Batch) -> Tail:
    """Return a screen's estimate, without the enumeration that would replace it in small tables."""
    if not isinstance(test, Tables):
        return test.estimate_tail(0, 0)
    problem = test.make_tail_problems(np.array([0]))
    method = TailMethod(choose_tail_methods(test.margins, test.formula, np.array([0]))[0][0])
    return apply_tail_method(CPU, problem, method, is_screen=True)[0]


def run_estimates(
    cases: dict[str, Strata],
    points: Callable[[Batch], Iterator[Point]],
    seeds: int,
    only: list[str] | None = None,
) -> Iterator[dict]:
    for name, strata in cases.items():
        for statistic in only or (STRATIFIED if len(strata) > 1 else ONE_TABLE):
            for index, (threshold, truth) in enumerate(points(make_test(strata, statistic))):
                for seed in range(seeds):
                    test = make_test(strata, statistic, seed=1 + index * seeds + seed)
                    test.threshold[0, 0] = threshold
                    start = time.process_time()
                    tail = estimate_tail(test)
                    seconds = time.process_time() - start
                    yield {"case": name, "truth": truth, "seconds": seconds, **tail._asdict()}


def summarise_runs(runs: pd.DataFrame) -> pd.Series:
    ratio = runs.pvalue / runs.truth
    in_range = runs.truth >= MIN_TAIL_PVALUE
    estimated = ratio[in_range & ~runs.is_bound]
    return pd.Series(
        {
            "runs": in_range.sum(),
            "within ×2": ratio[in_range].between(0.5, 2).sum(),
            "lowest": estimated.min(),
            "median": estimated.median(),
            "highest": estimated.max(),
            "bounds": runs.is_bound.sum(),
            "false bounds": (ratio[runs.is_bound] < 1).sum(),
            "median ms": 1000 * runs.seconds.median(),
        }
    )


def evaluate_estimates(quick: bool) -> pd.DataFrame:
    seeds, only = (1, ["chi2"]) if quick else (2, None)
    long_run = partial(sample_points, draws=500_000 if quick else 2_000_000)
    runs = [
        *run_estimates(ENUMERATED | RARE, enumerate_points, seeds, only),
        *run_estimates(DRAWN, long_run, seeds, only or ["dcor", "chi2", "mi"]),
        *run_estimates(load_mouse_cases(), enumerate_points, seeds, only or ["dcor", "chi2"]),
        *run_estimates(HUGE, compute_limit_points, seeds, ["chi2"]),
    ]
    return pd.DataFrame(runs).groupby(["case", "method"], sort=False).apply(summarise_runs)


def evaluate_moment_fit() -> pd.DataFrame:
    """Return the ratio of the fit's null rejection rate to its nominal level."""
    levels = [0.05, 1e-3, 1e-5, 5e-8]
    rows = {}
    for name, strata in FITTED.items():
        test = make_test(strata, "u_dcor_sqr")
        (listed,) = list_strata(test.margins, test.formula.kind, 55.0, 2 * 10**7)
        mean, variance, third = compute_null_moments(test.margins, test.formula.kind)
        fitted = compute_pearson3_tail(listed.values - mean, variance, third)
        rows[name] = [listed.probabilities[fitted <= level].sum() / level for level in levels]
    return pd.DataFrame.from_dict(rows, "index", columns=[f"{level:g}" for level in levels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="χ² only, one seed, shorter runs")
    quick = parser.parse_args().quick
    print("Moment fit: true rejection rate over nominal level")
    print(evaluate_moment_fit().to_string(float_format="{:.3g}".format), flush=True)
    print("\nTails: estimate over true tail")
    print(evaluate_estimates(quick).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
