"""The two ways in which public functions run a study: `run_test` and `run_screen`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gpudep.backends.selection import CPU, Choice, select_backend
from gpudep.resampling.batch import Batch
from gpudep.resampling.execution import run_study
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind
from gpudep.results.outcome import Outcome
from gpudep.results.test_result import Result, make_result

TEST_FIRST_CHECK = 1024
SCREEN_FIRST_CHECK = 64  # Most tests of a screen are null, and can stop here.

_FIRST_TEST = np.zeros(1, np.int64)


def run_test(
    batch: Batch,
    options: RunOptions,
    identity: Identity,
    n_omitted: int = 0,
    choice: Choice | None = None,
) -> Result:
    """Run a batch of one test. Pass `choice` if making the batch already needed a backend."""
    plan = options.make_plan(TEST_FIRST_CHECK)
    nanoseconds = batch.estimate_cost(_FIRST_TEST).nanoseconds * plan.estimate_draws(1)
    choice = choice or select_backend(options.backend, nanoseconds)
    if np.isnan(batch.threshold).all():  # There are no draws to save or restore.
        options = replace(options, rng=options.seed, checkpoint=None)
    outcome = run_study(Study.from_batch(batch, plan), choice, options, identity)
    return make_result(outcome, n_omitted=n_omitted, sample_null=partial(_sample_null, batch))


def run_screen(
    kind: ResultKind,
    study: Study,
    choice: Choice,
    options: RunOptions,
    identity: Identity,
    make_table: Callable[[Outcome], pd.DataFrame],
) -> pd.DataFrame:
    """Run a study, label its outcome with `make_table`, and add the `attrs` of every screen."""
    outcome = run_study(study, choice, options, identity)
    table = make_table(outcome)
    plan = {"method": study.plan.method, "n_resamples": study.plan.n_resamples}
    table.attrs |= {
        "kind": kind.value,
        "seed": outcome.seed,
        "backend": outcome.backend,
        "backend_reason": outcome.backend_reason,
        "options": {**identity.settings, **plan},
    }
    return table


def _sample_null(batch: Batch, size: int) -> np.ndarray:
    step = max(1, int(2**26 / batch.estimate_cost(_FIRST_TEST).bytes))
    blocks = [range(start, min(size, start + step)) for start in range(0, size, step)]
    return np.concatenate([batch.sample_statistics(CPU, _FIRST_TEST, d)[0][0] for d in blocks])
