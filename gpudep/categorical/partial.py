"""Partial distance correlation of categorical variables, and its test."""

from typing import Any

import numpy as np

from gpudep.backends.selection import validate_backend
from gpudep.categorical.measures import Measure
from gpudep.categorical.pooled import Pooled
from gpudep.categorical.sample import Sample
from gpudep.categorical.tables import Tables
from gpudep.inputs.labels import Labels
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import run_test
from gpudep.resampling.tails.asymptotic import compute_pearson3_tail
from gpudep.results.test_result import Result
from gpudep.runtime.seeds import Rng


def partial_dcor(
    x: Any, y: Any, z: Any, *, missing: str = "omit", backend: str | None = None
) -> float:
    """Székely and Rizzo's partial distance correlation of categorical variables, from -1 to 1.

    It is on the squared scale, and 0 does not imply conditional independence.
    """
    sample = Sample.from_inputs(x, y, z, missing, "z")
    validate_backend(backend)
    return _compute_partial_dcor(sample)[0]


def partial_dcor_test(
    x: Any,
    y: Any,
    z: Any,
    *,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """Test conditional independence given `z`, with `partial_dcor` as the statistic.

    Labels are permuted within the levels of `z`. The options are those of `independence_test`.
    """
    sample = Sample.from_inputs(x, y, z, missing, "z")
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    identity = Identity("partial_dcor_test", {"data": sample})
    return run_test(Partial(sample, options.seed), options, identity, sample.n_omitted)


def _compute_partial_dcor(sample: Sample) -> tuple[float, float]:
    """Partial dCor, and its slope in Σ(o - e)² of the pooled table."""

    def compute_dcor(a: Labels, b: Labels) -> Tables:
        return Tables(sample.pool_strata(a, b).count_cells(), Measure.from_name("u_dcor_sqr"))

    xy = compute_dcor(sample.x, sample.y)
    xz, yz = (compute_dcor(v, sample.strata).statistic[0] for v in (sample.x, sample.y))
    residual_variance = (1 - xz**2) * (1 - yz**2)
    if min(1 - xz**2, 1 - yz**2) < 1e-12:
        return 0.0, 0.0
    value = np.clip((xy.statistic[0] - xz * yz) / np.sqrt(residual_variance), -1, 1)
    return float(value), float(xy.margins.weight.sum() / np.sqrt(residual_variance))


class Partial(Pooled):
    def __init__(self, sample: Sample, seed: int) -> None:
        super().__init__(sample.count_cells(), seed)
        value, slope = _compute_partial_dcor(sample)
        table, n = self.full_table.reshape(self.shape), self.full_table.sum()
        # U-centring adds a term linear in the counts, which completes the square.
        center = np.outer(table.sum(axis=1), table.sum(axis=0)).ravel() / max(n - 2, 1)
        center -= self.full_table - self.observed
        self.set_statistic(center, np.eye(table.size), slope, value)

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        """Three moments of the squared distance, for a normal pooled table."""
        covariance, bias = self.covariance, self.expected - self.distance.center
        squared, weighted_bias = covariance @ covariance, covariance @ bias
        centered = np.sum((self.observed - self.distance.center) ** 2) - bias @ bias
        variance = 2 * np.trace(squared) + 4 * bias @ weighted_bias
        third = 8 * np.sum(squared * covariance) + 24 * weighted_bias @ weighted_bias
        return compute_pearson3_tail(centered - np.trace(covariance), variance, third).reshape(1, 1)
