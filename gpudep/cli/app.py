"""The list of commands."""

from typing import Annotated

import typer

from gpudep import __version__
from gpudep.cli import demo, doctor, evaluate, learn, pathways, query, sample, screen, test
from gpudep.cli.command import as_command

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"gpudep {__version__}")
        raise typer.Exit


@app.callback()
def _run_root_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Permutation tests, pathway screens and network learning, on a CPU or a GPU.

    To get started, run: gpudep demo
    """


app.command("demo")(demo.run_demo)
app.command("test")(as_command(test.run_test))
app.command("screen")(as_command(screen.run_screen))
app.command("pairs")(as_command(screen.run_pairs))
app.command("pathways")(as_command(pathways.run_pathways))
app.command("learn")(as_command(learn.run_learn))
app.command("sample")(as_command(sample.run_sample))
app.command("query")(as_command(query.run_query))
app.command("evaluate")(as_command(evaluate.run_evaluate))
app.command("doctor")(as_command(doctor.run_doctor))
