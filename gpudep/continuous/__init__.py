"""Distance covariance and correlation of numeric variables, under the Euclidean metric."""

from gpudep.continuous.dependence import (
    dcor,
    dcov,
    partial_dcor,
    partial_dcov,
    u_dcor_sqr,
    u_dcov_sqr,
)
from gpudep.continuous.independence import independence_test, partial_dcor_test
from gpudep.continuous.pairs import pairwise, screen_pairs

__all__ = [
    "dcor",
    "dcov",
    "independence_test",
    "pairwise",
    "partial_dcor",
    "partial_dcor_test",
    "partial_dcov",
    "screen_pairs",
    "u_dcor_sqr",
    "u_dcov_sqr",
]
