"""How the tests of a linear screen are numbered, split into chunks, and labelled.

Tests are sorted by adjustment, and no chunk spans two, so that each is fitted once.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from gpudep.backends.protocol import Backend
from gpudep.linear.adjustments import get_variants
from gpudep.linear.analysis import Analysis
from gpudep.linear.batch import FeatureBatch
from gpudep.linear.features import estimate_feature_bytes, read_features
from gpudep.linear.group_batch import Group, GroupBatch
from gpudep.linear.groups import Groups
from gpudep.resampling.chunks import plan_chunks
from gpudep.results.multiple_testing import adjust_westfall_young, find_fwer_threshold
from gpudep.results.outcome import Outcome
from gpudep.results.screen_table import make_screen_table
from gpudep.settings import get_memory_budget

_BYTES_PER_TEST = 400
_MAX_GROUPS_PER_CHUNK = 1024


@dataclass(frozen=True)
class FeatureLayout:
    """Test i is feature `order[i // T]` with target `i % T`."""

    analysis: Analysis
    adjustments: np.ndarray  # of the features in `order`
    order: np.ndarray
    fwer: bool

    @property
    def feature_test_count(self) -> int:
        return len(self.order) * len(self.analysis.variables.targets)

    def plan_chunks(self) -> list[slice]:
        source = self.analysis.source
        models = self.analysis.get_models(self.adjustments[0].item())
        fitted = [model for model in models if not isinstance(model, str)]
        # Each cohort has a copy of the features, and so has each model that transforms them.
        size = estimate_feature_bytes(source) * max(1, len({model.cohort for model in fitted}))
        size += sum(source.rows.n for model in fitted if len(model.stages) > 1)
        size += len(models) * (_BYTES_PER_TEST + 16 * len(self.analysis.variables.covariates))
        return [
            slice((start + chunk.start) * len(models), (start + chunk.stop) * len(models))
            for start, stop in _find_runs(self.adjustments)
            for chunk in plan_chunks(stop - start, size)
        ]

    def prepare_batch(self, tests: slice, backend: Backend) -> FeatureBatch:
        target_count = len(self.analysis.variables.targets)
        first, first_pair = divmod(tests.start, target_count)
        models = self.analysis.get_models(self.adjustments[first].item())
        block = read_features(
            self.analysis.source, self.order[first : -(-tests.stop // target_count)]
        )
        pairs = slice(first_pair, first_pair + tests.stop - tests.start)
        return FeatureBatch(block, models, pairs, self.fwer)

    def make_table(self, outcome: Outcome) -> pd.DataFrame:
        columns = outcome.columns
        source = self.analysis.source
        names = self.analysis.variables.target_names
        features = np.repeat(self.order, len(names))
        extra: dict[str, Any] = {}
        attrs: dict[str, Any] = {"inflation": _compute_inflation(columns["score"])}
        if len(names) > 1:
            attrs["unit"] = "test"
            extra["target"] = np.tile(names.to_numpy(), len(self.order))
            scores = columns["score"].reshape(-1, len(names)).T
            attrs["target_inflation"] = dict(
                zip(names, map(_compute_inflation, scores), strict=True)
            )
        if len(names) > 1 and outcome.maxima is not None:
            scores = columns["max_t_score"].reshape(-1, len(names)).T
            pvalues = np.column_stack(list(map(adjust_westfall_young, scores, outcome.maxima.T)))
            extra["pvalue_fwer_target"] = np.maximum(pvalues.ravel(), columns["pvalue"])
            thresholds = map(find_fwer_threshold, outcome.maxima.T)
            attrs["target_fwer_threshold"] = dict(zip(names, thresholds, strict=True))
        extra |= _list_estimates(self.analysis, outcome, features)
        table = _make_table(outcome, source.names[features], extra, self.fwer)
        if len(names) > 1:
            table.insert(0, "target", table.pop("target"))
        table.attrs |= attrs
        return table


@dataclass(frozen=True)
class GroupLayout:
    """Test i is group `order[i]`: a set with the only target, or a target with its window."""

    analysis: Analysis
    adjustments: np.ndarray  # of the groups in `order`
    order: np.ndarray
    fwer: bool
    groups: Groups
    has_windows: bool

    @property
    def feature_test_count(self) -> int:
        return int((self.groups.stops - self.groups.starts).sum())

    def plan_chunks(self) -> list[slice]:
        source = self.analysis.source
        sizes = (self.groups.stops - self.groups.starts)[self.order].astype(float)
        sizes *= estimate_feature_bytes(source) + source.rows.n + _BYTES_PER_TEST
        if self.has_windows:
            term_count = len(self.analysis.variables.covariates) + 8
            sizes += 8 * source.rows.n * (source.rows.n if self.analysis.kinship else term_count)
        fractions = np.maximum(4 * sizes / get_memory_budget(), 1 / _MAX_GROUPS_PER_CHUNK)
        keys = np.rec.fromarrays([np.cumsum(fractions).astype(int), self.adjustments])
        return [slice(*run) for run in _find_runs(keys)]

    def prepare_batch(self, tests: slice, backend: Backend) -> GroupBatch:
        analysis = self.analysis
        adjustment = self.adjustments[tests.start].item()
        groups = []
        for group in self.order[tests].tolist():
            features = self.groups.get_members(group)
            if not len(features):
                model: Any = "it has no feature in the data"
            elif self.has_windows:
                model = analysis.fit_model(group, adjustment)
            else:
                (model,) = analysis.get_models(adjustment)
            groups.append(Group(model, features))
        return GroupBatch(analysis.source, groups, not self.has_windows, self.fwer)

    def make_table(self, outcome: Outcome) -> pd.DataFrame:
        columns = outcome.columns
        leads = columns["lead_feature"]
        names = np.where(leads < 0, None, self.analysis.source.names[leads].to_numpy(object))
        extra = {"n_features": columns["n_features"], "lead_feature": names}
        extra["lead_pvalue"] = columns["lead_pvalue"]
        extra |= _list_estimates(self.analysis, outcome, leads)
        table = _make_table(outcome, self.groups.names[self.order], extra, self.fwer)
        table.attrs["unit"] = "target" if self.has_windows else "set"
        return table


def _find_runs(keys: np.ndarray) -> list[tuple[int, int]]:
    return list(pairwise([0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]))


def _compute_inflation(scores: np.ndarray) -> float:
    """Return the genomic inflation: the median squared score over that of χ² with 1 df."""
    scores = scores[~np.isnan(scores)]
    return float(np.median(scores**2) / chdtri(1, 0.5)) if len(scores) else np.nan


def _list_estimates(analysis: Analysis, outcome: Outcome, features: np.ndarray) -> dict[str, Any]:
    columns = outcome.columns
    estimates: dict[str, Any] = {name: columns[name] for name in ("beta", "standard_error")}
    variants = get_variants(analysis.source)
    if variants is not None:
        estimates["counted_allele"] = variants["counted_allele"].array.take(
            features, allow_fill=True
        )
    if variants is not None or not np.isnan(columns["allele_frequency"]).all():
        estimates["allele_frequency"] = columns["allele_frequency"]
    return estimates


def _make_table(
    outcome: Outcome, index: pd.Index, extra: dict[str, Any], fwer: bool
) -> pd.DataFrame:
    columns = dict(outcome.columns)
    scores = columns["max_t_score"] if fwer else columns.pop("max_t_score")
    maxima = None if outcome.maxima is None else outcome.maxima.max(axis=1)
    return make_screen_table(replace(outcome, columns=columns, maxima=maxima), index, scores, extra)
