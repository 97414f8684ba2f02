"""Batches with one test for each group of features, from the features' scores and shared draws."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.types import SQUARE_SCALE, Sets
from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.batch import LinearBatch, make_blank_columns
from gpudep.linear.features import read_features
from gpudep.linear.models import NullModel
from gpudep.linear.scores import Scores, score_features
from gpudep.linear.tails import compute_tail_probabilities
from gpudep.resampling.batch import BlockCounts, Cost
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import NOT_TESTABLE

_TAIL_BLOCK_SIZE = 64  # features


class Group(NamedTuple):
    model: NullModel | str  # or why there is none
    features: np.ndarray  # ascending


class GroupBatch(LinearBatch):
    """The components are the largest max-T score and, `with_squares`, the sum of squared scores."""

    def __init__(
        self, source: ColumnSource, groups: list[Group], with_squares: bool, fwer: bool
    ) -> None:
        super().__init__(source.rows.n)
        self._with_squares = with_squares
        self._fwer = fwer
        self.threshold = np.full((1 + with_squares, len(groups)), np.nan)
        self.columns = make_blank_columns(len(groups))
        self.columns["n_features"] = np.zeros(len(groups), np.int64)
        self.columns["lead_feature"] = np.full(len(groups), -1)
        self.columns["lead_pvalue"] = np.full(len(groups), np.nan)
        self._scores: dict[int, Scores] = {}  # by test, as are the testable members
        self._members: dict[int, np.ndarray] = {}
        tests_by_model: dict[NullModel, list[int]] = {}
        for test, (model, features) in enumerate(groups):
            problem = model if isinstance(model, str) else "it has no testable feature"
            self.columns["note"][test] = f"{NOT_TESTABLE}: {problem}"
            if len(features) and not isinstance(model, str):
                tests_by_model.setdefault(model, []).append(test)
        for model, tests in tests_by_model.items():
            features = np.unique(np.concatenate([groups[test].features for test in tests]))
            (scores,) = score_features(read_features(source, features), [model])
            for test in tests:
                members = np.searchsorted(features, groups[test].features)
                members = members[~np.isnan(scores.features.thresholds[members])]
                if len(members):
                    self._add_test(test, scores, members, features)

    def _add_test(
        self, test: int, scores: Scores, members: np.ndarray, features: np.ndarray
    ) -> None:
        self._scores[test] = scores
        self._members[test] = members
        lead = members[[scores.columns["max_t_score"][members].argmax()]]
        columns = self.columns
        for name, column in scores.columns.items():
            columns[name][test] = column[lead[0]]
        columns["n_features"][test] = len(members)
        columns["lead_feature"][test] = features[lead[0]]
        columns["lead_pvalue"][test] = _sum_tails(scores, lead, scores.columns["score"][lead])
        self.threshold[0, test] = columns["statistic"][test] = columns["max_t_score"][test]
        if self._with_squares:
            thresholds = np.maximum(scores.features.thresholds[members], 0)
            self.threshold[1, test] = np.floor(thresholds**2 * SQUARE_SCALE).sum()
            columns["statistic"][test] = (scores.columns["score"][members] ** 2).sum()

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        return self.estimate_product_cost(self.columns["n_features"][tests].sum(), len(tests))

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        exceedances = np.zeros((len(self.threshold), len(tests)), np.int64)
        maxima = np.full((len(draws), 1), -np.inf)
        indices_by_scores: dict[int, list[int]] = {}
        for index, test in enumerate(tests.tolist()):
            indices_by_scores.setdefault(id(self._scores[test]), []).append(index)
        for indices in indices_by_scores.values():
            scores = self._scores[tests[indices[0]]]
            members = [self._members[test] for test in tests[indices]]
            sets = Sets(np.cumsum([0, *map(len, members)]), np.concatenate(members))
            _, *statistics = backend.screen_linear(
                scores.features, sets, scores.model.get_draws(draws), self._with_squares
            )
            for component, thresholds in enumerate(self.threshold[:, tests[indices], None]):
                exceedances[component, indices] = (statistics[component] >= thresholds).sum(axis=1)
            maxima = np.maximum(maxima, statistics[0].max(axis=0)[:, None])
        return BlockCounts(exceedances, maxima if self._fwer else None)

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        raise NotImplementedError("Groups of features have no asymptotic test.")

    def estimate_tail(self, test: int, component: int) -> Tail | None:
        """Bound the tail of a set's largest score by the sum of its members' tails."""
        if component or not self._with_squares:
            return None
        scores = self._scores[test]
        members = self._members[test]
        # The max-T scale raises no score by more than it raises 0.
        thresholds = self.threshold[0, test] - scores.features.coefficients[members, 2:].sum(axis=1)
        pvalue = _sum_tails(scores, members, np.maximum(thresholds, 0))
        return None if np.isnan(pvalue) else Tail(pvalue, "saddlepoint", np.nan, is_bound=True)


def _sum_tails(scores: Scores, features: np.ndarray, thresholds: np.ndarray) -> float:
    total = 0.0
    for start in range(0, len(features), _TAIL_BLOCK_SIZE):
        block = slice(start, start + _TAIL_BLOCK_SIZE)
        vectors = scores.model.transform_features(scores.values.select_features(features[block]))
        tails = compute_tail_probabilities(scores, features[block], vectors, thresholds[block])
        total += np.maximum(*tails).sum()
    return float(np.clip(total, np.finfo(float).tiny, 1))
