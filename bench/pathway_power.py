"""Level and power of the pathway tests on simulated genes: python -m bench.pathway_power"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import gpudep

COHORTS = {"4 × 25": [25] * 4, "16/28/436/85": [16, 28, 436, 85]}
SHIFTS = {"mean shift of 0.35": 0.35, "mean shift of 0.5": 0.5}
CHANGES = ["none", *SHIFTS, "scale", "correlation lost", "correlation rewired"]
GENES, MODULES, CHANGED_GROUP = 50, 5, 1


def simulate_set(rng, groups, change):
    """Simulate five modules of ten genes, correlated at 0.5 within a module."""
    changed = groups == CHANGED_GROUP
    n = len(groups)
    factors, noise = rng.normal(size=(n, MODULES)), rng.normal(size=(n, GENES))
    shared = factors[:, np.arange(GENES) // (GENES // MODULES)]
    if change == "correlation lost":
        shared[changed, :30] = rng.normal(size=noise.shape)[changed, :30]
    if change == "correlation rewired":
        shared[changed] = factors[changed][:, np.arange(GENES) % MODULES]
    values = (shared + noise) / np.sqrt(2)
    if change in SHIFTS:
        values[changed, ::2] += SHIFTS[change] * rng.choice([-1, 1], GENES // 2)
    if change == "scale":
        values[changed] *= 1.1
    return values


def measure_power(sets, groups, *, batches=None, stratify=True, **options):
    """Return the fraction of `sets` rejected at level 0.05."""
    offsets = np.cumsum([values.shape[1] for values in sets])
    gene_sets = dict(enumerate(np.split(np.arange(offsets[-1]), offsets[:-1])))
    values = np.hstack(sets)
    if batches is not None:
        values = gpudep.remove_batch_effects(values, batches)
        values = values if stratify else values.to_numpy()
    options |= {"method": "sequential", "n_resamples": 999, "rng": 0}
    return (gpudep.screen_pathways(values, groups, gene_sets, **options)["pvalue"] <= 0.05).mean()


def evaluate_changes(rng, runs):
    rows = {}
    for cohort, sizes in COHORTS.items():
        groups = np.repeat(range(4), sizes)
        for change in CHANGES:
            sets = [simulate_set(rng, groups, change) for _ in range(runs)]
            rows[cohort, change] = {
                name: measure_power(sets, groups, statistic=name)
                for name in ["within", "all", "omnibus"]
            }
    return pd.DataFrame(rows).T


def evaluate_selection(rng, runs):
    rows = {}
    for sizes, variables, shift in [
        ([50] * 4, 258, 0.0),
        ([16, 28, 436, 85], 258, 0.0),
        ([25] * 4, 150, 0.7),
    ]:
        groups = np.repeat(range(4), sizes)
        sets = [rng.normal(size=(len(groups), variables)) for _ in range(runs)]
        for values in sets:
            values[groups == CHANGED_GROUP, :10] += shift
        once = [
            values[:, stats.f_oneway(*(values[groups == g] for g in range(4))).pvalue <= 0.1]
            for values in sets
        ]
        name = "/".join(map(str, sizes)), f"10 of {variables} shifted" if shift else "noise"
        rows[name] = {
            "S, filtered once": measure_power(once, groups, statistic="within"),
            "S, select=0.1": measure_power(sets, groups, statistic="within", select=0.1),
            "S, no filter": measure_power(sets, groups, statistic="within"),
            "omnibus, select=0.1": measure_power(sets, groups, select=0.1),
            "omnibus, no filter": measure_power(sets, groups),
        }
    return pd.DataFrame(rows).T


def evaluate_batches(rng, runs):
    """No gene differs between the groups, but each batch holds mostly one group."""
    rows = {}
    for count, size, artefact in [(4, 30, 0), (10, 6, 0), (4, 30, 1)]:
        n = count * size
        batches = np.repeat(range(count), size)
        groups = (batches + (np.arange(n) % 6 == 0)) % 2
        sets = []
        for _ in range(runs):
            shifts, patterns = rng.normal(size=(2, count, GENES))[:, batches]
            shared = artefact * patterns * rng.normal(size=(n, 1))
            sets.append(rng.normal(size=(n, GENES)) + shifts + shared)
        for name in ["within", "omnibus"]:
            test = {"statistic": name, "batches": batches}
            kind = "shifted and correlated" if artefact else "shifted"
            rows[f"{count} batches of {size}, {kind}", name] = {
                "ignored": measure_power(sets, groups, statistic=name),
                "matched, permuted freely": measure_power(sets, groups, stratify=False, **test),
                "matched, permuted within": measure_power(sets, groups, **test),
            }
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two runs, as a smoke test")
    quick = parser.parse_args().quick
    warnings.filterwarnings("ignore", "No permutation reached")
    for study, runs in [
        (evaluate_changes, 500),
        (evaluate_selection, 200),
        (evaluate_batches, 500),
    ]:
        runs = 2 if quick else runs
        print(f"\n{study.__name__}: fraction of {runs} runs rejected at 0.05")
        print(study(np.random.default_rng(0), runs).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
