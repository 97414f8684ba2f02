"""The multi-sample graph test of one set of variables."""

from typing import Any

import numpy as np

from gpudep.backends.selection import get_cuda_backend
from gpudep.edge_count.batch import GraphBatch, GraphTest, check_statistic
from gpudep.edge_count.graph import GraphConfig, as_coordinates
from gpudep.edge_count.grouping import Grouping
from gpudep.errors import InputError
from gpudep.inputs.frames import Rows, get_row_labels
from gpudep.inputs.labels import align_labels, align_strata
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import TEST_FIRST_CHECK, run_test
from gpudep.results.test_result import Result
from gpudep.runtime.device_arrays import is_on_device
from gpudep.runtime.seeds import Rng


def edge_count_test(
    points: Any,
    groups: Any,
    k: int = 5,
    *,
    statistic: str = "within",
    given: Any = None,
    metric: str = "euclidean",
    method: str = "auto",
    n_resamples: int | None = None,
    mst: str = "auto",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """Test whether several groups of points come from one distribution, on their k-MST.

    Parameters
    ----------
    points, k, metric, mst
        As in `kmst`. The points are used as they are, so scale the columns first if they need it.
    groups
        Each sample's label. Samples without one are omitted, and counted in `n_omitted`.
    statistic
        "within" is S, the quadratic form of the edge counts within groups (equation 7.4). "abs",
        "abs_z" and "squared" are T1, T2 and T3 of section 7.5. "between", "all" and "sum" are Song
        and Chen's S_B, S_A and S. "omnibus" is three times the smallest of the p-values for
        edges, spread and mean, which `screen_pathways` describes.
    given
        One column or several. Labels are permuted only within their combinations.
    method, n_resamples, rng, backend, client, checkpoint
        As in `independence_test`. "asymptotic" is far too small in the tail if a group is small.

    Examples
    --------
    >>> points = [[0.0], [0.1], [0.3], [0.6], [5.0], [5.2], [5.5], [5.9]]
    >>> round(edge_count_test(points, list("aaaabbbb"), k=1, method="exact").pvalue, 4)
    0.0571
    """
    values = as_coordinates(points, metric)
    rows = Rows("points", values.shape[1], get_row_labels(points))
    labels = align_labels(rows, groups, "groups", "omit")
    strata = align_strata(rows, given, "omit")
    check_statistic(statistic, method, strata.levels > 1)
    if statistic == "omnibus" and metric == "precomputed":
        raise InputError("statistic='omnibus' needs coordinates, not metric='precomputed'.")
    used = np.flatnonzero((labels.codes | strata.codes) >= 0)
    grouping = Grouping.from_codes(labels.codes[used], strata.codes[used])
    if len(used) < rows.n:
        index = get_cuda_backend().xp.asarray(used) if is_on_device(values) else used
        values = values.take(index, axis=1)
        values = values.take(index, axis=0) if metric == "precomputed" else values

    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    plan = options.make_plan(TEST_FIRST_CHECK)
    config = GraphConfig.from_options(len(used), k, metric, mst, options.seed)
    nanoseconds = config.estimate_time(len(values)) + plan.estimate_draws(1) * 2 * len(used)
    choice = config.select_backend(backend, nanoseconds, values)
    sets = config.make_single_set(len(values))
    test = GraphTest(grouping, config, statistic, options.seed)
    batch = GraphBatch(values, sets, test, choice.backend)
    inputs = {"points": values, "groups": grouping.groups, "given": grouping.strata}
    parameters = {"k": k, "metric": metric, "statistic": statistic}
    identity = Identity("edge_count_test", inputs, parameters)
    return run_test(batch, options, identity, rows.n - len(used), choice)
