"""The result of a test, or of a stack of tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpudep.errors import InputError, check_count
from gpudep.results.notes import (
    CONSTANT_STATISTIC,
    NOT_TESTABLE,
    TOO_MANY_ARRANGEMENTS,
    add_note,
    make_blank_notes,
)
from gpudep.results.outcome import Outcome

NullSampler = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Result:
    """The outcome of a test. For a stack of tables, the per-test fields are arrays.

    Attributes
    ----------
    statistic, pvalue
        The p-value is never 0, and counts ties as extreme. It is NaN, and `method` is
        "not testable", if no permutation can change the statistic.
    n, n_omitted
        The rows that were used, and those left out as incomplete.
    n_resamples
        The permutations that were drawn.
    method
        The p-value's source: "permutation", "sequential", "exact", "asymptotic", or one of the
        estimates "thinning", "tempering" and "splitting".
    pvalue_error
        The p-value's Monte Carlo standard error: 0 if exact, NaN if asymptotic.
    pvalue_is_bound
        Whether the method could only tell that the p-value is about this or smaller.
    df
        Degrees of freedom of the statistic's χ² limit, if it has one.
    note
        Why there is no p-value, or how small strata affected the test. It is usually empty.
    uses_cmh
        Whether `independence_test` replaced its default measure by CMH, for small strata.
    seed
        ``rng=seed`` repeats the test.
    backend, backend_reason
        The backend that ran the test, and why it was selected.
    """

    statistic: Any
    pvalue: Any
    n: Any
    n_resamples: Any
    method: Any
    seed: int
    backend: str
    df: Any = None
    pvalue_error: Any = field(default=0.0, compare=False)
    pvalue_is_bound: Any = False
    n_omitted: int = 0
    backend_reason: str = field(default="", repr=False, compare=False)
    note: Any = ""
    uses_cmh: bool = False
    _sample_null: NullSampler | None = field(default=None, repr=False, compare=False)

    def null_distribution(self, size: int = 10_000) -> np.ndarray:
        """Return the statistic in the first `size` permutations of a single test."""
        if self._sample_null is None:
            raise InputError("Only a single test that is testable has a null distribution.")
        return self._sample_null(check_count("size", size))


def make_result(
    outcome: Outcome,
    shape: tuple[int, ...] = (),
    n_omitted: int = 0,
    sample_null: NullSampler | None = None,
) -> Result:
    """Return the result of one test, or of a stack of the given shape."""
    columns = dict(outcome.columns)
    untestable = np.isnan(columns["threshold"])
    if np.isnan(columns["pvalue"][~untestable]).any():
        raise InputError(f"This test has {TOO_MANY_ARRANGEMENTS}.")
    columns["note"] = columns.get("note", make_blank_notes(len(untestable))).copy()
    if untestable.any():
        sample_null = None
        add_note(columns["note"], untestable & (columns["note"] == ""), CONSTANT_STATISTIC)
        columns["method"] = np.where(untestable, NOT_TESTABLE, columns["method"])
    names = ["statistic", "pvalue", "n", "n_resamples", "method", "pvalue_error", "pvalue_is_bound"]
    per_test: dict[str, Any] = {
        name: columns[name].reshape(shape) if shape else columns[name].item()
        for name in [*names, "df", "note"]
        if name in columns
    }
    return Result(
        **per_test,
        seed=outcome.seed,
        backend=outcome.backend,
        backend_reason=outcome.backend_reason,
        n_omitted=n_omitted,
        _sample_null=sample_null,
    )
