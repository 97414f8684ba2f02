"""Workloads for network learning.

Each function builds its input and returns {tool: callable}, with gpudep first and then each peer
that is installed. A callable does the whole job from the same DataFrame. `directory` holds the BIF
files of the bnlearn repository, as NAME.bif.gz.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpudep
from bench.timing import format_package

Runs = dict[str, Callable[[], Any]]

# Cheng-Bell-Liu with dCor at n = 3,000, on a 2.3 GHz Core i9 (Tinker 2020, section 5.11).
INES_SECONDS = {
    "alarm": 0.398,
    "hailfinder": 0.769,
    "hepar2": 0.482,
    "barley": 2.885,
    "mildew": 7.84,
}


def build_default_runs(
    directory: Path, name: str = "alarm", n: int = 3000, text: bool = False
) -> Runs:
    """The default learner on a sample of a network, as categorical columns or as `text`."""
    data = sample_network(directory, name, n)
    data = data.astype(str) if text else data
    return {"gpudep": partial(gpudep.learn_network, data)} | _bind_installed_peers(
        data,
        {
            "pyAgrum hill climbing": ("pyagrum", _run_pyagrum_hill_climbing),
            "causal-learn PC": ("causallearn", _run_causal_learn_categorical_pc),
            "pgmpy PC": ("pgmpy", _run_pgmpy_pc),
        },
    )


def build_rank_pc_runs(
    size: int = 200, n: int = 1000, neighbours: float = 3, alpha: float = 0.01
) -> Runs:
    data = simulate_copula(size, n, neighbours)
    ours = partial(gpudep.learn_network, data, algorithm="rank-pc", alpha=alpha)
    peer = partial(_run_causal_learn_rank_pc, alpha=alpha)
    return {"gpudep": ours} | _bind_installed_peers(
        data, {"causal-learn PC": ("causallearn", peer)}
    )


def build_cheng_bell_liu_runs(directory: Path, name: str, threshold: float | None = 0.1) -> Runs:
    """To set beside `INES_SECONDS[name]`. Without a threshold, the tests are calibrated."""
    options = {"algorithm": "cheng-bell-liu", "measure": "dcor", "threshold": threshold}
    return {
        "gpudep": partial(gpudep.learn_network, sample_network(directory, name, 3000), **options)
    }


def build_munin_runs(directory: Path, n: int = 5000) -> Runs:
    """1,041 nodes."""
    return {"gpudep": partial(gpudep.learn_network, sample_network(directory, "munin", n))}


def build_chow_liu_runs(size: int = 5000, n: int = 2000) -> Runs:
    data = simulate_tree(size, n)
    return {"gpudep": partial(gpudep.learn_network, data, algorithm="chow-liu")}


def sample_network(directory: Path, name: str, n: int) -> pd.DataFrame:
    return gpudep.read_network(Path(directory) / f"{name}.bif.gz").sample(n, rng=0)


def simulate_copula(size: int, n: int, neighbours: float) -> pd.DataFrame:
    """Log-normal margins over a random linear DAG with weights from 0.1 to 1."""
    rng = np.random.default_rng(0)
    edges = np.triu(rng.random((size, size)) < neighbours / (size - 1), 1)
    weights = edges * rng.uniform(0.1, 1, (size, size))
    latent = rng.normal(size=(n, size)) @ np.linalg.inv(np.eye(size) - weights)
    names = [f"x{number}" for number in rng.permutation(size)]
    return pd.DataFrame(np.exp(latent / latent.std(axis=0)), columns=names)


def simulate_common_factor(size: int, n: int = 2500, levels: int | None = 3) -> pd.DataFrame:
    """Columns with loading 0.8 on one hidden factor, cut into `levels` groups of equal size."""
    rng = np.random.default_rng(0)
    values = 0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, size))
    if levels:
        values = values.argsort(axis=0).argsort(axis=0) * levels // n
    return pd.DataFrame(values).add_prefix("x")


def simulate_tree(size: int, n: int) -> pd.DataFrame:
    """Three-level columns, each of which copies an earlier one in 60% of rows."""
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=(size, n), dtype=np.int8)
    for child in range(1, size):
        np.copyto(values[child], values[rng.integers(child)], where=rng.random(n) < 0.6)
    return pd.DataFrame(values.T).add_prefix("x")


def _bind_installed_peers(
    data: pd.DataFrame, peers: dict[str, tuple[str, Callable[..., Any]]]
) -> Runs:
    return {
        format_package(*name.split(maxsplit=1)): partial(run, data)
        for name, (module, run) in peers.items()
        if find_spec(module)
    }


def _run_pyagrum_hill_climbing(data: pd.DataFrame) -> Any:
    import pyagrum

    learner = pyagrum.BNLearner(data)
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    return learner.learnDAG()


def _run_causal_learn_categorical_pc(data: pd.DataFrame) -> Any:
    from causallearn.search.ConstraintBased.PC import pc

    codes = np.column_stack([pd.factorize(column)[0] for _, column in data.items()])
    return pc(codes, 0.05, "chisq", show_progress=False)


def _run_causal_learn_rank_pc(data: pd.DataFrame, alpha: float) -> Any:
    """It takes no correlation matrix, so it gets the ranks and uses Spearman's r as it is."""
    from causallearn.search.ConstraintBased.PC import pc

    return pc(data.rank().to_numpy(), alpha, "fisherz", show_progress=False)


def _run_pgmpy_pc(data: pd.DataFrame) -> Any:
    from pgmpy.causal_discovery import PC

    options = {"variant": "stable", "significance_level": 0.05, "n_jobs": 1, "show_progress": False}
    return PC(ci_test="chi_square", **options).fit(data)
