"""gpudep doctor"""

import math
import platform
from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import typer

import gpudep
from gpudep.errors import BackendError, get_command_text
from gpudep.settings import get_memory_budget, get_thread_count

_LIBRARIES = ["numpy", "scipy", "numba", "pandas", "pyarrow"]
_EXTRAS = {
    "distributed": ("--workers and --scheduler", "dask"),
    "pyagrum": ("queries, Hugin and XMLBIF files", "inference"),
    "anndata": ("h5ad files", "omics"),
    "bed-reader": ("PLINK files", "omics"),
    "pgenlib": ("PGEN files", "genotypes"),
    "cyvcf2": ("VCF and BCF files", "genotypes"),
    "openpyxl": ("Excel files", "omics"),
}
# Fisher's tea tasting: 34 of the 70 ways to pick four cups of eight are as extreme.
_TEA = [[3, 1], [1, 3]]
_TEA_PVALUE = 34 / 70
_DRAWS = 9_999


def run_doctor() -> None:
    """Report which backends are available, and verify their results."""
    from gpudep.backends.selection import get_cuda_backend, is_cugraph_installed

    _show_installation()
    memory = get_memory_budget() / 2**20
    resources = f"{get_thread_count()} threads, {memory:,.0f} MiB of working memory"
    checks = [_check_backend("cpu", resources, "a known exact p-value", _is_cpu_correct)]
    try:
        gpu: Any = get_cuda_backend()
    except BackendError as error:
        _print_status("cuda", f"not available: {get_command_text(error)}")
    else:
        checks.append(_check_operations(gpu))
        if is_cugraph_installed():
            checks.append(
                _check_backend("cugraph", gpu.description, "the CPU", _is_cugraph_correct)
            )
        else:
            _print_status("cugraph", "cannot be imported; the built-in kernels build the graphs")
    if not all(checks):
        raise typer.Exit(1)


def _print_status(subject: str, text: str) -> None:
    print(f"{subject:<12} {text}", flush=True)


def _show_installation() -> None:
    system = f"Python {platform.python_version()}, {platform.platform()}"
    _print_status("gpudep", f"{gpudep.__version__}, {system}")
    _print_status("libraries", ", ".join(f"{name} {version(name)}" for name in _LIBRARIES))
    for name, (use, extra) in _EXTRAS.items():
        try:
            _print_status(name, f"{version(name)}, for {use}")
        except PackageNotFoundError:
            _print_status(name, f"not installed; {use} need gpudep[{extra}]")


def _check_backend(
    backend: str, detail: str, reference: str, is_correct: Callable[[], bool]
) -> bool:
    try:
        problem = None if is_correct() else f"it disagrees with {reference}"
    except Exception as error:  # Any failure is reported as the diagnosis.
        problem = f"{type(error).__name__}: {error}"
    verdict = f"FAILED: {problem}" if problem else f"works, and agrees with {reference}"
    _print_status(backend, f"{verdict} ({detail})")
    return problem is None


def _is_cpu_correct() -> bool:
    test = partial(gpudep.table_test, _TEA, rng=0, backend="cpu")
    exact, drawn = test(method="exact"), test(method="permutation", n_resamples=_DRAWS)
    error = math.sqrt(_TEA_PVALUE * (1 - _TEA_PVALUE) / _DRAWS)
    return math.isclose(exact.pvalue, _TEA_PVALUE) and abs(drawn.pvalue - _TEA_PVALUE) < 4 * error


def _check_operations(gpu: Any) -> bool:
    from gpudep.backends.selection import CPU
    from gpudep.backends.verification import iter_verdicts

    _print_status("cuda", gpu.description)
    problems = []
    for operation, problem in iter_verdicts(gpu, CPU):
        verdict = f"FAILED: {problem}" if problem else "agrees with the CPU"
        _print_status("", f"{operation} {verdict}")
        problems.append(problem)
    return not any(problems)


def _is_cugraph_correct() -> bool:
    import numpy as np

    points = np.random.default_rng(0).integers(4, size=(60, 4))  # with ties and duplicates
    return np.array_equal(gpudep.kmst(points, mst="cugraph"), gpudep.kmst(points, backend="cpu"))
