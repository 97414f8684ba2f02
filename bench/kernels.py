"""Each hot kernel's time against a hardware throughput bound.

The limit is the kernel's count of its bottleneck operation, on 512 bits at a time, at the rate at
which a matrix product in BLAS does its multiply-adds.
"""

import cProfile
import pstats
from functools import partial

import numpy as np

from bench import workloads
from bench.timing import format_seconds, measure_min_time

HEADER = (
    "| Kernel | Workload | Bottleneck operation | Time | Limit | Limit / time |\n"
    "|---|---|---|--:|--:|--:|"
)


def generate_rows(seed):
    rate = _measure_vector_throughput()
    table, max_t, pairs, sets = workloads.get_scalable_builders(seed)
    omnibus = partial(sets, "omnibus")
    n = sum(workloads.STAGES)
    genes = 5000 * (1 - 0.99**100)  # expected number in at least one set
    forest_count = 100 * n**2 * (50 / 2 + 2 * 5) / 8
    for module, workload, build, operation, count in [
        ("random_tables", "1", table, "comparison of 32 ranks", 10**5 * 185 * 20 / 32),
        ("screen_permutations", "4", max_t, "load of a row in 512 draws", 20_000 * 1333 * 2),
        ("pair_statistics", "5", pairs, "population count", 2000**2 / 2 * 4 * 2000 / 512),
        ("spanning_forests", "6", sets, "multiply-add, or load of 8 keys", forest_count),
        ("edge_counts", "6", sets, "load of an edge's endpoint", 100 * 5 * n * 2 * 4 * 20),
        ("between_squares", "6, omnibus", omnibus, "load of 16 genes", genes * 129 * 10**4 / 16),
    ]:
        run = build()["gpudep"]
        seconds = min(_profile_module(module, run) for _ in range(7))
        limit = count / rate
        cells = [f"`{module}`", workload, operation, *map(format_seconds, [seconds, limit])]
        yield f"| {' | '.join(cells)} | {limit / seconds:.0%} |"


def _measure_vector_throughput(side=1000):
    matrix = np.ones((side, side), "f")
    return side**3 / 16 / min(measure_min_time(lambda: matrix @ matrix) for _ in range(10))


def _profile_module(module, run):
    with cProfile.Profile() as profile:
        run()
    calls = pstats.Stats(profile).stats.items()
    return max(times[3] for (path, *_), times in calls if path.endswith(f"cpu/{module}.py"))
