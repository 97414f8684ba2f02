"""The GPU workloads. All run from host arrays to a result, unless their name says otherwise."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

import gpudep
from bench import baselines, default_jobs
from bench.workloads import STAGES

FIXED = {"method": "permutation", "rng": 0}


class Workload(NamedTuple):
    """`build(*size)` returns gpudep's call, which takes `backend`, and its peers by name."""

    name: str
    build: Callable
    size: tuple
    rehearsal_size: tuple | None  # None if it is too large for the emulator
    runs_on_cpu: bool = True


def _make_genotypes(count, n):
    """Random rows, repeated, since drawing five billion numbers would take too long."""
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.1, 0.5, (min(count, 4000), 1))
    return np.resize(rng.binomial(2, frequencies, (len(frequencies), n)).astype("i1"), (count, n))


def _bind_cupy(function, *arrays, **options):
    """Return a call of a function of `baselines` on the device, uploads and downloads included."""
    import cupy

    xp = cupy if hasattr(cupy.cuda, "nvrtc") else np  # The emulator has only what gpudep uses.
    return lambda: cupy.asnumpy(function(*map(xp.asarray, arrays), **options, xp=xp))


def _bind_torch(name, *arguments):
    """Return no peer if PyTorch is not installed."""
    if not find_spec("torch"):
        return None
    from bench import torch_baselines

    return partial(getattr(torch_baselines, name), *arguments)


def _make_device_rng():
    import cupy

    return (cupy if hasattr(cupy.cuda, "nvrtc") else np).random.default_rng(0)


def build_table(draws, has_peers=True):
    x, y = np.random.default_rng(0).integers(20, size=(2, 200))
    call = partial(gpudep.independence_test, x, y, n_resamples=draws, **FIXED)
    options = {"n_resamples": draws, "rng": _make_device_rng()}
    peers = {
        "CuPy": _bind_cupy(baselines.permute_table_statistics, x, y, **options),
        "PyTorch": _bind_torch("count_table_exceedances", x, y, draws),
    }
    return call, peers if has_peers else {}


def build_max_t(count, n, draws):
    features = _make_genotypes(count, n)
    target = np.random.default_rng(1).integers(2, size=n)
    options = {"n_resamples": draws, "rng": _make_device_rng()}
    peers = {"CuPy": _bind_cupy(baselines.compute_max_t, features, target, **options)}
    if find_spec("torch"):
        import torch

        for name, dtype in [("PyTorch float16", torch.float16), ("PyTorch int8", torch.int8)]:
            peers[name] = _bind_torch("compute_max_t", features, target, draws, dtype)
    call = partial(
        gpudep.screen_features, features.T, target, fwer=True, n_resamples=draws, **FIXED
    )
    return call, peers


def build_linear(count, n, draws):
    features = _make_genotypes(count, n)
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(n, 10))
    target = covariates[:, 0] + rng.normal(size=n)
    options = {"covariates": covariates, "fwer": True, "n_resamples": draws, **FIXED}
    peer = _bind_torch("compute_linear_max_t", features, target, covariates, draws)
    return partial(gpudep.screen_features, features.T, target, **options), {"PyTorch float16": peer}


def build_pairwise(count, n):
    features = _make_genotypes(count, n)
    peers = {
        "CuPy": _bind_cupy(baselines.compute_pairwise, features),
        "PyTorch float16": _bind_torch("compute_pairwise", features),
    }
    return partial(gpudep.pairwise, features.T), peers


def build_pathways(count, sizes, draws, select=None):
    rng = np.random.default_rng(0)
    groups = np.repeat(range(len(sizes)), sizes)
    expression = rng.normal(size=(len(groups), min(20_000, 50 * count)))
    sets = {index: rng.choice(expression.shape[1], 50, replace=False) for index in range(count)}
    options = {"statistic": "within", "select": select, "n_resamples": draws, **FIXED}
    call = partial(gpudep.screen_pathways, expression, groups, sets, **options)
    if select:
        return call, {}
    # The peer has no spanning trees, so it gets its graphs for nothing.
    graph = gpudep.kmst(expression[:, sets[0]], backend="cpu").T
    graphs = np.array([rng.permutation(len(groups))[graph] for _ in sets])
    return call, {"PyTorch": _bind_torch("count_edge_exceedances", graphs, groups, draws)}


def build_resident_tables(count):
    import cupy

    host = np.random.default_rng(0).integers(50, size=(10**5, 5, 5), dtype=np.int32)
    tables = cupy.asarray(np.resize(host, (count, 5, 5)))

    def compute_dcor(backend):
        return float(gpudep.table_dependence(tables, backend=backend)[0])  # Reading a value waits.

    return compute_dcor, {"a copy on the device": lambda: int(tables.copy()[0, 0, 0])}


def build_host_tables(count):
    tables = np.random.default_rng(0).integers(50, size=(count, 5, 5), dtype=np.int32)

    def compute_dcor(backend):
        return gpudep.table_dependence(tables, backend=backend)

    return compute_dcor, {}


def build_default_pathways(count, sizes):
    """A tenth of the genes differ between the groups."""
    rng = np.random.default_rng(0)
    groups = np.repeat(range(len(sizes)), sizes)
    expression = rng.normal(size=(len(groups), min(15_000, 50 * count)))
    expression[:, ::10] += 0.4 * groups[:, None]
    sets = {index: rng.choice(expression.shape[1], 30, replace=False) for index in range(count)}
    return partial(gpudep.screen_pathways, expression, groups, sets, rng=0), {}


def build_noise_screen(count, n):
    target = np.random.default_rng(1).integers(2, size=n)
    return partial(gpudep.screen_features, _make_genotypes(count, n).T, target, rng=0), {}


def build_pair_screen(count, n):
    return partial(gpudep.screen_pairs, _make_genotypes(count, n).T, rng=0), {}


def build_continuous(n, draws):
    x, y = np.random.default_rng(0).normal(size=(2, n, 10))
    return partial(gpudep.continuous.independence_test, x, y, n_resamples=draws, **FIXED), {}


def build_cmh(n, draws):
    x, y, strata = np.random.default_rng(0).integers([[4], [3], [10]], size=(3, n))
    return partial(gpudep.cmh_test, x, y, given=strata, n_resamples=draws, **FIXED), {}


def build_network(count, n, algorithm):
    rng = np.random.default_rng(0)
    data = rng.integers(3, size=(n, count), dtype=np.int8)
    for child in range(1, count):
        parents = data[np.arange(n), rng.choice(rng.integers(child, size=2), n)]
        data[:, child] = np.where(rng.random(n) < 0.6, parents, data[:, child])
    learn = partial(gpudep.learn_network, data, algorithm=algorithm, rng=0)
    return lambda backend: learn(backend=backend).edges, {}


def build_kmst(n, dimensions, engine):
    points = np.random.default_rng(0).normal(size=(n, dimensions))

    def build_graph(backend):
        return gpudep.kmst(points, mst=engine if backend == "cuda" else "auto", backend=backend)

    return build_graph, {}


def build_default_job(build):
    """A job of `default_jobs`, which holds one backend's call."""
    calls = {backend: build(backend) for backend in ("cpu", "cuda")}
    return lambda backend: calls[backend](), {}


def list_workloads():
    """The most informative come first, since a run may end before the last."""
    few = [8, 8, 8]
    workloads = [
        Workload(
            "Max-T, 100,000 features, n=2,000, 10⁴ draws",
            build_max_t,
            (10**5, 2000, 10**4),
            (9, 70, 40),
        ),
        Workload(
            "Linear max-T, 100,000 SNPs, n=2,000, ten covariates, 10⁴ draws",
            build_linear,
            (10**5, 2000, 10**4),
            (9, 70, 40),
        ),
        Workload("20×20 table, n=200, 10⁷ draws", build_table, (10**7,), (100,)),
        Workload("All pairs of 20,000 features, n=2,000", build_pairwise, (20_000, 2000), (9, 70)),
        Workload(
            "1,000 sets, N=565, 10⁵ draws", build_pathways, (1000, STAGES, 10**5), (2, few, 40)
        ),
        Workload(
            "Default screen of 2,000 sets with signals, N=565",
            build_default_pathways,
            (2000, STAGES),
            (2, few),
        ),
        Workload(
            "Default screen of 10⁶ features of noise", build_noise_screen, (10**6, 2000), (9, 70)
        ),
        Workload(
            "Default `screen_pairs`, 2,000 columns of noise",
            build_pair_screen,
            (2000, 2000),
            (4, 70),
        ),
        Workload("20×20 table, n=200, 10⁸ draws", build_table, (10**8, False), (100, False), False),
        Workload(
            "dCor of 10⁷ 5×5 tables on the device", build_resident_tables, (10**7,), (100,), False
        ),
        Workload(
            "Max-T, 500,000 features, n=10,000, 10⁴ draws",
            build_max_t,
            (500_000, 10**4, 10**4),
            (9, 70, 40),
            False,
        ),
        Workload(
            "Linear max-T, 500,000 SNPs, n=10,000, ten covariates, 10⁴ draws",
            build_linear,
            (500_000, 10**4, 10**4),
            (9, 70, 40),
            False,
        ),
        Workload(
            "186 sets, selection-aware, 10³ draws",
            build_pathways,
            (186, STAGES, 1000, 0.1),
            (2, few, 4, 0.5),
            False,
        ),
        Workload(
            "Continuous test, 5,000 × 10, 1,000 draws", build_continuous, (5000, 1000), (20, 9)
        ),
        Workload("dCor of 10⁶ 5×5 tables", build_host_tables, (10**6,), (100,)),
        Workload("CMH test, n=2,000, 10⁷ draws", build_cmh, (2000, 10**7), (200, 50)),
        Workload(
            "Default network, 300 variables, n=20,000",
            build_network,
            (300, 20_000, "auto"),
            (5, 200, "auto"),
        ),
        Workload("PC, 300 variables, n=20,000", build_network, (300, 20_000, "pc"), (5, 200, "pc")),
        Workload(
            "5-MST of 50,000 points in 30 dimensions",
            build_kmst,
            (50_000, 30, "auto"),
            (30, 3, "auto"),
        ),
    ]
    default_workloads = [
        Workload(f"Default job: {name}", build_default_job, (build,), None)
        for name, build in default_jobs.get_builders().items()
    ]
    return workloads[:5] + default_workloads + workloads[5:]
