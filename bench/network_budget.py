"""CPU time and peak memory of every search on two hard tables, under a memory budget.

python -m bench.network_budget DIRECTORY, where DIRECTORY holds pigs.bif.gz. It needs Linux.
"""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path
from typing import Any

import pandas as pd

import gpudep
from bench.network_speed import sample_network, simulate_common_factor

SEARCHES = ["order-search", "pc", "grow-shrink", "cheng-bell-liu", "borgelt", "chow-liu"]


def measure_search(table: pd.DataFrame, memory: int, options: dict[str, Any]) -> str:
    """Return a row of the report. A new process must run it, since peak memory never falls."""
    with gpudep.options(memory=memory, threads=1):
        gpudep.learn_network(table.iloc[:300, :8], **options)  # loads the kernels
        start_kib, start_seconds = get_peak_kib(), time.process_time()
        network = gpudep.learn_network(table, **options)
    seconds, mebibytes = time.process_time() - start_seconds, (get_peak_kib() - start_kib) / 1024
    return f"{len(network.edges):,} | {seconds:.1f} | {mebibytes:.0f}"


def get_peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--mebibytes", type=int, default=256, help="the memory budget")
    arguments = parser.parse_args()
    tables = {
        "common factor, 2,500 × 22": simulate_common_factor(22),
        "pigs, 3,000 × 441": sample_network(arguments.directory, "pigs", 3000),
    }
    jobs = [(name, {"algorithm": search}) for name in tables for search in SEARCHES]
    jobs.insert(len(SEARCHES), (next(iter(tables)), {"algorithm": "sgs", "max_order": 3}))
    for levels in (3, 5, None):
        name = f"common factor, 2,500 × 50, {f'{levels} levels' if levels else 'continuous'}"
        tables[name] = simulate_common_factor(50, levels=levels)
        jobs.append((name, {"algorithm": "order-search"}))
    print(
        "| Table | Search | Edges | CPU seconds | Added peak memory, MiB |\n|---|---|--:|--:|--:|"
    )
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name, options in jobs:
            row = pool.apply(measure_search, (tables[name], arguments.mebibytes << 20, options))
            print(f"| {name} | {', '.join(map(str, options.values()))} | {row} |", flush=True)


if __name__ == "__main__":
    main()
