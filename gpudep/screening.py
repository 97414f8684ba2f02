"""`screen_features` and `screen_pairs`, which choose the screen that fits the columns' types."""

from typing import Any

import numpy as np
import pandas as pd

from gpudep.categorical.features import screen_categorical
from gpudep.categorical.measures import MEASURES, Measure
from gpudep.categorical.pairs import screen_categorical_pairs
from gpudep.errors import Hint, InputError, check_choice
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.frames import as_column, split_given
from gpudep.mixed.column_types import (
    find_nominal_columns,
    find_numeric_columns,
    has_fractions,
    list_declared,
)
from gpudep.mixed.table import MixedTable, align_target
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import RunOptions
from gpudep.results.pair_table import check_filters
from gpudep.runtime.seeds import Rng


def screen_features(
    data: Any,
    target: Any,
    *,
    given: Any = None,
    covariates: Any = None,
    numeric: Any = None,
    measure: str | None = None,
    combine: str = "mean",
    kinship: Any = None,
    sets: Any = None,
    target_positions: Any = None,
    window: int = 1_000_000,
    fwer: bool = False,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> pd.DataFrame:
    """Test every column against a target, as categories or in a linear model.

    Parameters
    ----------
    data
        A table with one row for each sample.
    target, given, covariates
        Names of columns of `data`, which are then not screened, or the values themselves. `given`
        holds the strata of the permutations, and `covariates` are adjusted for by regression.
    measure
        ``"linear"``, or a categorical measure as in `independence_test`. The default is linear for
        a target with fractional values, for several targets, and with `covariates`, `kinship`,
        `sets` or `target_positions`. Otherwise it is ``"dcor"``. By default, the columns that
        this test does not fit get a rank test, and the column `test` names the test of each row.
    numeric
        Names of columns, or of the target, whose whole numbers or ordered categories are
        measurements and not labels. Columns with fractions need not be named.
    kinship
        ``"auto"`` fits a mixed model whose kinship comes from the other chromosomes; a square
        matrix supplies it; ``"none"`` ignores relatives. By default, a genotype file with at least
        1,000 variants is checked for relatives.
    sets
        Maps names to lists of features. Each set is then tested as a whole.
    target_positions, window
        A table indexed by target, with ``chromosome`` and either ``position`` or ``start`` and
        ``end``. Each target is then tested against all variants within `window` base pairs.
    fwer
        Add `pvalue_fwer`, Westfall and Young's single-step max-T p-value, and
        `max_t_score`, the standardized statistic that it compares. ``attrs["fwer_threshold"]`` is
        the score to exceed at 5%. All features share all `n_resamples` permutations (9,999).
    combine, method, n_resamples, missing, rng, backend, client, checkpoint
        As in `independence_test`. Each feature uses the rows that are complete for it.

    Returns
    -------
    One row for each column, the strongest evidence first: `statistic`, `pvalue`, `pvalue_fdr`
    (Benjamini-Hochberg), `n`, `n_resamples`, `method`, `pvalue_error` and `note`. The seed and
    backend are in `attrs`. P-values at or below a bound rank as equal, by their statistic. A linear
    screen adds `beta`, `standard_error`, ``attrs["inflation"]`` and, for genotypes,
    `counted_allele` and `allele_frequency`.
    """
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    linear_arguments = {
        "covariates": covariates,
        "kinship": None if isinstance(kinship, str) and kinship == "none" else kinship,
        "sets": sets,
        "target_positions": target_positions,
    }
    linear_names = [name for name, value in linear_arguments.items() if value is not None]
    _check_numeric_keyword(numeric, measure)
    source = ColumnSource(data, missing)
    targets = _read_targets(source, target)
    target_names = pd.Index([getattr(column, "name", None) for column in targets], object)
    declared = [] if numeric is None else list_declared(numeric, source.names.append(target_names))
    is_automatic = measure is None and not linear_names and len(targets) == 1
    if measure != "linear" and not linear_names and _needs_linear_screen(targets, declared):
        if measure in MEASURES:
            raise InputError(
                f"{measure!r} needs one categorical target, not several or one with fractions.",
                parameter="measure",
                hint=Hint("Use {measure}.", measure="linear"),
            )
        measure = measure or "linear"
    measure = measure or ("linear" if linear_names else "dcor")
    check_choice("measure", measure, [*MEASURES, "linear"])
    if fwer and method not in ("auto", "permutation"):
        raise InputError(
            Hint("{fwer} needs every permutation. Use {method}.", fwer=True, method="auto")
        )
    if combine != "mean" and measure == "linear":
        raise InputError("applies to categorical measures only.", parameter="combine")
    if is_automatic:
        arguments = declared, Measure.from_name("dcor", combine), fwer, options
        if (result := _screen_if_mixed(source, targets[0], given, *arguments)) is not None:
            return result
    if measure != "linear":
        if linear_names:
            problem = Hint("needs {measure}.", measure="linear")
            raise InputError(problem, parameter=linear_names[0])
        selected = Measure.from_name(measure, combine)
        return screen_categorical(target, selected, fwer, missing, data, given, options)
    from gpudep.linear.screen import LinearOptions, screen_linear

    linear = LinearOptions(covariates, kinship, sets, target_positions, window)
    return screen_linear(ColumnSource(data, missing), target, given, linear, fwer, options)


def screen_pairs(
    data: Any,
    *,
    given: Any = None,
    numeric: Any = None,
    measure: str | None = None,
    combine: str = "mean",
    min_statistic: float | None = None,
    max_pvalue: float | None = None,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> pd.DataFrame:
    """Test every pair of columns.

    Parameters
    ----------
    data, given, numeric, combine, method, n_resamples, missing, rng, backend, client, checkpoint
        As in `screen_features`.
    measure
        A categorical measure, as in `independence_test`. By default two columns of labels get
        "dcor", two numeric columns Spearman's test, and a pair of both kinds the
        Kruskal-Wallis test. The column `test` names it if the table is not all labels.
    min_statistic
        Test and keep only the pairs with at least this statistic. Other pairs of labels cost
        nanoseconds each, so this is the filter for thousands of columns.
    max_pvalue
        Keep only the pairs with at most this p-value. All are tested.

    Returns
    -------
    One row for each pair, named in `x` and `y`, with the columns of `screen_features`. The
    correction counts all pairs, and takes those that a filter dropped to have p = 1.
    """
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    selected = Measure.from_name(measure or "dcor", combine)
    check_filters(min_statistic, max_pvalue)
    _check_numeric_keyword(numeric, measure)
    if measure is None:
        source = ColumnSource(data, missing)
        strata = source.pop_columns(given) or given
        is_numeric = find_numeric_columns(source, list_declared(numeric, source.names))
        if len(source) > 1 and is_numeric.any():
            from gpudep.mixed.screens import screen_mixed_pairs

            arguments = is_numeric, selected, min_statistic, max_pvalue, options
            return screen_mixed_pairs(MixedTable.from_source(source, strata), *arguments)
    return screen_categorical_pairs(
        data, given, selected, min_statistic, max_pvalue, missing, options
    )


def _check_numeric_keyword(numeric: Any, measure: str | None) -> None:
    if numeric is not None and measure in MEASURES:
        problem = f"does not apply to the categorical measure {measure!r}."
        raise InputError(problem, parameter="numeric", hint=Hint("Omit {measure}."))


def _read_targets(source: ColumnSource, target: Any) -> list[Any]:
    return split_given(source.pop_columns(target) or target, source.rows.n)


def _needs_linear_screen(targets: list[Any], declared: list[Any]) -> bool:
    """Return whether there are several `targets`, or one that is fractional or declared numeric."""
    if len(targets) != 1:
        return len(targets) > 1
    is_declared = getattr(targets[0], "name", None) in declared
    return is_declared or has_fractions(pd.Series(as_column(targets[0], "target")))


def _screen_if_mixed(
    source: ColumnSource,
    target: Any,
    given: Any,
    declared: list[Any],
    measure: Measure,
    fwer: bool,
    options: RunOptions,
) -> pd.DataFrame | None:
    """Return None if the linear or the categorical screen alone fits all columns."""
    given = source.pop_columns(given) or given
    if not len(source):
        return None
    if has_numeric_target := _needs_linear_screen([target], declared):
        # Declared features are counts or scores, whose skewness costs a linear model power.
        is_declared = source.names.isin(declared)
        is_linear = ~(find_nominal_columns(source) | is_declared)
        is_numeric = is_linear | is_declared
        is_mixed = not is_linear.all()
    else:
        is_numeric = find_numeric_columns(source, declared)
        is_linear = np.zeros(len(source), bool)
        is_mixed = bool(is_numeric.any())
    if not is_mixed:
        return None
    from gpudep.mixed.screens import screen_mixed_features

    target = align_target(source, target)
    table = MixedTable.from_source(source, given)
    result = screen_mixed_features(
        table, is_numeric, is_linear, target, has_numeric_target, measure, fwer, options
    )
    result.attrs["options"] |= {"numeric": declared} if declared else {}
    return result
