"""gpudep demo"""

import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from gpudep.cli import main
from gpudep.cli.options import argument
from gpudep.errors import InputError
from gpudep.runtime.atomic_file import replace_atomically

_PATHWAYS = "pathways expression.tsv --samples samples.csv --group stage --gene-sets sets.gmt"
_EXAMPLES = {
    "Which survey answers are associated with a cough? The causes are smoking and pollution.": (
        "screen survey.csv --target cough --method sequential --top 5"
    ),
    "Yellow fingers only indicate smoking. Given smoking, the association disappears.": (
        "screen survey.csv --target cough --given smoking --method sequential --top 5"
    ),
    "Which gene sets change with tumour stage? Three have a simulated effect.": (
        f"{_PATHWAYS} --method sequential --top 5"
    ),
}
_SUGGESTIONS = [
    f"{_PATHWAYS} --contrasts adjacent --report pathways.html",
    "test survey.csv yellow_fingers cough --given smoking",
    "learn survey.csv --plot network.png",
    "pathways --help",
]


def run_demo(
    directory: Annotated[Path, argument("Default: gpudep-demo.", "DIR")] = Path("gpudep-demo"),
) -> None:
    """Write small simulated files, and run the main commands on them."""
    from gpudep.cli.simulated import simulate_files

    files = simulate_files()
    _write_files(directory, files)
    print(f"Wrote {', '.join(files)}, all simulated.\n\n$ cd {shlex.quote(str(directory))}")
    with chdir(directory):
        for question, line in _EXAMPLES.items():
            print(f"\n# {question}\n$ gpudep {line}", flush=True)
            if status := main(line.split()):
                raise typer.Exit(status)
    print(
        "\n# Try next, in that directory:", *(f"gpudep {line}" for line in _SUGGESTIONS), sep="\n"
    )


def _write_files(directory: Path, files: dict[str, bytes]) -> None:
    from gpudep.io.text import read_bytes

    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the directory {directory}: {error.strerror}.") from error
    for name, contents in files.items():
        if (directory / name).exists() and read_bytes(directory / name) != contents:
            raise InputError(f"{directory / name} exists with other contents. Choose another DIR.")
    for name, contents in files.items():
        with replace_atomically(directory / name) as temporary:
            temporary.write_bytes(contents)
