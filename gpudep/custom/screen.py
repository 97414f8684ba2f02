"""The permutation screen of a statistic that the caller defines."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpudep.backends.selection import CPU, Choice, select_backend
from gpudep.custom.arrangements import Arrangements
from gpudep.custom.batch import CustomBatch, estimate_draw_nanoseconds, find_gpu_error
from gpudep.custom.evaluation import Evaluator, StatisticFunction
from gpudep.custom.pilot import Pilot
from gpudep.custom.samples import LabelledSamples, list_arrays, read_samples
from gpudep.errors import DataWarning, Hint, InputError, format_examples
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import SCREEN_FIRST_CHECK, run_screen
from gpudep.resampling.stopping import Plan
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind
from gpudep.results.notes import NOT_TESTABLE, add_note, make_blank_notes
from gpudep.results.outcome import Columns, Outcome
from gpudep.results.screen_table import make_screen_table
from gpudep.runtime.device_arrays import is_on_device
from gpudep.runtime.seeds import Rng, derive_key

_LABEL_STREAM = "labels"  # Hashed into the RNG key: changing it changes seeded results.
_MAX_EXACT_ARRANGEMENTS = 20_000_000
_SCORE_TOLERANCE = 1e-9  # for the cube root, which each device rounds differently


def screen_statistic(
    data: Any,
    labels: Any,
    statistic: StatisticFunction,
    *,
    given: Any = None,
    fwer: bool = False,
    names: Any = None,
    columnwise: bool = False,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> pd.DataFrame:
    """Run permutation tests of any vectorized statistic.

    Parameters
    ----------
    data
        A numeric array or table with one row for each sample, or a dict of them. `statistic`
        gets arrays, without the rows whose label or stratum is missing.
    labels, given
        The labels to permute and the strata to permute them within: values, or names of columns
        of `data`. Numbers and booleans are passed on unchanged. Text becomes indices of the
        sorted levels, and a Categorical keeps its order. ``attrs["levels"]`` lists them.
    statistic
        ``statistic(data, permuted_labels, xp)`` gets labels of shape (draws, samples) and returns
        (tests, draws). Larger is more extreme. `xp` is NumPy or CuPy.
    fwer
        Add max-T p-values, as in `screen_features`. Each test is standardized by its null moments,
        so the statistics may have different units.
    names
        One name for each test. Default: the columns of a table if there is one test for each,
        else 0, 1, 2...
    columnwise
        Declare that test j depends on column j of `data` only. Columns whose tests have stopped
        are then no longer passed to `statistic`, which is much faster if a few tests are strong.
    method
        "auto" enumerates the distinct arrangements if there are at most `n_resamples`, and
        otherwise is "sequential", or "permutation" with `fwer`. "exact" always enumerates.
    missing
        "omit" drops the rows without a label or stratum, and "raise" raises `InputError`. NaN in
        `data` is passed to `statistic`.
    n_resamples, rng, backend, client, checkpoint
        As in `independence_test`.

    Returns
    -------
    One row for each test, with the columns of `screen_features`.

    Examples
    --------
    >>> def sum_cases(data, labels, xp):
    ...     return data.T @ labels.T
    >>> data = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [5, 1, 4, 2, 3]})
    >>> screen_statistic(data, [0, 0, 0, 1, 1], sum_cases)[["pvalue", "method"]]
       pvalue method
    a     0.1  exact
    b     0.8  exact
    """
    if not callable(statistic):
        raise InputError(
            f"statistic must be a function of (data, permuted_labels, xp), not {statistic!r}."
        )
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    samples = read_samples(data, labels, given, missing)
    arrangements = Arrangements(samples.labels, samples.strata)
    plan, is_exact = _make_plan(options, fwer, arrangements.count)
    evaluator = Evaluator(statistic, samples.data)
    choice = _select_backend(backend, plan, evaluator, arrangements)

    pilot = Pilot.evaluate_observed(evaluator, arrangements, choice.backend)
    index = _make_test_index(names, samples, len(pilot.observed))
    if columnwise and getattr(samples.data, "shape", ())[1:2] != (len(index),):
        raise InputError(
            f"columnwise=True requires an array with a column for each of the {len(index):,} tests."
        )
    probe = pilot.sample_probe()
    tolerance = pilot.compute_tolerance(probe)
    pilot.check_repeatable(tolerance, columnwise)
    threshold = (pilot.observed - tolerance)[None]
    columns = _make_columns(pilot.observed, index, len(samples.labels))
    scale = pilot.fit_scale(probe) if fwer else None
    if scale is not None:
        scores = scale.compute_scores(threshold.T, np.arange(len(index)))
        columns["max_t_score"] = scores[:, 0] - _SCORE_TOLERANCE
    batch = CustomBatch(
        pilot.evaluator,
        arrangements,
        None if is_exact else int(derive_key(options.seed, _LABEL_STREAM)),
        index,
        threshold,
        columns,
        scale,
        pilot.draw_bytes,
        columnwise,
        allows_cpu_fallback=client is not None and not choice.is_forced,
    )
    inputs = {"data": samples.data, "labels": samples.labels, "strata": samples.strata}
    inputs["statistic"] = pilot.describe_behavior(probe, tolerance)
    identity = Identity("screen_statistic", inputs, {"fwer": fwer, "exact": is_exact})

    def make_table(outcome: Outcome) -> pd.DataFrame:
        outcome = _mark_exact(outcome) if is_exact else outcome
        return make_screen_table(outcome, index, columns.get("max_t_score", pilot.observed))

    study = Study([slice(0, len(index))], batch.prepare_batch, plan, is_divisible=False)
    table = run_screen(ResultKind.FEATURES, study, choice, options, identity, make_table)
    table.attrs |= {
        "statistic": getattr(statistic, "__name__", type(statistic).__name__),
        "levels": None if samples.levels is None else samples.levels.tolist(),
        "n_rows": len(samples.labels),
        "n_omitted": samples.omitted_count,
        "n_strata": len(np.unique(samples.strata)),
    }
    return table


def _make_plan(options: RunOptions, fwer: bool, arrangement_count: float) -> tuple[Plan, bool]:
    """Return the plan, and whether its draws are all arrangements except the observed one."""
    method = options.method
    plan = options.make_plan(None if fwer else SCREEN_FIRST_CHECK)
    if method == "asymptotic":
        raise InputError(
            Hint("{method} is not defined for a custom statistic. Use 'auto'.", method=method)
        )
    if fwer and method == "sequential":
        raise InputError(
            Hint("{fwer} needs every permutation. Use {method}.", fwer=True, method="auto")
        )
    if arrangement_count == 1:
        raise InputError("labels is constant within every stratum, so no permutation changes it.")
    if method == "exact" and arrangement_count > _MAX_EXACT_ARRANGEMENTS:
        raise InputError(
            f"labels has more than {_MAX_EXACT_ARRANGEMENTS:,} distinct arrangements.",
            hint=Hint("Use {method}.", method="auto"),
        )
    max_count = min(plan.n_resamples, _MAX_EXACT_ARRANGEMENTS)
    if method == "exact" or (method == "auto" and arrangement_count <= max_count):
        return Plan("permutation", int(arrangement_count) - 1, None), True
    return plan, False


def _select_backend(
    name: str | None, plan: Plan, evaluator: Evaluator, arrangements: Arrangements
) -> Choice:
    arrays = list_arrays(evaluator.data)
    choice = select_backend(name, plan.n_resamples * estimate_draw_nanoseconds(evaluator), *arrays)
    if choice.backend is CPU or choice.is_forced or any(map(is_on_device, arrays)):
        return choice
    error = find_gpu_error(evaluator, arrangements, choice.backend)
    return choice if error is None else Choice(CPU, error, is_forced=True)


def _make_test_index(names: Any, samples: LabelledSamples, test_count: int) -> pd.Index:
    if names is None:
        columns = samples.column_names
        has_column_tests = columns is not None and len(columns) == test_count
        return columns if has_column_tests else pd.RangeIndex(test_count, name="test")
    if not pd.api.types.is_list_like(names) or len(index := pd.Index(names)) != test_count:
        raise InputError(f"names must list one name for each of the {test_count:,} tests.")
    return index


def _make_columns(observed: np.ndarray, index: pd.Index, row_count: int) -> Columns:
    is_nan = np.isnan(observed)
    problem = f"statistic returned NaN for the observed labels in {is_nan.sum():,} of "
    problem += f"{len(index):,} tests ({format_examples(index[is_nan])})."
    if is_nan.all():
        raise InputError(problem, hint="Does data have missing values or constant columns?")
    if is_nan.any():
        warnings.warn(f"{problem} They are not tested.", DataWarning, stacklevel=3)
    note = make_blank_notes(len(index))
    add_note(note, is_nan, f"{NOT_TESTABLE}: the statistic is NaN")
    return {"statistic": observed, "n": np.full(len(index), row_count), "note": note}


def _mark_exact(outcome: Outcome) -> Outcome:
    """With the observed arrangement, which the engine adds to each count, the draws are all."""
    pvalue = outcome.columns["pvalue"]
    exact = {
        "method": np.full(len(pvalue), "exact", object),
        "pvalue_error": 0 * pvalue,
        "pvalue_is_bound": np.zeros(len(pvalue), bool),
    }
    return replace(outcome, columns=outcome.columns | exact)
