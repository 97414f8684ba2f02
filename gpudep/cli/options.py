"""Single options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from gpudep.categorical.measures import COMBINATIONS
from gpudep.choices import BACKENDS, METHODS, MISSING_RULES

# The panels of a command's help.
ANALYSIS, DATA, PVALUES, OUTPUT, MACHINE = "Analysis", "Data", "P-values", "Output", "Machine"

SEED = 0


def option(text: str, metavar: str | None, panel: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **settings)


def choice_option(text: str, metavar: str, panel: str, choices: Sequence[str]) -> Any:
    """Declare an option that accepts one of `choices`. They replace ``{}`` in the help `text`."""
    listed = f"{', '.join(choices[:-1])} or {choices[-1]}"

    def parse_choice(value: str) -> str:
        if value not in choices:
            raise typer.BadParameter(f"{value!r} is not one of {listed}.")
        return value

    return option(text.format(listed), metavar, panel, parser=parse_choice)


def argument(text: str, metavar: str) -> Any:
    return typer.Argument(help=text, metavar=metavar, show_default=False)


def parse_count(text: str) -> int:
    """Parse a positive integer, also written as 1e6 or 10,000."""
    try:
        number = float(text.replace(",000", "000"))
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise typer.BadParameter(f"{text!r} is not a positive whole number such as 9999 or 1e6.")
    return int(number)


def split_list(values: list[str] | None) -> list[str]:
    """Return the items of an option that may be repeated or separated by commas."""
    return [item.strip() for value in values or [] for item in value.split(",")]


TablePath = Annotated[Path, argument("A table with a row for each sample.", "DATA")]
Given = Annotated[
    list[str] | None,
    option("Permute only within the levels of this column. Repeatable.", "COLUMN", ANALYSIS),
]
Combine = Annotated[
    str, choice_option("How strata are combined: {}.", "RULE", ANALYSIS, COMBINATIONS)
]
Missing = Annotated[str, choice_option("For missing values: {}.", "RULE", ANALYSIS, MISSING_RULES)]
IdColumn = Annotated[
    str | None, option("The identifiers in --samples. Default: the best match.", "COLUMN", DATA)
]
Encoding = Annotated[
    list[str] | None,
    option("Of text files, such as cp1250; FILE=NAME for one. Default: auto.", "NAME", DATA),
]
Method = Annotated[str, choice_option("{}.", "NAME", PVALUES, METHODS)]
_PERMUTATIONS = ("--permutations", "--n-resamples")
Permutations = Annotated[
    int | None, option("Maximum for each test.", "N", PVALUES, *_PERMUTATIONS, parser=parse_count)
]
Seed = Annotated[int, option("The same seed gives the same result.", "N", PVALUES, min=0)]
BackendName = Annotated[
    str | None,
    choice_option("{}. Default: $GPUDEP_BACKEND, or auto.", "NAME", MACHINE, BACKENDS),
]
