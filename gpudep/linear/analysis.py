"""Which null model applies to each feature, and the fitting of those models on demand."""

from collections import Counter
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

import numpy as np

from gpudep.errors import Hint, InputError
from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.cohort import Cohort
from gpudep.linear.kinship import Kinship, Spectrum, decompose_kinship
from gpudep.linear.models import MAX_EXPLICIT_STRATA, BinaryModel, NullModel, NumericModel
from gpudep.linear.projection import is_negligible
from gpudep.linear.variables import Variables
from gpudep.settings import get_memory_budget

# The chromosome that the kinship leaves out, and whether sex is a further covariate.
ADJUSTMENT = np.dtype([("chromosome", np.int64), ("uses_sex", bool)])
type Adjustment = tuple[int, bool]


@dataclass
class Analysis:
    """Only the latest adjustment's models are kept, since each may hold a square matrix."""

    source: ColumnSource
    variables: Variables
    seed: int
    sex: np.ndarray | None = None
    kinship: Kinship | None = None
    _models: dict[Adjustment, list[NullModel | str]] = field(default_factory=dict)
    _cohorts: dict[tuple[Adjustment, bytes], tuple[Cohort, Spectrum | None]] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        self._lock = RLock()
        self._patterns = [np.packbits(np.isnan(row)).tobytes() for row in self.variables.targets]
        self._pattern_counts = Counter(self._patterns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Analysis, (self.source, self.variables, self.seed, self.sex, self.kinship)

    def get_models(self, adjustment: Adjustment) -> list[NullModel | str]:
        """Return the model of each target, or why it has none."""
        with self._lock:
            if adjustment not in self._models:
                self._models.clear()
                targets = range(len(self._patterns))
                cache_bytes = get_memory_budget() / 4 / len(targets)
                models = {
                    target: self.fit_model(target, adjustment, cache_bytes)
                    for target in sorted(targets, key=self._patterns.__getitem__)
                }
                self._models[adjustment] = [models[target] for target in targets]
            return self._models[adjustment]

    def fit_model(
        self, target: int, adjustment: Adjustment, cache_bytes: float = 0
    ) -> NullModel | str:
        """Return the model, or why there is none."""
        variables = self.variables
        values = variables.targets[target]
        is_member = variables.find_complete_samples() & ~np.isnan(values)
        if adjustment[1] and self.sex is not None:
            is_member &= ~np.isnan(self.sex)
        if not is_member.any():
            return "the target has no sample with all covariates and a stratum"
        is_logistic = variables.case_levels[target] is not None and self.kinship is None
        if is_logistic:  # A stratum without cases or without controls cannot be redrawn.
            strata = variables.strata[is_member]
            case_counts = np.bincount(strata, values[is_member])
            is_member[is_member] = ((case_counts > 0) & (case_counts < np.bincount(strata)))[strata]
            if not is_member.any():
                return "the target is constant" + " within each stratum" * bool(strata.any())
        cohort, spectrum = self._get_cohort(is_member, adjustment, self._patterns[target])
        values = values[cohort.samples]
        projection = cohort.projection
        centered = projection.drop_covariates().compute_residuals(values)
        if is_negligible(centered, centered, values, projection.weights):
            return "the target is constant" + " within each stratum" * (len(projection.bounds) > 2)
        if projection.residual_df < 2:
            return "the target has too few complete samples for its covariates and strata"
        if is_negligible(
            projection.compute_residuals(values), centered, values, projection.weights
        ):
            return "the target is a linear function of the covariates"
        if is_logistic:
            return BinaryModel(cohort, values, cache_bytes)
        return NumericModel(cohort, values, spectrum, cache_bytes)

    def _get_cohort(
        self, is_member: np.ndarray, adjustment: Adjustment, pattern: bytes
    ) -> tuple[Cohort, Spectrum | None]:
        key = adjustment, is_member.tobytes()
        with self._lock:
            if key not in self._cohorts:
                self._cohorts.clear()
                covariates = self.variables.covariates
                if adjustment[1] and self.sex is not None:
                    covariates = np.vstack([covariates, self.sex])
                # Permutations are worth keeping if several targets use them.
                fraction = (self._pattern_counts[pattern] - 1) / len(self._patterns)
                cache_bytes = fraction * get_memory_budget() / 8
                cohort = Cohort(
                    is_member, covariates, self.variables.strata, self.seed, cache_bytes
                )
                self._cohorts[key] = cohort, self._decompose_kinship(cohort, adjustment[0])
            return self._cohorts[key]

    def _decompose_kinship(self, cohort: Cohort, left_out: int) -> Spectrum | None:
        if self.kinship is None:
            return None
        if (stratum_count := len(cohort.projection.stratum_weights)) > MAX_EXPLICIT_STRATA:
            raise InputError(
                f"allows at most {MAX_EXPLICIT_STRATA} strata, not {stratum_count:,}.",
                parameter="kinship",
                hint=Hint("Omit {given}, or use {kinship}.", kinship="none"),
            )
        return decompose_kinship(self.kinship.compute_matrix(cohort.samples, left_out))
