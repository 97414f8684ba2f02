"""The options of `learn_network`, checked, with their defaults resolved."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import pandas as pd

from gpudep.categorical.measures import MEASURES as CATEGORICAL
from gpudep.choices import ALGORITHMS, METHODS, MISSING_RULES
from gpudep.errors import Hint, InputError, check_choice, check_count
from gpudep.networks.correlation import MEASURES as CONTINUOUS
from gpudep.networks.evidence.interface import Criterion, Evidence
from gpudep.networks.kinds import (
    Kind,
    check_text_among_numbers,
    holds_decimals,
    holds_numbers,
    infer_kinds,
)
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.searches.borgelt import run_borgelt
from gpudep.networks.searches.cheng_bell_liu import run_cheng_bell_liu
from gpudep.networks.searches.chow_liu import run_chow_liu
from gpudep.networks.searches.grow_shrink import run_grow_shrink
from gpudep.networks.searches.pc import run_pc
from gpudep.networks.searches.sgs import run_sgs
from gpudep.networks.searches.skeleton import SearchResult
from gpudep.resampling.runner import TEST_FIRST_CHECK
from gpudep.resampling.stopping import STOPPING_EXCEEDANCES, Plan

SEARCHES: dict[str, Callable[[Evidence, Knowledge], SearchResult]] = {
    "chow-liu": run_chow_liu,
    "cheng-bell-liu": run_cheng_bell_liu,
    "borgelt": run_borgelt,
    "sgs": run_sgs,
    "pc": run_pc,
    "grow-shrink": run_grow_shrink,
    "rank-pc": run_pc,
    "copula-grow-shrink": run_grow_shrink,
}
_ON_RANKS = ("rank-pc", "copula-grow-shrink")
_ALPHA = 0.05
ADAPTIVE = "adaptive"  # The measure that takes each column by its kind.


@dataclass(frozen=True)
class SearchOptions:
    algorithm: str
    measure: str
    criterion: Criterion
    plan: Plan
    missing: str
    kinds: tuple[Kind, ...]  # Of each column.

    @classmethod
    def from_arguments(
        cls,
        table: pd.DataFrame,
        algorithm: str,
        measure: str | None,
        method: str,
        criterion: Criterion,
        n_resamples: int | None,
        missing: str,
    ) -> "SearchOptions":
        check_choice("algorithm", algorithm, ALGORITHMS)
        check_choice("measure", measure, (None, *CATEGORICAL, *CONTINUOUS, ADAPTIVE))
        check_choice("method", method, METHODS)
        check_choice("missing", missing, MISSING_RULES)
        criterion = _check_criterion(criterion)
        if algorithm in _ON_RANKS:
            if measure not in (None, "spearman"):
                raise InputError(
                    f"{algorithm} uses ranks.",
                    hint=Hint("Drop {measure}, or use 'pc'.", measure=measure),
                )
            measure = "spearman"

        has_test_options = (
            criterion != Criterion() or method != "asymptotic" or measure in CATEGORICAL
        )
        if algorithm == "auto":
            algorithm = _choose_algorithm(criterion, has_test_options)
        elif algorithm == "order-search" and has_test_options:
            raise InputError(
                "The order search uses a score, not tests.",
                hint=Hint(
                    "Drop {alpha}, {threshold}, {max_order}, {method} and {measure}, or choose "
                    "another algorithm."
                ),
            )
        if algorithm not in ("order-search", "chow-liu") and not criterion.threshold:
            criterion = criterion._replace(alpha=criterion.alpha or _ALPHA)
        kinds = _choose_kinds(table, algorithm, measure, missing)
        measure = measure or _choose_measure(table, kinds, algorithm, criterion)
        if measure not in CATEGORICAL and missing == "level":
            raise InputError(
                Hint("{missing} is for categorical data. Use 'omit'.", missing=missing)
            )
        if method != "asymptotic" and (measure not in CATEGORICAL or criterion.threshold):
            raise InputError(
                Hint("{method} is for categorical data with {alpha}. Drop it.", method=method)
            )
        plan = _build_plan(method, n_resamples, criterion)
        return cls(algorithm, measure, criterion, plan, missing, kinds)

    @property
    def is_categorical(self) -> bool:
        return self.measure in CATEGORICAL


def _check_criterion(criterion: Criterion) -> Criterion:
    alpha, threshold, max_order = criterion
    if alpha is not None and threshold is not None:
        raise InputError(
            Hint("Give {alpha} for a test or {threshold} for a fixed cut, but not both.")
        )
    if alpha is not None and not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise InputError(f"must be between 0 and 1, not {alpha!r}.", parameter="alpha")
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < math.inf):
        raise InputError(f"must be a positive number, not {threshold!r}.", parameter="threshold")
    order = None if max_order is None else check_count("max_order", max_order, minimum=0)
    return Criterion(alpha, threshold, order)


def _choose_algorithm(criterion: Criterion, has_test_options: bool) -> str:
    if criterion.threshold:
        return "cheng-bell-liu"
    return "pc" if has_test_options else "order-search"


def _choose_kinds(
    table: pd.DataFrame, algorithm: str, measure: str | None, missing: str
) -> tuple[Kind, ...]:
    """Return how each column is used. Tests take a table without decimals as categorical."""
    if measure not in (None, ADAPTIVE):
        return (Kind.NUMERIC if measure in CONTINUOUS else Kind.NOMINAL,) * table.shape[1]
    for index, dtype in enumerate(table.dtypes):
        if dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype):
            check_text_among_numbers(table.iloc[:, index])
    prefers_categories = measure is None and (algorithm != "order-search" or missing == "level")
    floats = (table.iloc[:, i] for i, dtype in enumerate(table.dtypes) if dtype.kind == "f")
    if prefers_categories and not any(map(holds_decimals, floats)):
        return (Kind.NOMINAL,) * table.shape[1]
    return tuple(infer_kinds([column for _, column in table.items()]))


def _choose_measure(
    table: pd.DataFrame, kinds: tuple[Kind, ...], algorithm: str, criterion: Criterion
) -> str:
    if set(kinds) != {Kind.NOMINAL}:
        is_continuous = algorithm != "order-search" and all(
            holds_numbers(column)
            and (kind == Kind.NUMERIC or holds_decimals(column) or column.nunique() < 2)
            for kind, (_, column) in zip(kinds, table.items(), strict=True)
        )
        return "normal-scores" if is_continuous else ADAPTIVE
    if criterion.threshold:
        return "dcor"
    return "mi" if algorithm == "chow-liu" else "chi2"


def _build_plan(method: str, n_resamples: int | None, criterion: Criterion) -> Plan:
    alpha = criterion.alpha or _ALPHA
    if n_resamples is None:
        n_resamples = max(999, math.ceil(STOPPING_EXCEEDANCES / alpha)) * (method != "asymptotic")
    plan = Plan.from_method(method, n_resamples or 1, TEST_FIRST_CHECK)
    if method in ("permutation", "sequential") and alpha * (1 + plan.n_resamples) < 1:
        raise InputError(
            f"{plan.n_resamples:,} permutations cannot give a p-value below "
            + Hint("{alpha}. Raise {n_resamples}.", alpha=alpha)
        )
    return plan
