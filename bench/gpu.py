"""Test and time the GPU path within nine minutes, and write a report: python -m bench.gpu

The report grows row by row. A row that crashes or overruns costs only itself.
"""

import argparse
import cProfile
import faulthandler
import json
import math
import os
import pstats
import subprocess
import sys
import time
import traceback
from collections import Counter
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from bench import gpu_profile
from bench.gpu_workloads import list_workloads
from bench.timing import format_seconds
from gpudep.backends.selection import CPU, get_cuda_backend
from gpudep.backends.verification import CASES
from gpudep.errors import BackendError

CHECKOUT = Path(__file__).parents[1]
_TEST_SECONDS = 150
_ROW_SECONDS = 60
_HEADER = (
    "| Job | GPU | Kernels | Transfers | Host | All CPU cores | Same result | Peers |\n"
    "|---|--:|--:|--:|--:|--:|---|---|"
)


def measure_call(call, repeat_below=3.0):
    """Return the result, and the best time of up to three calls, fewer if they are slow."""
    best = math.inf
    for _ in range(3):
        start = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - start)
        if best > repeat_below:
            break
    return result, best


def is_same_result(left, right):
    if isinstance(left, pd.DataFrame):
        return left.equals(right)
    if hasattr(left, "pvalue"):
        return math.isclose(left.statistic, right.statistic) and left.pvalue == right.pvalue
    return np.array_equal(left, right)


def measure_workload(workload, rehearse):
    """Return a row of the report. The split comes from a run that waits after each step."""
    gpu = get_cuda_backend()
    synchronize = gpu.xp.cuda.runtime.deviceSynchronize
    call, peers = workload.build(*(workload.rehearsal_size if rehearse else workload.size))
    call(backend="cuda")
    result, seconds = measure_call(partial(call, backend="cuda"))
    with (
        gpu_profile.time_operations(gpu, synchronize) as operations,
        gpu_profile.time_device_work(synchronize) as device_work,
    ):
        _, serial_seconds = measure_call(partial(call, backend="cuda"), 0)
    profile = cProfile.Profile()
    with gpu_profile.time_operations(gpu):
        profile.runcall(call, backend="cuda")
    print(f"\n### {workload.name}\n{dict(device_work.most_common(8))}", file=sys.stderr)
    pstats.Stats(profile, stream=sys.stderr).strip_dirs().sort_stats("cumtime").print_stats(35)
    row = {
        "gpu": seconds,
        "kernels": device_work.total() - device_work["transfers"],
        "transfers": device_work["transfers"],
        "host": serial_seconds - device_work.total(),
        "peers": {},
        "gpu_operations": operations,
    }
    if workload.runs_on_cpu:
        call(backend="cpu")
        with gpu_profile.time_operations(CPU) as row["cpu_operations"]:
            expected, row["cpu"] = measure_call(partial(call, backend="cpu"), 0)
        row["is_same"] = bool(is_same_result(result, expected))
    for name, peer in peers.items():
        gpu.xp.get_default_memory_pool().free_all_blocks()
        try:
            if peer:
                peer()
                row["peers"][name] = format_seconds(measure_call(peer, 1.0)[1])
        except Exception:  # A broken peer must not cost gpudep's figures.
            traceback.print_exc()
            row["peers"][name] = "failed"
    return row


def run_worker(indices, rehearse):
    """Print one line of JSON for each workload. The process ends at the first that fails."""
    from tests import cuda_emulator

    with cuda_emulator.emulate_device() if rehearse else nullcontext():
        for index in indices:
            faulthandler.dump_traceback_later(
                10 * _ROW_SECONDS if rehearse else _ROW_SECONDS, exit=True
            )
            print(json.dumps(measure_workload(list_workloads()[index], rehearse)), flush=True)


def iter_rows(indices, rehearse, deadline, log):
    """Yield each workload's index, and its row or None. A new worker follows each failure."""
    pending = list(indices)
    while pending and (remaining := deadline - time.monotonic()) > 5:
        command = ["timeout", str(remaining), sys.executable, "-m", "bench.gpu", "--worker"]
        command += ["--rows", *map(str, pending), *["--rehearse"] * rehearse]
        with subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=log) as worker:
            for line in worker.stdout:
                if line.startswith(b"{"):
                    yield pending.pop(0), json.loads(line)
        if pending:
            yield pending.pop(0), None
    yield from ((index, None) for index in pending)


def format_row(name, row):
    if row is None:
        return f"| {name} | failed or not reached: see the log | | | | | | |"
    parts = ["gpu", "kernels", "transfers", "host", "cpu"]
    cells = [format_seconds(row[part]) if part in row else "" for part in parts]
    verdict = {True: "yes", False: "**no**", None: ""}[row.get("is_same")]
    peers = ", ".join(f"{peer} {seconds}" for peer, seconds in row["peers"].items())
    return f"| {' | '.join([name, *cells, verdict, peers])} |"


def start_module(seconds, *arguments):
    command = ["timeout", str(seconds), sys.executable, "-u", "-m", *arguments]
    return subprocess.Popen(
        command, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def iter_report(arguments, log):
    """Yield each part of the report, and whether it passed."""
    deadline = time.monotonic() + arguments.seconds
    yield "# gpudep on a GPU\n", True
    if arguments.rehearse:
        yield "A rehearsal on the CPU emulator, with tiny inputs. Its times mean nothing.\n", True
    if not arguments.rows:
        workers = ["-n", str(os.cpu_count())] if find_spec("xdist") else []
        checks = {
            "Backends": start_module(_TEST_SECONDS, "gpudep", "doctor"),
            "Tests": start_module(
                _TEST_SECONDS, "pytest", "-q", "-m", "gpu", "--tb=short", *workers
            ),
        }
        for title, process in checks.items():
            output = process.communicate()[0].strip()[-20_000:]
            yield f"## {title}\n\n```\n{output}\n```\n", process.returncode == 0

    yield f"## Jobs\n\n{_HEADER}", True
    workloads = list_workloads()
    gpu_seconds, cpu_seconds = Counter(), Counter()
    indices = arguments.rows or [
        i for i, each in enumerate(workloads) if each.rehearsal_size or not arguments.rehearse
    ]
    for index, row in iter_rows(indices, arguments.rehearse, deadline, log):
        yield format_row(workloads[index].name, row), bool(row) and row.get("is_same", True)
        if row and "cpu_operations" in row:
            gpu_seconds.update(row["gpu_operations"])
            cpu_seconds.update(row["cpu_operations"])

    yield (
        "\n## Operations in the jobs run on both\n\n| Operation | GPU | CPU |\n|---|--:|--:|",
        True,
    )
    for name in CASES:
        cells = [
            format_seconds(each[name]) if name in each else ""
            for each in (gpu_seconds, cpu_seconds)
        ]
        yield f"| `{name}` | {' | '.join(cells)} |", True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=520, help="the time limit")
    parser.add_argument("--rows", type=int, nargs="+", help="skip the tests, and time these rows")
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU emulator")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return run_worker(arguments.rows, arguments.rehearse)
    if not arguments.rehearse:
        try:
            get_cuda_backend()
        except BackendError as error:
            parser.exit(2, f"{error}\n")
    all_passed = True
    log_path = arguments.output.with_suffix(".log")  # profiles and tracebacks
    with arguments.output.open("w", encoding="utf-8") as report, log_path.open("wb") as log:
        for text, passed in iter_report(arguments, log):
            all_passed &= passed
            for stream in (sys.stdout, report):
                print(text, file=stream, flush=True)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
