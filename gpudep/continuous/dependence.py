"""Measures of dependence between numeric variables."""

from typing import Any

from gpudep.backends.selection import validate_backend
from gpudep.continuous.sample import NumericSample
from gpudep.continuous.statistic import build_partial_statistic, build_statistic


def dcov(
    x: Any, y: Any, *, given: Any = None, missing: str = "omit", backend: str | None = None
) -> float:
    """Compute the distance covariance, the square root of V²ₙ.

    Parameters
    ----------
    x, y
        Vectors, or matrices with one row for each sample. Two pandas inputs align by index.
    given
        One categorical column or several. The result is then the mean over their strata, weighted
        by size. A stratum in which x or y is constant contributes 0.
    missing
        "omit" uses the complete rows, and "raise" raises `InputError` if a row is incomplete.
    backend
        "auto", "cpu" or "cuda". It is validated as in the tests, but measures run on the CPU.

    Examples
    --------
    >>> dcov([0, 0, 2, 2], [5, 5, 7, 7])
    1.0
    """
    return _compute_measure(x, y, given, "dcov", missing, backend)


def dcor(
    x: Any, y: Any, *, given: Any = None, missing: str = "omit", backend: str | None = None
) -> float:
    """Compute the distance correlation, from 0 to 1. The parameters are those of `dcov`.

    Examples
    --------
    >>> round(dcor([-2, -1, 0, 1, 2], [4, 1, 0, 1, 4]), 4)
    0.5159
    """
    return _compute_measure(x, y, given, "dcor", missing, backend)


def u_dcov_sqr(
    x: Any, y: Any, *, given: Any = None, missing: str = "omit", backend: str | None = None
) -> float:
    """Compute the unbiased estimate of squared distance covariance, which may be negative.

    It is 0 for fewer than four rows. The parameters are those of `dcov`.
    """
    return _compute_measure(x, y, given, "u_dcov_sqr", missing, backend)


def u_dcor_sqr(
    x: Any, y: Any, *, given: Any = None, missing: str = "omit", backend: str | None = None
) -> float:
    """Compute the bias-corrected squared distance correlation, in [-1, 1]. See `u_dcov_sqr`."""
    return _compute_measure(x, y, given, "u_dcor_sqr", missing, backend)


def partial_dcov(
    x: Any, y: Any, z: Any, *, missing: str = "omit", backend: str | None = None
) -> float:
    """Compute Székely and Rizzo's partial distance covariance given a numeric `z`.

    It is U-centred and on the squared scale. The other parameters are those of `dcov`.
    """
    return _compute_partial(x, y, z, False, missing, backend)


def partial_dcor(
    x: Any, y: Any, z: Any, *, missing: str = "omit", backend: str | None = None
) -> float:
    """Compute `partial_dcov` normalised to a correlation, from -1 to 1.

    A value of 0 neither implies conditional independence nor follows from it.
    """
    return _compute_partial(x, y, z, True, missing, backend)


def _compute_measure(
    x: Any, y: Any, given: Any, measure: str, missing: str, backend: str | None
) -> float:
    validate_backend(backend)
    return build_statistic(NumericSample.read(given, missing, x=x, y=y), measure).compute_value()


def _compute_partial(
    x: Any, y: Any, z: Any, normalise: bool, missing: str, backend: str | None
) -> float:
    validate_backend(backend)
    sample = NumericSample.read(None, missing, x=x, y=y, z=z)
    return build_partial_statistic(sample, normalise).compute_value()
