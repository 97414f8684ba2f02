"""A tail probability, and that of the maximum of independent statistics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Tail(NamedTuple):
    """A p-value that does not come from counting draws. Checkpoints store these field names."""

    pvalue: float
    method: str
    error: float = 0.0  # standard error
    is_bound: bool = False  # The true p-value is at most this.


def combine_tails_of_maximum(tails: Sequence[Tail]) -> Tail:
    """Return the probability that any of several independent statistics exceeds the threshold."""
    pvalues = np.minimum([tail.pvalue for tail in tails], 1.0)
    with np.errstate(divide="ignore"):
        pvalue = float(-np.expm1(np.log1p(-pvalues).sum()))
    estimated = [tail for tail in tails if not tail.is_bound]
    inexact = [tail for tail in tails if tail.method != "exact"]
    method = max(inexact).method if inexact else "exact"
    error = float(np.hypot.reduce([0.0, *(tail.error for tail in estimated)]))
    is_bound = sum(tail.pvalue for tail in estimated) < 0.9 * pvalues.sum()
    return Tail(pvalue, method, np.nan if is_bound else error, bool(is_bound))
