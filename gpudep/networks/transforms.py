"""Choosing for each numeric variable the monotone transform under which its relations are linear.

Under any other transform, residuals keep a nonlinear trace of their parents, which a large sample
turns into false edges. Normal scores are right for a Gaussian copula, and wrong for a linear model
with skewed noise.

The criterion is the likelihood of a DAG of linear regressions whose residuals may have any
distribution. With the Jacobian of the transform, a family's term is, up to a constant, n times the
entropy of the transformed child minus that of its residuals.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from gpudep.networks.correlation import compute_scores
from gpudep.networks.features import build_features, compute_residuals, standardize_rows
from gpudep.networks.kinds import Kind
from gpudep.networks.tails import compute_tail_weights

NORMAL_SCORES = "normal-scores"
IDENTITY = "identity"
_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    NORMAL_SCORES: lambda values: compute_scores(values[None], NORMAL_SCORES)[0],
    IDENTITY: lambda values: values,
    "log": np.log,
    "sqrt": np.sqrt,
    "cbrt": np.cbrt,
}
_MAX_NORMAL_MISFIT = 6.0  # n(1 - r²) of a normal sample against its normal scores is about 2.
_MAX_IDENTITY_TAIL_WEIGHT = 12.0  # That of an exponential distribution is 6.
_MAX_ROWS = 10_000
_MIN_ROWS = 30
_MAX_SWEEPS = 3


def apply_transform(values: np.ndarray, transform: str) -> np.ndarray:
    """Return the standardised transform of one variable. NaN is preserved."""
    return standardize_rows(_FUNCTIONS[transform](values))


def transform_values(values: np.ndarray, transforms: dict[int, str]) -> np.ndarray:
    """Return a copy of `values` in which each row that `transforms` names is transformed."""
    transformed = values.copy()
    for variable, transform in transforms.items():
        transformed[variable] = apply_transform(values[variable], transform)
    return transformed


def choose_initial_transforms(values: np.ndarray, kinds: Sequence[Kind]) -> dict[int, str]:
    """Return the transform of each numeric variable by its margin alone.

    Categorical parents make a margin a mixture, which normal scores would distort. In a mixed
    table only heavy tails get them.
    """
    numeric = [variable for variable, kind in enumerate(kinds) if kind == Kind.NUMERIC]
    if len(numeric) < len(kinds):
        keeps_values = compute_tail_weights(values[numeric]) < _MAX_IDENTITY_TAIL_WEIGHT
    else:
        keeps_values = np.array(list(map(_is_normal, values)))
    return dict(zip(numeric, np.where(keeps_values, IDENTITY, NORMAL_SCORES).tolist(), strict=True))


def _is_normal(values: np.ndarray) -> bool:
    """Return whether one variable passes the Shapiro-Francia test, at a very small level."""
    known = values[~np.isnan(values)]
    if len(known) < _MIN_ROWS:
        return False
    correlation = np.mean(apply_transform(known, IDENTITY) * apply_transform(known, NORMAL_SCORES))
    return len(known) * (1 - correlation**2) < _MAX_NORMAL_MISFIT


class TransformSelector:
    """Chooses transforms for the numeric rows of `values`, given a graph."""

    def __init__(self, values: np.ndarray, kinds: Sequence[Kind]) -> None:
        self.initial = choose_initial_transforms(values, kinds)
        self.has_choice = not all(_is_normal(values[variable]) for variable in self.initial)
        minima = np.fmin.reduce(values, axis=1)
        self._candidates = {
            variable: _list_candidates(minima[variable]) for variable in self.initial
        }
        rng = np.random.default_rng(0)  # The choice depends on the data and the graph alone.
        self._values = values[:, rng.permutation(values.shape[1])[:_MAX_ROWS]]
        self._dither = np.asarray(rng.uniform(-0.5, 0.5, self._values.shape[1]))
        self._kinds = kinds
        # The error of a difference of entropy estimates, in nats, grows like this.
        self._min_delta = 2 * self._values.shape[1] ** 0.25
        self._get_features = cache(self._build_features)
        self._get_response = cache(self._build_response)
        self._get_strata = cache(self._list_strata)
        self._get_family_score = cache(self._score_family)

    def select_transforms(self, dag: np.ndarray, current: dict[int, str]) -> dict[int, str]:
        """Return `current`, or transforms that fit `dag` clearly better."""
        if not self.has_choice:
            return current
        parents = [frozenset(np.flatnonzero(column).tolist()) for column in dag.T]
        joined = [v for v in self.initial if parents[v] or dag[v].any()]
        # Neighbours with the same wrong transform agree, so changing one at a time is not enough.
        starts = [current] + [
            current | {v: name if name in self._candidates[v] else IDENTITY for v in joined}
            for name in _FUNCTIONS
        ]
        oriented = [self._orient_edges(parents, start) for start in starts]
        scores = np.array(list(map(self._score_graph, oriented, starts)))
        scores[0] += self._min_delta
        parents, transforms = oriented[scores.argmax()], dict(starts[scores.argmax()])
        for _ in range(_MAX_SWEEPS):
            before = dict(transforms)
            self._improve_transforms(parents, transforms, joined)
            if transforms == before:
                break
            parents = self._orient_edges(parents, transforms)
        return transforms

    def _improve_transforms(
        self, parents: list[frozenset[int]], transforms: dict[int, str], variables: list[int]
    ) -> None:
        """Give each of `variables` in turn its best transform, in `transforms`."""
        affected = {variable: [variable] for variable in variables}
        for child, family in enumerate(parents):
            for parent in family & affected.keys():
                affected[parent].append(child)
        for variable, children in affected.items():
            scores = {transforms[variable]: self._min_delta}
            for name in self._candidates[variable]:
                transforms[variable] = name
                score = sum(self._look_up_score(c, parents[c], transforms) for c in children)
                scores[name] = scores.get(name, 0) + score
            transforms[variable] = max(scores, key=scores.__getitem__)

    def _orient_edges(
        self, parents: list[frozenset[int]], transforms: dict[int, str]
    ) -> list[frozenset[int]]:
        """Return a Markov equivalent graph that fits better, by reversing covered edges."""
        parents = list(parents)
        for _ in range(_MAX_SWEEPS):
            for child in transforms:
                for parent in sorted(parents[child] & transforms.keys()):
                    if parents[child] != parents[parent] | {parent}:
                        continue
                    swapped = {child: parents[parent], parent: parents[parent] | {child}}
                    delta = sum(
                        self._look_up_score(node, family, transforms)
                        - self._look_up_score(node, parents[node], transforms)
                        for node, family in swapped.items()
                    )
                    if delta > 0:
                        parents[child], parents[parent] = swapped.values()
        return parents

    def _score_graph(self, parents: list[frozenset[int]], transforms: dict[int, str]) -> float:
        return sum(self._look_up_score(child, parents[child], transforms) for child in transforms)

    def _look_up_score(
        self, child: int, parents: frozenset[int], transforms: dict[int, str]
    ) -> float:
        if not parents or child not in transforms:
            return 0.0
        regressors = tuple((parent, transforms.get(parent)) for parent in sorted(parents))
        return self._get_family_score(child, transforms[child], regressors)

    def _score_family(
        self, child: int, transform: str, parents: tuple[tuple[int, str | None], ...]
    ) -> float:
        response = self._get_response(child, transform)
        regressors = np.vstack([self._get_features(*parent) for parent in parents])
        known = ~np.isnan(response + regressors.sum(axis=0))
        if (n := int(known.sum())) < _MIN_ROWS + len(regressors):
            return 0.0
        residuals = np.full(len(known), np.nan)
        residuals[known] = compute_residuals(response[known], regressors.compress(known, axis=1))
        log_scale_sum = 0.0
        if labels := tuple(parent for parent, name in parents if name is None):
            # Slopes and variances that depend on categorical parents are no fault of a transform.
            numeric = [self._get_features(*parent) for parent in parents if parent[1]]
            slopes = np.vstack([np.empty((0, len(known))), *numeric])
            scale = residuals[known].std() + 1e-12
            for stratum in self._get_strata(labels):
                if len(rows := stratum[known[stratum]]) >= _MIN_ROWS + len(slopes):
                    refitted = compute_residuals(response[rows], slopes[:, rows])
                    ratio = refitted.std() / scale + 1e-6
                    residuals[rows] = refitted / ratio
                    log_scale_sum += len(rows) * math.log(ratio)
        entropy = _estimate_entropy(response[known])
        if transform == NORMAL_SCORES:
            # The mean log of a random spacing is lower than that of the even spacings of ranks.
            ranked = self._get_features(child, transform)[0]
            entropy -= (
                len(np.unique(ranked[known])) / np.sum(~np.isnan(ranked)) / (4 * _choose_window(n))
            )
        return n * (entropy - _estimate_entropy(residuals[known])) - log_scale_sum

    def _list_strata(self, variables: tuple[int, ...]) -> list[np.ndarray]:
        """Return the rows of each frequent combination of the levels of `variables`."""
        groups = pd.DataFrame(self._values[list(variables)].T).groupby(list(range(len(variables))))
        return [rows for rows in groups.indices.values() if len(rows) >= _MIN_ROWS]

    def _build_features(self, variable: int, transform: str | None) -> np.ndarray:
        if transform is None:
            return build_features(self._values[variable], self._kinds[variable], flexible=True)
        return apply_transform(self._values[variable], transform)[None]

    def _build_response(self, variable: int, transform: str) -> np.ndarray:
        """Return the transformed values, with ties spread out so that their entropy is finite."""
        response = self._get_features(variable, transform)[0].copy()
        known = ~np.isnan(response)
        levels, codes, counts = np.unique(response[known], return_inverse=True, return_counts=True)
        if len(levels) > 1:
            widths = np.where(counts > 1, np.gradient(levels), 0)
            response[known] += self._dither[known] * widths[codes]
        return response


def _list_candidates(minimum: float) -> list[str]:
    is_undefined = {"log": minimum <= 0, "sqrt": minimum < 0}
    return [name for name in _FUNCTIONS if not is_undefined.get(name)]


def _choose_window(n: int) -> int:
    return max(2, math.isqrt(n) // 4)


def _estimate_entropy(values: np.ndarray) -> float:
    """Return Vasicek's spacing estimate, without the terms that depend on the sample size alone."""
    ordered = np.sort(values)
    window = _choose_window(len(values))
    padded = np.concatenate([np.full(window, ordered[0]), ordered, np.full(window, ordered[-1])])
    return np.log(padded[2 * window :] - padded[: -2 * window] + 1e-12).mean()
