"""Default calls on data with real signals: python -m bench.default_jobs [--backend cuda] [JOB ...]

Each `build_*` function takes the backend's name, and returns the call to time. Its docstring
is the job's title.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd

import gpudep
from bench.commands import GO, KEGG
from bench.studies.common import get_data_path
from bench.studies.ovarian import COHORTS, read_cohort
from bench.timing import Case


def load_leukemia():
    directory = get_data_path("expression/gsea")
    expression = gpudep.prepare_expression(
        gpudep.read_expression(directory / "Leukemia_hgu95av2.gct.gz"),
        gene_map=gpudep.read_gene_map(directory / "Human_AFFY_HG_U95_MSigDB_7_0_final.chip.gz"),
    )
    gene_sets = gpudep.read_gene_sets(get_data_path(f"genesets/{KEGG}"))
    return expression, np.repeat([0, 1], 24), gene_sets


def load_copy_number():
    return *read_cohort(*COHORTS["TCGA"]), gpudep.read_gene_sets(get_data_path(f"genesets/{GO}"))


def build_leukemia_kegg(backend):
    """186 KEGG sets on the Leukemia data"""
    return partial(gpudep.screen_pathways, *load_leukemia(), rng=0, backend=backend)


def build_copy_number_go(backend):
    """6,036 GO sets on TCGA copy number"""
    return partial(gpudep.screen_pathways, *load_copy_number(), rng=0, backend=backend)


def build_dependent_matrices(backend):
    """Continuous test of dependent 900 × 3 matrices"""
    x, noise = np.random.default_rng(0).normal(size=(2, 900, 3))
    return partial(gpudep.continuous.independence_test, x, 0.15 * x + noise, rng=0, backend=backend)


def simulate_hits(feature_count, row_count, level_count, target, rate):
    """Return uniform features, each of which copies `target` in a fraction `rate` of its rows."""
    rng = np.random.default_rng(0)
    features = rng.integers(level_count, size=(feature_count, row_count), dtype=np.int8)
    is_copied = rng.random(features.shape, np.float32) < rate
    return np.where(is_copied, target.astype(np.int8), features).T


def bind_hit_screen(backend, feature_count, level_count, target_level_count):
    target = np.random.default_rng(1).integers(target_level_count, size=2000)
    features = simulate_hits(feature_count, len(target), level_count, target, 0.1)
    return partial(gpudep.screen_features, features, target, rng=0, backend=backend)


def build_binary_hits(backend, feature_count=2000):
    """2,000 three-level hits against a binary target, n=2,000"""
    return bind_hit_screen(backend, feature_count, 3, 2)


def build_three_level_hits(backend, feature_count=2000):
    """2,000 three-level hits against a three-level target, n=2,000"""
    return bind_hit_screen(backend, feature_count, 3, 3)


def build_five_level_hits(backend, feature_count=200):
    """200 five-level hits against a four-level target, n=2,000"""
    return bind_hit_screen(backend, feature_count, 5, 4)


def build_stratified_mice(backend):
    """Mouse SNPs against the tertiles of a phenotype, given sex"""
    mice = gpudep.read_plink(get_data_path("categorical/mouse_hs1940/mouse_hs1940.bed.gz"))
    genotypes = mice.read_columns(np.arange(len(mice.columns))).data
    tertiles = pd.qcut(mice.samples.filter(like="phenotype").iloc[:, 0].to_numpy(), 3, labels=False)
    sex = mice.samples["sex"].to_numpy()
    return partial(gpudep.screen_features, genotypes, tertiles, given=sex, rng=0, backend=backend)


def build_hundred_strata(backend):
    """One hit in 100 strata, n=5,000"""
    target, strata = np.random.default_rng(1).integers([[2], [100]], size=(2, 5000))
    feature = simulate_hits(1, len(target), 3, target, 0.17)
    return partial(gpudep.screen_features, feature, target, given=strata, rng=0, backend=backend)


def build_matched_pairs(backend, feature_count=1000):
    """1,000 features in 500 matched pairs, a tenth of them hits"""
    strata, target = np.divmod(np.arange(1000), 2)
    rates = np.where(np.arange(feature_count) % 10, 0.0, 0.13)[:, None]
    features = simulate_hits(feature_count, len(target), 3, target, rates)
    return partial(gpudep.screen_features, features, target, given=strata, rng=0, backend=backend)


def build_null_pairs(backend, column_count=2000):
    """`screen_pairs` on 2,000 columns of noise, n=2,000"""
    data = np.random.default_rng(0).integers(3, size=(column_count, 2000), dtype=np.int8)
    return partial(gpudep.screen_pairs, data.T, rng=0, backend=backend)


def get_builders():
    return {
        name.removeprefix("build_"): function
        for name, function in globals().items()
        if name.startswith("build_")
    }


def generate_cases(seed):
    """The comparison is the same call without tail estimates. It is not a peer."""

    def build_runs(build):
        call = build("cpu")
        return {"gpudep": call, '`method="sequential"`': partial(call, method="sequential")}

    for build in get_builders().values():
        yield Case(build.__doc__, partial(build_runs, build), ratio=0.5)


def main():
    builders = get_builders()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", choices=builders, help="default: all")
    parser.add_argument("--backend", default="cpu")
    arguments = parser.parse_args()
    print("| Job | Seconds | CPU seconds |\n|---|--:|--:|")
    for name in arguments.jobs or builders:
        call = builders[name](arguments.backend)
        call()  # Compile the kernels.
        start, cpu_start = time.perf_counter(), time.process_time()
        call()
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"| {name} | {seconds:.2f} | {cpu_seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
