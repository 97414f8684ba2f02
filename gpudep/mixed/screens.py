"""The feature and pair screens of a mixed table: one screen for each kind of test, merged."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpudep.categorical.features import screen_categorical
from gpudep.categorical.measures import Measure
from gpudep.categorical.pairs import screen_categorical_pairs
from gpudep.categorical.small_strata import count_isolated_rows
from gpudep.errors import InputError
from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.screen import LinearOptions, screen_linear
from gpudep.mixed.kruskal_wallis import screen_kruskal_wallis
from gpudep.mixed.table import MixedTable
from gpudep.resampling.options import RunOptions
from gpudep.results.merging import merge_screens
from gpudep.results.metadata import ResultKind

_NO_ADJUSTMENTS = LinearOptions(None, "none", None, None, 0)
_LINEAR_COLUMNS = ["beta", "standard_error", "allele_frequency"]


def screen_mixed_features(
    table: MixedTable,
    is_numeric: np.ndarray,
    is_linear: np.ndarray,
    target: pd.Series,
    has_numeric_target: bool,
    measure: Measure,
    fwer: bool,
    options: RunOptions,
) -> pd.DataFrame:
    """The columns of `is_linear` get the linear screen, and the other numeric ones rank tests."""
    options = replace(options, rng=options.seed)
    numbers = table.frame.loc[:, is_numeric & ~is_linear]
    labels = table.frame.loc[:, ~is_numeric]
    screens = []
    if has_numeric_target:
        ranks = table.compute_ranks(target.to_frame())
        if is_linear.any():
            features = table.frame.loc[:, is_linear]
            screens.append(_screen_linear(table, features, target, fwer, options))
        if numbers.shape[1]:
            features = table.compute_ranks(numbers)
            rank_options = _derive_options(options, screens)
            screens.append(_screen_spearman(table, features, ranks, fwer, rank_options))
        groups = labels
        names = labels.columns
    else:
        ranks = table.compute_ranks(numbers)
        if not is_numeric.all():
            arguments = target, measure, fwer, table.missing, labels, table.given, options
            screens.append(_name_categorical_test(screen_categorical(*arguments)))
        groups = target.to_frame()
        names = numbers.columns
    if target[table.strata.codes >= 0].nunique(dropna=table.missing != "level") < 2:
        raise InputError("The target has fewer than two levels, so nothing can depend on it.")
    if len(names):
        screen = _screen_groups(table, groups, ranks, fwer, options, screens)
        screens.append(screen.set_axis(names[screen.index]))

    result = merge_screens(screens) if len(screens) > 1 else screens[0]
    is_used = (table.strata.codes >= 0) & (target.notna() | (table.missing == "level"))
    settings: dict[str, Any] = {"fwer": fwer, "missing": table.missing}
    settings |= {"n_resamples": options.n_resamples} if options.n_resamples else {}
    return _describe_result(result, ResultKind.FEATURES, table, is_used.to_numpy(), settings)


def screen_mixed_pairs(
    table: MixedTable,
    is_numeric: np.ndarray,
    measure: Measure,
    min_statistic: float | None,
    max_pvalue: float | None,
    options: RunOptions,
) -> pd.DataFrame:
    options = replace(options, rng=options.seed)
    names = table.frame.columns
    ranks = table.compute_ranks(table.frame.loc[:, is_numeric])
    labels = table.frame.loc[:, ~is_numeric]
    screens = []
    if labels.shape[1] > 1:
        arguments = labels, table.given, measure, min_statistic, max_pvalue, table.missing
        screens.append(_name_categorical_test(screen_categorical_pairs(*arguments, options)))
    if ranks.shape[1] > 1:
        features = ranks.iloc[:, :-1]
        targets = ranks.iloc[:, 1:]
        screen = _screen_spearman(
            table, features, targets, False, _derive_options(options, screens)
        )
        screen.insert(0, "y", screen.pop("target") if "target" in screen else ranks.columns[1])
        screen.insert(0, "x", screen.index)
        screens.append(screen[names.get_indexer(screen["x"]) < names.get_indexer(screen["y"])])
    if labels.shape[1]:
        screen = _screen_groups(table, labels, ranks, False, options, screens)
        label_indices, rank_indices = np.divmod(screen.index.to_numpy(), ranks.shape[1])
        pairs = np.flatnonzero(~is_numeric)[label_indices], np.flatnonzero(is_numeric)[rank_indices]
        screen.insert(0, "y", names[np.maximum(*pairs)])
        screen.insert(0, "x", names[np.minimum(*pairs)])
        screens.append(screen)

    if min_statistic is not None:  # Rounding must not drop a tie.
        screens = [s[s["statistic"].abs() >= min_statistic * (1 - 1e-12)] for s in screens]
    if max_pvalue is not None:
        screens = [screen[screen["pvalue"] <= max_pvalue] for screen in screens]
    total = len(names) * (len(names) - 1) // 2
    result = merge_screens(screens, total - sum(map(len, screens))).reset_index(drop=True)
    settings = {"min_statistic": min_statistic, "max_pvalue": max_pvalue}
    result = _describe_result(result, ResultKind.PAIRS, table, table.strata.codes >= 0, settings)
    result.attrs["n_pairs"] = total
    return result


def _derive_options(options: RunOptions, earlier_screens: list[pd.DataFrame]) -> RunOptions:
    """Give each screen after the first its own checkpoint file."""
    if options.checkpoint is None or not earlier_screens:
        return options
    return replace(options, checkpoint=Path(f"{options.checkpoint}.{len(earlier_screens)}"))


def _name_categorical_test(screen: pd.DataFrame) -> pd.DataFrame:
    return screen.assign(test=screen.attrs["statistic"])


def _screen_linear(
    table: MixedTable, features: pd.DataFrame, targets: Any, fwer: bool, options: RunOptions
) -> pd.DataFrame:
    source = ColumnSource(features, "raise" if table.missing == "raise" else "omit")
    screen = screen_linear(source, targets, table.given, _NO_ADJUSTMENTS, fwer, options)
    return screen.assign(test="linear")


def _screen_spearman(
    table: MixedTable,
    features: pd.DataFrame,
    targets: pd.DataFrame,
    fwer: bool,
    options: RunOptions,
) -> pd.DataFrame:
    """Run the linear screen on ranks, and convert its t statistics to correlations."""
    screen = _screen_linear(table, features, targets, fwer, options)
    t = screen["statistic"]
    df = (screen["n"] - 1 - screen.attrs["n_strata"]).clip(lower=1)
    screen["statistic"] = np.sin(np.arctan(t / np.sqrt(df)))
    return screen.drop(columns=_LINEAR_COLUMNS, errors="ignore").assign(test="spearman")


def _screen_groups(
    table: MixedTable,
    labels: pd.DataFrame,
    ranks: pd.DataFrame,
    fwer: bool,
    options: RunOptions,
    earlier_screens: list[pd.DataFrame],
) -> pd.DataFrame:
    options = _derive_options(options, earlier_screens)
    screen = screen_kruskal_wallis(table.encode_groups(labels), ranks, table.strata.codes, options)
    if fwer:  # These tests differ in their complete rows, so they share no permutations.
        screen.insert(3, "pvalue_fwer", (screen["pvalue"] * screen["pvalue"].count()).clip(upper=1))
    return screen.assign(test="kruskal_wallis")


def _describe_result(
    result: pd.DataFrame,
    kind: ResultKind,
    table: MixedTable,
    is_used: np.ndarray,
    settings: dict[str, Any],
) -> pd.DataFrame:
    result.insert(result.columns.get_loc("statistic"), "test", result.pop("test"))
    strata = table.strata._replace(codes=np.where(is_used, table.strata.codes, -1))
    result.attrs |= {
        "kind": kind.value,
        "statistic": "mixed",
        "options": settings | {"method": result.attrs["options"]["method"]},
        "n_rows": int(is_used.sum()),
        "n_omitted": int((~is_used).sum()),
        "n_strata": strata.levels,
        "n_isolated": count_isolated_rows(strata),
    }
    return result
