"""Time gpudep beside its peers: python -m bench [--only REGEX] [--seed N] [--write]"""

import os

# Set before any import: one thread per library, BLAS kernels detected for this processor, and
# bytecode caching enabled.
for variable in ["GPUDEP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]:
    os.environ[variable] = "1"
for variable in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"]:
    os.environ.pop(variable, None)

import argparse
import logging
import platform
import re
import warnings
from pathlib import Path

import llvmlite.binding

from bench import commands, default_jobs, jobs, kernels, shapes, workloads
from bench.timing import HEADER, PAGE_HEADER, format_package, measure_case

PAGE = Path(__file__).parents[1] / "docs" / "validation" / "benchmarks.md"
SECTIONS = {
    "Default jobs, from file to table": commands.generate_cases,
    "Default calls with real signals": default_jobs.generate_cases,
    "Fixed numbers of draws": workloads.generate_cases,
    "Shapes drawn from the seed": shapes.generate_cases,
    "Scaling": jobs.generate_scaling_cases,
    "Start-up and whole jobs": jobs.generate_job_cases,
}


def describe_environment(seed):
    packages = ", ".join(map(format_package, ["numba", "numpy", "pandas"]))
    return (
        f"Seed {seed}; {os.cpu_count()} cores of the type {llvmlite.binding.get_host_cpu_name()}; "
        f"Python {platform.python_version()}, {packages}."
    )


def iter_sections(only, seed):
    """Print the selected rows with their targets, and yield each section's table without them."""
    for title, generate_cases in SECTIONS.items():
        selected = [c for c in generate_cases(seed) if re.search(only, f"{title}: {c.name}")]
        if selected:
            print(f"\n### {title}\n\n{HEADER}", flush=True)
            lines = [PAGE_HEADER]
            for row in map(measure_case, selected):
                print(row.format_row(), flush=True)
                lines.append(row.format_row(with_target=False))
            yield title, "\n".join(lines)
    if re.search(only, "Hot kernels"):
        table = "\n".join([kernels.HEADER, *kernels.generate_rows(seed)])
        print(f"\n### Hot kernels\n\n{table}")
        yield "Hot kernels", table


def replace_section(title, text):
    """Replace the page's text from the heading to the end of its table."""
    pattern = rf"(?<=### {re.escape(title)}\n\n).*?\|\n(?!\|)"
    PAGE.write_text(re.sub(pattern, lambda _: f"{text}\n", PAGE.read_text(), count=1, flags=re.S))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose section or name matches")
    parser.add_argument(
        "--write", action="store_true", help=f"replace those sections of {PAGE.name}"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    environment = describe_environment(arguments.seed)
    print(environment)
    for title, table in iter_sections(arguments.only, arguments.seed):
        if arguments.write:
            replace_section(title, f"{environment}\n\n{table}")


if __name__ == "__main__":
    main()
