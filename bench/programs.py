"""External peers: PLINK and R. Builders return {name: call}, or {} if it is not installed."""

import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

from bench.timing import Seconds


@cache
def _get_scratch():
    return tempfile.TemporaryDirectory()


def create_directory():
    """Create a temporary directory that is removed at exit."""
    return Path(tempfile.mkdtemp(dir=_get_scratch().name))


def run_program(*command):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed: {process.stderr}")
    return process.stdout


def build_plink_max_t(genotypes, target, n_resamples):
    if not shutil.which("plink1.9"):
        return {}
    from bed_reader import to_bed

    stem = create_directory() / "calls"
    calls = np.where(genotypes < 0, -127, genotypes).astype(np.int8)
    properties = {"pheno": target + 1, "chromosome": ["1"] * len(calls), "sex": [1] * len(target)}
    to_bed(stem.with_suffix(".bed"), calls.T, properties)
    command = ["plink1.9", "--bfile", stem, "--out", stem, "--threads", 1, "--memory", 2000]
    command += ["--model", "gen", f"mperm={n_resamples}", "--cell", 0]
    return {
        " ".join(run_program("plink1.9", "--version").split()[:2]): lambda: run_program(*command)
    }


def build_plink_linear(genotypes, target, covariates, n_resamples, sample_count=20):
    """Time `sample_count` of the variants, and scale to all: the whole run takes a quarter hour."""
    if not shutil.which("plink1.9"):
        return {}
    from bed_reader import to_bed

    stem = create_directory() / "calls"
    ids = np.arange(1, len(target) + 1)
    properties = {"pheno": target, "fid": ids, "iid": ids, "sex": np.ones_like(ids)}
    properties["chromosome"] = ["1"] * sample_count
    to_bed(stem.with_suffix(".bed"), genotypes[:sample_count].T, properties)
    np.savetxt(stem.with_suffix(".cov"), np.c_[ids, ids, covariates], "%.8g")
    command = ["plink1.9", "--bfile", stem, "--out", stem, "--threads", 1, "--memory", 2000]
    command += ["--covar", stem.with_suffix(".cov"), "--linear", f"mperm={n_resamples}"]

    def time_scaled():
        start = time.perf_counter()
        run_program(*command)
        return Seconds((time.perf_counter() - start) * len(genotypes) / sample_count)

    return {f"plink1.9, scaled from {sample_count} variants": time_scaled}


@cache
def _get_r_version(package):
    if shutil.which("Rscript"):
        return run_program(
            "Rscript", "-e", f'cat(tryCatch(format(packageVersion("{package}")), error=\\(e) ""))'
        )
    return ""


def build_r_call(package, call, data, factors=True):
    """Time `call` on the DataFrame `data` inside R, after one warm-up if that takes under 1 s."""
    if not _get_r_version(package):
        return {}
    path = create_directory() / "data.csv"
    data.to_csv(path, index=False)
    script = f"""
        suppressMessages(library({package}))
        data <- read.csv("{path}", colClasses="{"factor" if factors else "numeric"}")
        timed <- function() {{
            start <- Sys.time()
            {call}
            as.numeric(Sys.time() - start, units="secs")
        }}
        first <- timed()
        cat(if (first < 1) timed() else first)
    """
    name = f"R {package} {_get_r_version(package)} `{call.split('(')[0]}`"
    return {name: lambda: Seconds(run_program("Rscript", "-e", script))}
