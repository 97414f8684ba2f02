"""Moments of each stratum's discrepancy under permutation. They depend on the margins alone."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.host.discrepancy import (
    compute_mean_squares,
    compute_variance_scale,
    compute_variance_term,
)
from gpudep.backends.host.margins import get_stratum_margins
from gpudep.backends.host.stratum_sums import compute_pearson_factors
from gpudep.backends.selection import CPU
from gpudep.backends.types import Formula, Kind, Margins, Pooling
from gpudep.runtime.jit import helper, kernel
from gpudep.runtime.random_stream import derive_stream
from gpudep.runtime.seeds import derive_key

_MOMENTS_STREAM = "entropy moments"  # hashed into the random key
_MOMENT_DRAWS = 400
_MIN_EXPECTED_COUNT = 5  # for the χ² limit of the entropy


class Moments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    third: np.ndarray  # the third cumulant; `compute_null_moments` has it for U_SQUARES only


def compute_null_moments(margins: Margins, kind: int) -> Moments:
    """Return exact moments where a formula is known, and otherwise estimates from fixed draws."""
    moments = Moments(*np.zeros((3, len(margins.size))))
    if kind in (Kind.SQUARES, Kind.U_SQUARES, Kind.PEARSON):
        _compute_exact_moments(margins, kind, moments)
    else:
        _estimate_moments(margins, kind, np.arange(len(margins.size)), moments)
    # What is left of a variance that is zero on paper must not become a divisor.
    moments.variance[moments.variance < 1e-18 * moments.mean**2] = 0.0
    return moments


def estimate_entropy_moments(margins: Margins) -> Moments:
    """Use the χ² limit where it holds, and elsewhere draws, shared by equal margins."""
    df = (np.diff(margins.first_row) - 1) * (np.diff(margins.first_column) - 1)
    moments = Moments(df / 2, df / 2, np.zeros(len(df)))
    min_rows = margins.rows[margins.first_row[1:] - 1]
    min_columns = margins.columns[margins.first_column[1:] - 1]
    sparse = np.flatnonzero(min_rows * min_columns < _MIN_EXPECTED_COUNT * margins.size)
    hashes = _hash_margins(margins)[sparse]
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    _estimate_moments(margins, Kind.ENTROPY, sparse[first], moments)
    for moment in moments:
        moment[sparse] = moment[sparse[first]][inverse]
    return moments


@kernel
def _hash_margins(margins: Margins) -> np.ndarray:
    hashes = np.zeros(len(margins.size), np.uint64)
    for s in range(len(hashes)):
        rows, columns = get_stratum_margins(margins, s)
        hashes[s] = derive_stream(hashes[s], len(rows))
        for total in rows:
            hashes[s] = derive_stream(hashes[s], total)
        for total in columns:
            hashes[s] = derive_stream(hashes[s], total)
    return hashes


def _estimate_moments(margins: Margins, kind: int, selected: np.ndarray, moments: Moments) -> None:
    count = len(margins.size)
    separate = margins._replace(
        key=np.full(count, derive_key(_MOMENTS_STREAM)),
        first_stratum=np.arange(count + 1),
        weight=np.ones(count),
        shift=np.zeros(count),
    )
    formula = Formula(int(kind), False, False, int(Pooling.SUM))
    for start in range(0, len(selected), 4096):
        strata = selected[start : start + 4096]
        values = CPU.sample_null_statistics(separate, formula, strata, range(_MOMENT_DRAWS))
        moments.mean[strata] = values.mean(axis=1)
        # With rare levels all draws can agree although the stratum varies.
        moments.variance[strata] = np.maximum(values.var(axis=1), 1 / _MOMENT_DRAWS)


@kernel
def _compute_exact_moments(margins: Margins, kind: int, out: Moments) -> None:
    for s in range(len(margins.size)):
        rows, columns = get_stratum_margins(margins, s)
        n = float(margins.size[s])
        if kind == Kind.PEARSON:
            out.mean[s] = n * (len(rows) - 1) * (len(columns) - 1) / (n - 1)
            a_quadratic, a_linear = compute_pearson_factors(rows, len(rows), n)
            b_quadratic, b_linear = compute_pearson_factors(columns, len(columns), n)
        else:
            a, a_quadratic, a_linear = _compute_distance_factors(rows, n)
            b, b_quadratic, b_linear = _compute_distance_factors(columns, n)
            out.mean[s] = compute_mean_squares(a, b, n)
        # The statistic is a U-centred part plus a linear one, and the two are uncorrelated.
        if n > 3:
            out.variance[s] = 2 * a_quadratic * b_quadratic / (n * (n - 3))
        if kind == Kind.U_SQUARES and n > 3:
            out.third[s] = _compute_third_cumulant(_sum_cubes(rows, n), _sum_cubes(columns, n), n)
        elif kind != Kind.U_SQUARES and n > 2:
            out.variance[s] += a_linear * b_linear / ((n - 1) * (n - 2) ** 2)


@helper
def _compute_distance_factors(margin: np.ndarray, n: float) -> tuple[float, float, float]:
    """Return a margin's discordant pair count, and its factors in the two variance terms."""
    discordant = quadratic = linear = 0.0
    for total in margin:
        discordant += total * (n - total)
    for total in margin:
        quadratic += compute_variance_term(Kind.U_SQUARES, float(total), discordant, n)
        linear += total * (discordant / n - (n - total)) ** 2
    return discordant, quadratic / compute_variance_scale(Kind.U_SQUARES, n), 4 * linear / n


@helper
def _sum_cubes(margin: np.ndarray, n: float) -> tuple[float, float]:
    """The sum of the cubed entries of the U-centred distance matrix, and the trace of its cube.

    Off the diagonal the matrix is u[r] + u[s] - [r = s] for rows of levels r and s. The commonest
    level is kept apart, or a rare variant's few digits would cancel against it.
    """
    pairs = 0.0
    for total in margin:
        pairs += total * (total - 1.0)
    offset = pairs / (2 * (n - 1) * (n - 2))
    major, u_major = float(margin[0]), (margin[0] - 1) / (n - 2) - offset
    within = 2 * u_major - 1
    entries = major * (major - 1) * within**3
    trace = (major - 1) * within**3 * ((major - 1) ** 2 - 1)
    m0 = m1 = m2 = m3 = d0 = d1 = d2 = border = border_u = 0.0
    for total in margin[1:]:
        u = (total - 1) / (n - 2) - offset
        mixed, same, diagonal = u_major + u, 2 * u - 1, 1 - total - 2 * u
        m0, m1, m2, m3 = m0 + total, m1 + total * u, m2 + total * u**2, m3 + total * u**3
        weighted = total * diagonal
        d0, d1, d2 = d0 + weighted, d1 + weighted * u, d2 + weighted * u**2
        border, border_u = border + total * mixed, border_u + total * mixed * u
        entries += total * (2 * major * mixed**3 + (total - 1) * same**3 - total * (2 * u) ** 3)
        trace += diagonal**3 + 6 * weighted * diagonal * u - (total - 1) * same**3
        trace += 3 * major * total * mixed**2 * ((major - 1) * within + diagonal)
    entries += 2 * m0 * m3 + 6 * m1 * m2
    trace += 3 * (2 * m1 * d1 + m0 * d2 + m2 * d0) + 2 * m1**3 + 6 * m0 * m1 * m2
    return entries, trace + 6 * major * border * border_u


@helper
def _compute_third_cumulant(a: tuple[float, float], b: tuple[float, float], n: float) -> float:
    """A sum over the ways in which three pairs of rows can overlap, by the rows they cover."""
    (a1, a2), (b1, b2) = a, b
    two = 4 * a1 * b1
    three = 24 * a1 * b1 + 8 * a2 * b2
    four = 56 * a1 * b1 + 24 * (a1 - a2) * (b1 - b2)
    five = 48 * (2 * a1 - a2) * (2 * b1 - b2)
    six = five * 4 / 3
    beyond = (five + (six / (n - 5) if n > 5 else 0.0)) / (n - 4) if n > 4 else 0.0
    return (two + (three + (four + beyond) / (n - 3)) / (n - 2)) / (n * (n - 1))
