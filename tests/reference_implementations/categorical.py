"""The categorical statistics from their definitions, in exact fractions.

A table is a sequence of rows of counts, and `strata` is a sequence of tables. Roots and logarithms
are taken to 50 digits, so values that are equal on paper differ by less than `TIE`.
"""

from collections import Counter
from decimal import Context
from fractions import Fraction
from functools import cache
from itertools import product
from math import comb, prod

import numpy as np

TIE = Fraction(1, 10**35)
_DIGITS = Context(prec=50)


def compute_root(value):
    return Fraction(_DIGITS.sqrt(_DIGITS.divide(value.numerator, value.denominator)))


@cache
def compute_log2(value):
    return Fraction(_DIGITS.ln(_DIGITS.divide(value.numerator, value.denominator))) / Fraction(
        _DIGITS.ln(2)
    )


def to_tuples(table):
    return tuple(tuple(map(int, row)) for row in table)


def get_margins(table):
    return tuple(map(sum, table)), tuple(map(sum, zip(*table, strict=True)))


def count_rows(table):
    return sum(map(sum, table))


def list_cells(table):
    return [(r, c, count) for r, row in enumerate(table) for c, count in enumerate(row) if count]


def make_diagonal(totals):
    return tuple(tuple(t * (r == c) for c in range(len(totals))) for r, t in enumerate(totals))


def list_observations(strata):
    """The columns x, y and z that have these counts."""
    strata = np.asarray(strata)
    z, x, y = np.repeat(np.argwhere(strata), strata[strata > 0], axis=0).T
    return x, y, z


@cache
def compute_centered_distances(totals, unbiased):
    """The centred 0/1 distance between two observations, by their levels."""
    n = sum(totals)
    sums = [n - total for total in totals]
    grand = sum(total * (n - total) for total in totals)
    line, grand_total = (n - 2, (n - 1) * (n - 2)) if unbiased else (n, n * n)
    return [
        [
            (r != s) - Fraction(a + b, line) + Fraction(grand, grand_total)
            for s, b in enumerate(sums)
        ]
        for r, a in enumerate(sums)
    ]


def compute_dcov_sqr(table, unbiased=False):
    """The inner product of the centred distance matrices. U-centring leaves out the diagonal."""
    n = count_rows(table)
    a, b = (compute_centered_distances(totals, unbiased) for totals in get_margins(table))
    inner = sum(
        count * (other - (unbiased and (r, c) == (s, d))) * a[r][s] * b[c][d]
        for (r, c, count), (s, d, other) in product(list_cells(table), repeat=2)
    )
    return inner / (n * (n - 3) if unbiased else n * n)


def compute_dcor_sqr(table, unbiased=False):
    variances = prod(
        compute_dcov_sqr(make_diagonal(totals), unbiased) for totals in get_margins(table)
    )
    return compute_dcov_sqr(table, unbiased) / compute_root(variances) if variances else Fraction(0)


def compute_chi2(table):
    (rows, columns), n = get_margins(table), count_rows(table)
    return n * (sum(Fraction(o * o, rows[r] * columns[c]) for r, c, o in list_cells(table)) - 1)


def compute_mutual_information(table):
    (rows, columns), n = get_margins(table), count_rows(table)
    return (
        sum(
            o * compute_log2(Fraction(o * n, rows[r] * columns[c])) for r, c, o in list_cells(table)
        )
        / n
    )


MEASURES = {
    "dcor": lambda table: compute_root(compute_dcor_sqr(table)),
    "dcov": lambda table: compute_root(compute_dcov_sqr(table)),
    "u_dcor_sqr": lambda table: compute_dcor_sqr(table, unbiased=True),
    "u_dcov_sqr": lambda table: compute_dcov_sqr(table, unbiased=True),
    "chi2": compute_chi2,
    "mi": compute_mutual_information,
}


def is_informative(table, measure):
    """Whether a stratum takes part: both variables vary, and U-centring has its four rows."""
    min_size = 4 if measure.startswith("u_") else 2
    return count_rows(table) >= min_size and all(
        max(totals) < count_rows(table) for totals in get_margins(table)
    )


@cache
def compute_value(table, measure):
    return MEASURES[measure](table) if is_informative(table, measure) else Fraction(0)


@cache
def enumerate_tables(rows, columns):
    """Every table with these margins, and its probability under permutation."""
    if len(rows) == 1:
        return {(columns,): Fraction(1)}
    tables = {}
    for rest in product(*(range(min(rows[-1], column) + 1) for column in columns[1:])):
        row = (rows[-1] - sum(rest), *rest)
        if 0 <= row[0] <= columns[0]:
            chance = Fraction(prod(map(comb, columns, row)), comb(sum(columns), rows[-1]))
            left = tuple(column - count for column, count in zip(columns, row, strict=True))
            tables |= {
                (*top, row): p * chance for top, p in enumerate_tables(rows[:-1], left).items()
            }
    return tables


@cache
def compute_cumulants(rows, columns, statistic):
    """The mean, variance and third cumulant of a function of a table under permutation."""
    null = [(statistic(table), chance) for table, chance in enumerate_tables(rows, columns).items()]
    mean = sum(chance * tables for tables, chance in null)
    return mean, *(sum(chance * (tables - mean) ** k for tables, chance in null) for k in (2, 3))


@cache
def compute_z_score(table, measure):
    """The distance measures are standardised on the squared scale."""
    statistic = compute_dcov_sqr if measure in ("dcor", "dcov") else MEASURES[measure]
    mean, variance, _ = compute_cumulants(*get_margins(table), statistic)
    return (statistic(table) - mean) / compute_root(variance) if variance > TIE else Fraction(0)


def combine_strata(strata, measure, combine="mean"):
    n = sum(map(count_rows, strata))
    strata = [table for table in map(to_tuples, strata) if is_informative(table, measure)]
    if combine == "mean":
        weights = [1 if measure == "chi2" else Fraction(count_rows(t), int(n)) for t in strata]
        return sum(
            w * compute_value(table, measure) for w, table in zip(weights, strata, strict=True)
        )
    each = compute_z_score if combine == "max_z" else compute_value
    return max((each(table, measure) for table in strata), default=0)


def compute_quadratic_form(matrix, vector):
    """vᵀ M⁻ v for a covariance matrix, by elimination that passes over what cannot vary."""
    matrix, vector, total = matrix.copy(), vector.copy(), Fraction(0)
    for i in range(len(vector)):
        if pivot := matrix[i, i]:
            total += vector[i] ** 2 / pivot
            vector = vector - matrix[i] * (vector[i] / pivot)
            matrix = matrix - np.outer(matrix[i], matrix[i]) / pivot
    return total


def compute_cmh(strata):
    residual = covariance = 0
    for table in map(to_tuples, strata):
        if (n := count_rows(table)) > 1:
            rows, columns = (np.array([*map(Fraction, totals)]) for totals in get_margins(table))
            residual = residual + (table - np.outer(rows, columns) / n)[1:, 1:].ravel()
            a, b = ((np.diag(t) - np.outer(t, t) / n)[1:, 1:] for t in (rows, columns))
            covariance = covariance + np.kron(a, b) / (n - 1)
    return compute_quadratic_form(covariance, residual)


def compute_partial_dcor(strata):
    yz, xz, xy = (
        compute_value(to_tuples(np.sum(strata, axis)), "u_dcor_sqr") for axis in (1, 2, 0)
    )
    left = (1 - xz**2) * (1 - yz**2)
    return (xy - xz * yz) / compute_root(left) if left > TIE else Fraction(0)


def compute_null_distribution(strata, statistic):
    """Each value of a function of all strata under permutation within them, with its chance."""
    chances = Counter()
    for drawn in product(
        *(enumerate_tables(*get_margins(to_tuples(table))).items() for table in strata)
    ):
        tables, each = zip(*drawn, strict=True)
        chances[statistic(tables)] += prod(each)
    return chances


def compute_exact_pvalue(strata, statistic):
    observed = statistic(strata)
    null = compute_null_distribution(strata, statistic)
    return sum(chance for tables, chance in null.items() if tables >= observed - TIE)


def count_restricted_tables(feature, levels, group_of_row, order, stratum_bounds):
    """A feature's tables after a shuffle: its complete rows, in that order, take their groups."""
    strata = []
    for begin, end in stratum_bounds:
        complete = [row for row in order[begin:end] if feature[row] >= 0]
        table = np.zeros((levels, max(group_of_row) + 1), int)
        np.add.at(table, (feature[complete], np.sort(group_of_row[complete])), 1)
        strata.append(to_tuples(table))
    return strata
