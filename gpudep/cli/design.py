"""The options that name a pathway screen's groups or outcome, and its covariates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from gpudep.cli.messages import log
from gpudep.cli.numeric_labels import MAX_NUMERIC_LABELS, Categorical, check_numeric_labels
from gpudep.cli.options import ANALYSIS, DATA, option
from gpudep.errors import InputError, format_examples

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class DesignOptions:
    group: Annotated[
        str | None, option("The groups to compare. A CLS file needs none.", "COLUMN", ANALYSIS)
    ] = None
    outcome: Annotated[
        str | None, option("A number or a survival time, instead of groups.", "COLUMN", ANALYSIS)
    ] = None
    event: Annotated[
        str | None,
        option("Makes --outcome a time; other values are censored.", "COLUMN=VALUE", ANALYSIS),
    ] = None
    covariate: Annotated[
        list[str] | None, option("Adjust for this by regression. Repeatable.", "COLUMN", ANALYSIS)
    ] = None
    age: Annotated[str | None, option("A numeric covariate.", "COLUMN", ANALYSIS)] = None
    categorical: Categorical = None
    numeric: Annotated[
        list[str] | None,
        option("The whole numbers in this column are measurements. Repeatable.", "COLUMN", DATA),
    ] = None

    def get_target(self, has_classes: bool) -> str:
        if self.group and self.outcome:
            raise InputError("Use --group for labels or --outcome for a number, not both.")
        if not (self.group or self.outcome or has_classes):
            raise InputError(
                "Name the column that holds the groups with --group, or a number with --outcome."
            )
        return self.group or self.outcome or "class"

    @property
    def covariate_roles(self) -> list[str]:
        return [*(self.covariate or []), *filter(None, [self.age])]

    @property
    def event_roles(self) -> list[str]:
        if self.event is None:
            return []
        if "=" not in self.event:
            raise InputError(f"Write --event as COLUMN=VALUE, such as {self.event}=1.")
        return [self.event.partition("=")[0].removesuffix("!")]

    def read_columns(self, table: "pd.DataFrame", target: str) -> tuple["pd.DataFrame", bool]:
        """Return the target and the covariates with their types, and whether it is numeric."""
        from gpudep.io.columns import check_roles, find_column, match_columns
        from gpudep.pathways.response import has_fractions

        columns = table[[target, *dict.fromkeys(match_columns(table, self.covariate_roles))]]
        role = "group, outcome or covariate column"
        labels = [find_column(columns, name, role) for name in self.categorical or []]
        declared = [*(self.numeric or []), *filter(None, [self.age])]
        numbers = {find_column(columns, name, role) for name in declared}
        if self.outcome or self.event or (target not in labels and has_fractions(table[target])):
            numbers.add(target)
        check_roles([*set(labels), *numbers])
        for name in sorted(numbers):
            _check_numbers(columns[name])
        for name in columns.columns[1:].difference([*labels, *numbers]):
            if _is_coded(columns[name]):
                log.info(f"Using the codes in {name!r} as levels. For a slope, add --numeric.")
                labels.append(name)
        if target not in {*labels, *numbers}:
            try:
                check_numeric_labels(table[[target]], None)
            except InputError as error:
                hint = f"To test it as a number, use --outcome {target}."
                raise InputError(error.message, hint=hint) from None
        return columns.astype(dict.fromkeys(labels, "category")), target in numbers

    def read_events(self, table: "pd.DataFrame") -> "pd.Series | None":
        """Return 1 for an event, 0 for censoring, and NaN where the column is missing."""
        from gpudep.io.columns import as_text, evaluate_condition, find_column
        from gpudep.io.near_duplicate_labels import warn_near_duplicate_labels

        if self.event is None:
            return None
        column = table[find_column(table, self.event_roles[0])]
        warn_near_duplicate_labels(column.to_frame())
        try:
            is_event = evaluate_condition(table, self.event)
        except InputError as error:
            raise InputError("--event marks no events. " + error.message) from None
        if len(censored := as_text(column[~is_event].dropna().unique())) > 1:
            log.info(f"Counting {format_examples(censored, 8)} as censored.")
        return (column.notna() & is_event).astype(float).where(column.notna())


def _check_numbers(column: "pd.Series") -> None:
    import pandas as pd

    known = column.dropna()
    if len(text := known[pd.to_numeric(known.astype(object), errors="coerce").isna()].unique()):
        raise InputError(
            f"Column {column.name!r} must hold numbers, but has {format_examples(text)}. Correct "
            "it, or name it as missing with --na-values."
        )


def _is_coded(column: "pd.Series") -> bool:
    """Whether numbers look like the codes of levels. Levels are valid for measurements too."""
    if column.dtype.kind not in "iuf":
        return False
    values = sorted(column.dropna().unique())
    is_sequence = any(values == list(range(first, first + len(values))) for first in (0, 1))
    return is_sequence and 2 < len(values) <= min(MAX_NUMERIC_LABELS, column.count() / 2)
