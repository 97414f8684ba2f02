"""Tests of independence and conditional independence of numeric variables."""

from typing import Any

from gpudep.continuous.batch import DistanceBatch
from gpudep.continuous.neighbourhoods import count_varying_columns, partition_rows
from gpudep.continuous.sample import NumericSample
from gpudep.continuous.statistic import build_partial_statistic, build_statistic
from gpudep.errors import Hint, InputError
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import run_test
from gpudep.results.test_result import Result
from gpudep.runtime.seeds import Rng


def independence_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    measure: str = "dcov",
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """Test whether two numeric variables are independent, overall or within strata.

    Parameters
    ----------
    x, y, given, missing
        As in `dcov`. Complete rows are permuted within strata.
    measure
        "dcov", "dcor", "u_dcov_sqr" or "u_dcor_sqr".
    method
        "permutation", "sequential" and "exact" are as in `gpudep.independence_test`. "auto" is
        sequential, and refines p-values near 1 / `n_resamples` by enumeration or splitting if that
        takes seconds. "asymptotic" is the conservative test of Székely, Rizzo and Bakirov, for
        levels up to 0.215; it ignores `measure`.
    n_resamples, rng, backend, client, checkpoint
        As in `gpudep.independence_test`.

    Examples
    --------
    >>> x = [0.1, 0.5, 0.7, 1.6, 2.0]
    >>> round(independence_test(x, [v * v for v in x], method="exact").pvalue, 5)
    0.00833
    """
    sample = NumericSample.read(given, missing, x=x, y=y)
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    identity = Identity("continuous.independence_test", {"data": sample}, {"measure": measure})
    # Permute the variable with fewer columns: its distances may be recomputed for each draw.
    sample = sample._replace(variables=sorted(sample.variables, key=lambda v: v.shape[1]))
    statistic = build_statistic(sample, measure, to_permute=method != "asymptotic")
    batch = DistanceBatch(sample, statistic, sample.bounds, options.seed)
    return run_test(batch, options, identity, sample.n_omitted)


def partial_dcor_test(
    x: Any,
    y: Any,
    z: Any,
    *,
    approximate: bool = False,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """Test conditional independence given a numeric `z`, with `partial_dcor` as the statistic.

    Rows of `x` are permuted among those with equal or neighbouring `z`. The test is exact if `x` is
    independent of both others. Otherwise `x` and `y` must change little between neighbours.

    Parameters
    ----------
    approximate
        Accept a `z` with several continuous columns. Its neighbours lie far apart, so the test
        rejects too often if both `x` and `y` depend on it.
    x, y, method, n_resamples, missing, rng, backend, client, checkpoint
        As in `independence_test`, but there is no asymptotic method.
    """
    if method == "asymptotic":
        raise InputError(
            Hint("{method} is not defined for partial dCor. Use 'auto'.", method="asymptotic")
        )
    sample = NumericSample.read(None, missing, x=x, y=y, z=z)
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    identity = Identity("continuous.partial_dcor_test", {"data": sample})
    rows, cells = partition_rows(sample.variables[2])
    sample = sample._replace(variables=[matrix[rows] for matrix in sample.variables])
    if not approximate and (count := count_varying_columns(sample.variables[2], cells)) > 1:
        raise InputError(
            f"z has {count} continuous columns, and p-values given more than one can be far too "
            "small. Reduce z to one continuous column, or pass approximate=True."
        )
    statistic = build_partial_statistic(sample, True, to_permute=True)
    batch = DistanceBatch(sample, statistic, cells, options.seed)
    return run_test(batch, options, identity, sample.n_omitted)
