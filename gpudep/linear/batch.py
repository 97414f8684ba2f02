"""A batch with one test for each pair of a feature and a target."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtr

from gpudep.backends.protocol import Backend
from gpudep.backends.types import Sets
from gpudep.linear import exact
from gpudep.linear.features import FeatureBlock
from gpudep.linear.models import NullModel
from gpudep.linear.scores import Scores, score_features
from gpudep.linear.tails import estimate_tails
from gpudep.resampling.batch import NO_EARLY_EXIT, Batch, BlockCounts, Cost, TailRecorder
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import NOT_TESTABLE, make_blank_notes
from gpudep.results.outcome import Columns
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.threads import map_ranges

_FLOAT_COLUMNS = ["statistic", "score", "max_t_score", "beta", "standard_error"]
_FLOAT_COLUMNS += ["allele_frequency", "residual_df"]
_EXIT_DRAWS = 256
_MIN_EXIT_SCORE = 5.0
_MAX_EXIT_SKEWNESS = 1.0  # A very rare variant reaches large scores often enough to count them.
_TAIL_BLOCK_SIZE = 2**17  # values of the features whose tails are estimated together


class LinearBatch(Batch):
    """The scores stay inside the backend's operation, so only their reductions are available."""

    draws_step = 256

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        raise NotImplementedError("A linear screen only counts exceedances.")

    def estimate_product_cost(self, feature_count: int, result_count: int) -> Cost:
        size = 8 * self._row_count + 32 * result_count
        return Cost(estimate_draw_nanoseconds(feature_count, self._row_count), size, size)


def estimate_draw_nanoseconds(feature_count: float, row_count: int) -> float:
    return feature_count * (3 + row_count / 140) + 3 * row_count


def make_blank_columns(count: int) -> Columns:
    columns = {name: np.full(count, np.nan) for name in _FLOAT_COLUMNS}
    return columns | {"n": np.zeros(count, np.int64), "note": make_blank_notes(count)}


class FeatureBatch(LinearBatch):
    """Pair p is feature p // T of the block with target p % T. The batch has the pairs `pairs`."""

    def __init__(
        self, block: FeatureBlock, models: list[NullModel | str], pairs: slice, fwer: bool
    ) -> None:
        super().__init__(block.values.floats.shape[1])
        self._fwer = fwer
        self._target_count = len(models)
        self._first_pair = pairs.start
        self._scores = _score_targets(block, models)
        pair_count = len(block.offsets) * len(models)
        columns = make_blank_columns(pair_count)
        threshold, skewness = np.full((2, pair_count), np.nan)
        for target, model in enumerate(models):
            rows = slice(target, None, len(models))
            if isinstance(model, str):
                columns["note"][rows] = f"{NOT_TESTABLE}: {model}"
                continue
            for name, column in self._scores[target].columns.items():
                columns[name][rows] = column
            threshold[rows] = self._scores[target].features.thresholds
            skewness[rows] = 2 * self._scores[target].features.coefficients[:, 0]
        self.columns = {name: column[pairs] for name, column in columns.items()}
        self.threshold = threshold[None, pairs]
        self._skewness = skewness[pairs]

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        return self.estimate_product_cost(len(tests), self._target_count)

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        exceedances = np.zeros((1, len(tests)), np.int64)
        maxima = np.full((len(draws), self._target_count * self._fwer), -np.inf)
        for target, indices, features in self._split_by_target(tests):
            scores = self._scores[target]
            members = Sets(np.array([0, len(features)]), features)
            reductions = backend.screen_linear(
                scores.features, members, scores.model.get_draws(draws), False
            )
            exceedances[0, indices] = reductions.exceedances
            if self._fwer:
                maxima[:, target] = reductions.maxima[0]
        return BlockCounts(exceedances, maxima if self._fwer else None)

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        return 2 * stdtr(self.columns["residual_df"], -np.abs(self.columns["statistic"]))[None]

    def choose_exit_draws(self) -> np.ndarray:
        is_strong = (self.threshold > _MIN_EXIT_SCORE) & (self._skewness < _MAX_EXIT_SKEWNESS)
        return np.where(is_strong, _EXIT_DRAWS, NO_EARLY_EXIT)

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        size = max(16, _TAIL_BLOCK_SIZE // self._row_count)
        for target, indices, features in self._split_by_target(keys[:, 1]):

            def estimate_range(
                start: int,
                stop: int,
                scores: Scores = self._scores[target],
                keys: np.ndarray = keys[indices],
                features: np.ndarray = features,
            ) -> None:
                for first in range(start, stop, size):
                    block = slice(first, min(first + size, stop))
                    record(keys[block], estimate_tails(scores, features[block]))

            map_ranges(estimate_range, len(features), 1e5 + 20 * self._row_count)

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        ((target, _, features),) = self._split_by_target(np.array([test]))
        model, values, *_ = self._scores[target]
        (vector,) = model.transform_features(values.select_features(features))
        return exact.enumerate_tail(model, vector, max_arrangements)

    def _split_by_target(self, tests: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each target, the indices of its tests in `tests`, and their features."""
        features, targets = np.divmod(tests + self._first_pair, self._target_count)
        order = np.argsort(targets, kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(targets[order])) + 1):
            yield int(targets[indices[0]]), indices, features[indices]


def _score_targets(block: FeatureBlock, models: list[NullModel | str]) -> dict[int, Scores]:
    """Targets with the same samples share the regression of the features on the covariates."""
    cohorts: dict[int, dict[int, NullModel]] = {}
    for target, model in enumerate(models):
        if not isinstance(model, str):
            cohorts.setdefault(id(model.cohort), {})[target] = model
    scores: dict[int, Scores] = {}
    for members in cohorts.values():
        scores.update(zip(members, score_features(block, list(members.values())), strict=True))
    return scores
