"""Every column of a table against one target."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import select_backend
from gpudep.categorical.cells import count_cells, estimate_table_bytes
from gpudep.categorical.columns import Columns, select_rows
from gpudep.categorical.max_t import MaxTCmh, MaxTTables, SharedDesign
from gpudep.categorical.measures import Measure
from gpudep.categorical.sex_linked import count_confounded_variants, screen_within_sex
from gpudep.categorical.small_strata import (
    CMH_REVISION,
    can_use_cmh,
    count_isolated_rows,
    has_small_strata,
    make_screen_batch,
)
from gpudep.errors import InputError
from gpudep.inputs.labels import (
    Labels,
    align_labels,
    align_strata,
    find_identifiers,
    sort_rows_by_stratum,
    stack_labels,
)
from gpudep.resampling.batch import Batch
from gpudep.resampling.chunks import plan_chunks
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import SCREEN_FIRST_CHECK, run_screen
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind
from gpudep.results.notes import add_note
from gpudep.results.outcome import Outcome
from gpudep.results.screen_table import make_screen_table
from gpudep.runtime.permutations import Design, make_design

_MAX_T_REVISION = "max-T uses a standardized scale"


def screen_categorical(
    target: Any,
    measure: Measure,
    fwer: bool,
    missing: str,
    data: Any,
    given: Any,
    options: RunOptions,
    revision: str | None = None,
) -> pd.DataFrame:
    columns = Columns(data, missing)
    if np.isscalar(target):
        (target,) = columns.pop_columns(target) or [target]
    labels = align_labels(columns.rows, target, "target", missing)
    strata = align_strata(columns.rows, columns.pop_columns(given) or given, missing)
    strata = Labels(np.where(labels.codes < 0, -1, strata.codes), strata.levels)
    _check_screen(columns, labels, strata)
    if count_confounded_variants(data, given, strata):
        screen_subset = partial(screen_categorical, target, measure, fwer, missing)
        return screen_within_sex(screen_subset, data, strata, options)

    design = _make_target_design(labels, strata) if fwer else None
    uses_cmh = can_use_cmh(measure) and has_small_strata(strata, labels)
    screen = _FeatureScreen(columns, labels, strata, design, measure, options.seed, uses_cmh)
    plan = options.make_plan(None if fwer else SCREEN_FIRST_CHECK)

    n, cells = columns.rows.n, max(4.0, columns.estimate_levels()) * labels.levels * strata.levels
    per_draw = n * labels.levels / 1000 + cells / 4 if fwer else min(n, 8 * cells)
    nanoseconds = plan.estimate_draws(len(columns)) * per_draw
    choice = select_backend(options.backend, nanoseconds, columns.data)
    chunks = plan_chunks(len(columns), columns.bytes_per_column + estimate_table_bytes(cells, n))
    inputs = {"data": (columns.data, columns.names), "target": labels, "strata": strata}
    settings = {"fwer": fwer, "missing": missing, **measure.options}
    revision = revision or (CMH_REVISION if uses_cmh else _MAX_T_REVISION if fwer else None)
    identity = Identity("screen_features", inputs, settings, revision)

    def make_table(outcome: Outcome) -> pd.DataFrame:
        return make_screen_table(outcome, columns.names, outcome.columns["statistic"])

    study = Study(chunks, screen.prepare_batch, plan)
    table = run_screen(ResultKind.FEATURES, study, choice, options, identity, make_table)
    table.attrs |= {"n_omitted": int(np.count_nonzero(strata.codes < 0)), "n_strata": strata.levels}
    table.attrs["n_rows"] = n - table.attrs["n_omitted"]
    table.attrs["n_isolated"] = count_isolated_rows(strata)
    table.attrs["statistic"] = "cmh" if uses_cmh else measure.name
    return table


def _make_target_design(target: Labels, strata: Labels) -> Design:
    limits.GROUPS.check(target.levels)
    used = sort_rows_by_stratum(strata)
    return make_design(target.codes[used], target.levels, strata.codes[used])


def _check_screen(columns: Columns, target: Labels, strata: Labels) -> None:
    if not len(columns):
        raise InputError("The table has no columns to screen besides the target and the strata.")
    if np.count_nonzero(np.bincount(target.codes[strata.codes >= 0], minlength=1)) < 2:
        raise InputError("The target has fewer than two levels, so nothing can depend on it.")


@dataclass(frozen=True)
class _FeatureScreen:
    columns: Columns
    target: Labels
    strata: Labels
    design: Design | None  # for shared permutations, over the rows in `sort_rows_by_stratum` order
    measure: Measure
    seed: int
    uses_cmh: bool

    def prepare_batch(self, chunk: slice, backend: Backend) -> Batch:
        codes = self.columns.encode(chunk, backend)
        pairs = np.zeros((len(codes.levels), 2), np.int64)
        pairs[:, 0] = np.arange(len(pairs))
        cells = count_cells(backend, codes, stack_labels([self.target]), pairs, self.strata)
        if self.design is None:
            batch = make_screen_batch(cells, self.measure, self.seed, self.uses_cmh)
        else:
            features = select_rows(codes, sort_rows_by_stratum(self.strata))
            shared = SharedDesign(self.design, features, self.strata, self.seed)
            batch = (MaxTCmh if self.uses_cmh else MaxTTables)(cells, self.measure, shared)
        note = "nearly every row has its own level: an identifier?"
        add_note(batch.columns["note"], find_identifiers(codes), note)
        return batch
