"""A score function for scikit-learn's feature selectors."""

from typing import Any

import numpy as np

from gpudep.errors import check_choice
from gpudep.inputs.frames import as_column, as_frame, is_sparse
from gpudep.runtime.seeds import Rng
from gpudep.screening import screen_features


def score_features(
    X: Any,
    y: Any,
    *,
    measure: str = "dcor",
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = 0,
    backend: str | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Score categorical features against class labels, as the `score_func` of a selector.

    Parameters
    ----------
    X, y
        A dense or sparse table of labels, and the class of each row, matched by position.
    measure, method, n_resamples, missing, rng, backend
        As in `gpudep.screen_features`, but the seed is fixed and there is no "exact" method.
        Set them with `functools.partial`.

    Returns
    -------
    The statistics and raw p-values, in column order. A constant column scores 0 and 1.

    Examples
    --------
    >>> score_features([[0, 7], [0, 7], [1, 7], [1, 7]], ["a", "a", "b", "b"])[0]
    array([1., 0.])
    """
    # "exact" leaves some p-values undefined, and a selector cannot report why.
    check_choice("method", method, ["auto", "sequential", "permutation", "asymptotic"])
    if not (is_sparse(X) or isinstance(X, np.ndarray)):
        X = as_frame(X, "X")
        X = X if X.columns.is_unique else X.set_axis(range(X.shape[1]), axis=1)
    table = screen_features(
        X,
        as_column(y, "y"),
        measure=measure,
        method=method,
        n_resamples=n_resamples,
        missing=missing,
        rng=rng,
        backend=backend,
    )
    table = table.reindex(X.columns) if hasattr(X, "columns") else table.sort_index()
    return np.array(table["statistic"].fillna(0.0)), np.array(table["pvalue"].fillna(1.0))
