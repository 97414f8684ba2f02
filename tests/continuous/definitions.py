"""Reference implementations on full distance matrices, exact for object arrays of fractions."""

from fractions import Fraction
from itertools import pairwise, permutations, product

import numpy as np

MEASURES = ["dcov", "dcor", "u_dcov_sqr", "u_dcor_sqr"]


def to_fractions(values):
    return np.array([Fraction(value) for value in np.asarray(values).tolist()], object)


def centre_distances(x, unbiased):
    n = len(x)
    differences = x[:, None] - x[None]
    a = abs(differences) if x.ndim == 1 else np.sqrt((differences**2).sum(axis=2))
    sums, m = a.sum(axis=1), n - 2 * unbiased
    a = a - (sums[:, None] + sums[None]) / m + sums.sum() / (m * (n - unbiased))
    if unbiased:
        np.fill_diagonal(a, 0)
    return a


def compute_measure(name, x, y, given=None):
    if given is not None:
        strata = [given == level for level in np.unique(given)]
        return sum(rows.mean() * compute_measure(name, x[rows], y[rows]) for rows in strata)
    n, unbiased = len(x), name.startswith("u_")
    if unbiased and n < 4:
        return 0.0
    a, b = centre_distances(x, unbiased), centre_distances(y, unbiased)
    norms = float((a * a).sum() * (b * b).sum()) ** 0.5
    if not norms:
        return 0.0
    value = float((a * b).sum()) / (norms if "dcor" in name else n * (n - 3 * unbiased))
    return value if unbiased else max(value, 0.0) ** 0.5


def project_out(x, z):
    a, c = centre_distances(x, True), centre_distances(z, True)
    return a - (a * c).sum() / (c * c).sum() * c


def list_permutations(bounds):
    """Return every permutation within the cells."""
    cells = [permutations(range(*cell)) for cell in pairwise(bounds)]
    return [np.concatenate(combination) for combination in product(*cells)]


def compute_products(a, b, bounds):
    return np.array([(a[np.ix_(order, order)] * b).sum() for order in list_permutations(bounds)])
