"""The generalised Cochran-Mantel-Haenszel test."""

from typing import Any

import numpy as np

from gpudep.categorical.cells import Cells
from gpudep.categorical.pooled import Pooled
from gpudep.categorical.pooled_moments import compute_whitening_axes
from gpudep.categorical.sample import Sample
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import run_test
from gpudep.resampling.tails.asymptotic import compute_chi2_tail
from gpudep.results.test_result import Result
from gpudep.runtime.seeds import Rng


def cmh_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """The generalised Cochran-Mantel-Haenszel test, without continuity correction.

    It looks for an association that points the same way in all strata. The parameters are those
    of `independence_test`.
    """
    sample = Sample.from_inputs(x, y, given, missing)
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    identity = Identity("cmh_test", {"data": sample})
    return run_test(Cmh(sample.count_cells(), options.seed), options, identity, sample.n_omitted)


class Cmh(Pooled):
    def __init__(self, cells: Cells, seed: int) -> None:
        super().__init__(cells, seed)
        (axes,), (free,) = compute_whitening_axes(self.covariance[None])
        self.set_statistic(self.expected, np.ascontiguousarray(axes[free].T), 1.0, None)
        self.columns["df"] = np.array([np.count_nonzero(free)])
        if np.count_nonzero(free) == self.strata.stratum_df.sum():
            # No two strata share a direction, so the statistic is a sum of their χ² values.
            self.strata.exclude_constant_statistics()
            self.threshold[np.isnan(self.strata.threshold)] = np.nan

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        return compute_chi2_tail(self.columns["statistic"], self.columns["df"])[None]
