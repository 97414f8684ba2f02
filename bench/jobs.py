"""End-to-end jobs, start-up, and scaling with threads, workers and work."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd

import gpudep
from bench import network_speed, programs, workloads
from bench.timing import Case, Seconds, format_package
from bench.workloads import DATA


def run_on_threads(count, call):
    with gpudep.options(threads=count):
        return call()


def build_two_threads(build):
    call = build()["gpudep"]
    return {"gpudep": partial(run_on_threads, 2, call), "one thread": call}


def build_large_graph(seed):
    points = np.random.default_rng(seed).normal(size=(200_000, 30))
    return {"gpudep": partial(gpudep.kmst, points, backend="cpu")}


def build_two_workers():
    from bench.scale import screen_on_workers

    def time_screen(workers):
        with screen_on_workers(workers) as screen:
            start = time.perf_counter()
            screen()
            return Seconds(time.perf_counter() - start)

    return {"gpudep": partial(time_screen, 2), "one worker": partial(time_screen, 1)}


def build_tenfold(build, small, large):
    """The ratio is 1 if ten times the work takes twelve times as long."""
    run_small = build(**small)["gpudep"]
    run_small()
    return {
        "gpudep": build(**large)["gpudep"],
        "12 × a tenth": lambda: [run_small() for _ in range(12)],
    }


def build_python_run(*arguments, fresh_cache=False, threads=2):
    def run():
        variables = {"GPUDEP_THREADS": str(threads)}
        if fresh_cache:
            variables["NUMBA_CACHE_DIR"] = str(programs.create_directory())
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)

    return {"gpudep": run}


def build_command(name, **options):
    directory = programs.create_directory()
    table_path, gene_path, set_path = (directory / file for file in ["t.csv", "g.csv", "s.gmt"])
    rng = np.random.default_rng(0)
    samples = [f"s{index}" for index in range(200)]
    genes = [f"G{index}" for index in range(100)]
    table = pd.DataFrame(rng.integers(3, size=(200, 6)), samples, list("abcdef"))
    table.rename_axis("id").to_csv(table_path, index=name == "pathways")
    pd.DataFrame(rng.normal(size=(100, 200)), genes, samples).to_csv(gene_path)
    set_path.write_text("\t".join(["set", "", *genes[:30]]))
    arguments = {
        "test": [table_path, "a", "b"],
        "screen": [table_path, "--target", "a"],
        "pathways": [gene_path, "--samples", table_path, "--group", "a", "--gene-sets", set_path],
    }
    return build_python_run("-m", "gpudep", name, *arguments.get(name, [table_path]), **options)


def build_small_test():
    x, y = np.random.default_rng(0).integers(3, size=(2, 100))
    return {"gpudep": partial(gpudep.independence_test, x, y, method="permutation", n_resamples=1)}


def build_large_screen():
    """Fails unless every simulated signal is detected."""
    rng = np.random.default_rng(0)
    signals = np.arange(20) * 50_000
    features = rng.integers(3, size=(10**6 + 20, 2000), dtype=np.int8)
    target = rng.integers(2, size=2000)
    features[signals] = np.where(rng.random((20, 2000)) < 0.25, target, features[signals])

    def screen():
        with gpudep.options(threads=2):
            table = gpudep.screen_features(features.T, target, rng=0, backend="cpu")
        assert (table.loc[signals, "pvalue_fdr"] < 0.05).all()

    return {"gpudep": screen}


def build_large_linear_screen(count=10**6, n=2000, is_binary=False):
    """One variant in 100 is a strong signal. Fails unless all of those are detected."""
    rng = np.random.default_rng(0)
    features = rng.integers(3, size=(count, n), dtype=np.int8)
    covariates = rng.normal(size=(n, 10))
    causal = features[0].copy()
    features[::100] = np.where(
        rng.random((len(features[::100]), n), "f") < 0.7, causal, features[::100]
    )
    target = causal + covariates[:, 0] + rng.normal(size=n)
    options = {"covariates": covariates, "rng": 0, "backend": "cpu"}

    def screen():
        with gpudep.options(threads=2):
            table = gpudep.screen_features(
                features.T, target > 1 if is_binary else target, **options
            )
        assert (table.loc[range(0, count, 100), "pvalue_fdr"] < 0.05).all()

    return {"gpudep": screen}


def build_file_read():
    path = DATA / "expression" / "tcga_ov" / "copy_number.tsv.gz"
    peer = partial(pd.read_csv, path, sep="\t", index_col=0)
    return {
        "gpudep": partial(run_on_threads, 2, partial(gpudep.read_expression, path)),
        format_package("pandas", "`read_csv`"): peer,
    }


def generate_scaling_cases(seed):
    table, max_t, pairs, sets = workloads.get_scalable_builders(seed)
    for number, build in [(1, table), (4, max_t), (5, pairs), (6, sets)]:
        yield Case(f"Workload {number} on two threads", partial(build_two_threads, build), 1.7)
    linear = partial(workloads.build_linear, seed)
    yield Case("A long screen on two Dask workers", build_two_workers, 1.7)
    for name, build, size, small, large in [
        ("1, ten times the permutations", table, "draws", 10**5, 10**6),
        ("4, ten times the features", max_t, "count", 20_000, 200_000),
        ("4, ten times the samples", max_t, "n", 2000, 20_000),
        ("9, ten times the features", linear, "count", 20_000, 200_000),
        ("9, ten times the samples", linear, "n", 2000, 20_000),
        ("5, ten times the pairs", pairs, "count", 2000, 6325),
        ("6, ten times the sets", sets, "count", 100, 1000),
    ]:
        yield Case(f"Workload {name}", partial(build_tenfold, build, {size: small}, {size: large}))


def generate_job_cases(seed):
    yield Case("A small test, beyond its draws", build_small_test, seconds=0.001)
    yield Case("`import gpudep`", partial(build_python_run, "-c", "import gpudep"), seconds=0.7)
    yield Case("`gpudep --help`", partial(build_python_run, "-m", "gpudep", "--help"), seconds=0.4)
    for name in ["test", "screen", "pairs", "pathways", "learn"]:
        yield Case(f"A small `gpudep {name}`", partial(build_command, name), seconds=2)
        first_run = partial(build_command, name, fresh_cache=True)
        yield Case("The same, on the first run", first_run, seconds=20)
    yield Case("10⁶ features with 20 signals, n=2,000, defaults", build_large_screen, seconds=60)
    yield Case("`kmst`, 200,000 × 30", partial(build_large_graph, seed), seconds=60)
    for kind in ["numeric", "binary"]:
        build = partial(build_large_linear_screen, is_binary=kind == "binary")
        yield Case(
            f"10⁶ SNPs, 1% signals, n=2,000, {kind} target, ten covariates", build, seconds=60
        )
    yield Case("Chow-Liu, 5,000 columns, n=2,000", network_speed.build_chow_liu_runs, seconds=10)
    if DATA:
        yield Case("Reading the TCGA copy-number file", build_file_read)
        munin = partial(network_speed.build_munin_runs, DATA / "networks")
        yield Case("munin, 1,041 nodes, n=5,000", munin, seconds=60)
