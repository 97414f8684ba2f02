"""A model of the noise's scale in terms of the covariates.

Residuals are exchangeable only after division by that scale. Without it, a variant that is common
where the noise is large would be compared with permutations that vary too little.
"""

import numpy as np
from scipy.special import chdtri

from gpudep.linear.projection import make_projection

_KNOT_QUANTILES = (0.2, 0.5, 0.8)
_MAX_SELECTION_ROWS = 20_000
_MAX_TERMS = 12
_FALSE_SELECTION_RATE = 0.05  # for the linear terms together, and again for the others
_REFINEMENT_CHI_SQUARE = 8.0  # what further terms need, once the scale is known to vary
_MIN_LOG_SCALE_DEVIATION = 0.03  # Less is not worth transforming the features for.
_MAX_SCALE_RATIO = 10.0  # to the mean scale


class ScaleModel:
    """Log-linear in terms chosen by forward selection: covariates, hinges and steps."""

    def __init__(self, covariates: np.ndarray) -> None:
        self._covariates = covariates
        row_count = covariates.shape[1]
        self._rows = np.linspace(0, row_count - 1, min(row_count, _MAX_SELECTION_ROWS)).astype(int)
        self._terms = [(index, "linear", 0.0) for index in range(len(covariates))]
        for index, values in enumerate(covariates[:, self._rows]):
            knots = np.unique(np.quantile(values, _KNOT_QUANTILES, method="lower"))
            knots = knots[(knots > values.min()) & (knots < values.max())]
            self._terms += [(index, kind, knot) for knot in knots for kind in ("hinge", "step")]
        is_linear = np.arange(len(self._terms)) < len(covariates)
        family_sizes = np.where(is_linear, is_linear.sum(), (~is_linear).sum())
        self._critical_values = chdtri(1, _FALSE_SELECTION_RATE / (1 + family_sizes))
        candidates = np.array([self._evaluate_term(term, self._rows) for term in self._terms])
        self._candidates = candidates.reshape(-1, len(self._rows))
        self._candidates -= self._candidates.mean(axis=1, keepdims=True)
        self._squares = np.einsum("ij,ij->i", self._candidates, self._candidates)

    def fit_scales(self, residuals: np.ndarray) -> np.ndarray | None:
        """Return each row's relative scale, or None without evidence that it varies."""
        deviations = np.abs(residuals) / np.abs(residuals).mean()
        scales = np.ones(len(residuals))
        selected: list[tuple[int, str, float]] = []
        while len(selected) < min(_MAX_TERMS, len(residuals) // 20):
            term = self._select_term((deviations / scales)[self._rows], selected)
            if term is None:
                break
            selected.append(term)
            terms = np.array([self._evaluate_term(term, slice(None)) for term in selected])
            scales = _fit_gamma_model(terms, deviations)
        return scales if np.log(scales).std() > _MIN_LOG_SCALE_DEVIATION else None

    def _evaluate_term(self, term: tuple[int, str, float], rows: np.ndarray | slice) -> np.ndarray:
        index, kind, knot = term
        values = self._covariates[index, rows]
        if kind == "linear":
            return values
        return np.abs(values - knot) if kind == "hinge" else (values > knot).astype(float)

    def _select_term(
        self, ratios: np.ndarray, selected: list[tuple[int, str, float]]
    ) -> tuple[int, str, float] | None:
        """Return the term with the best score test, if that is significant."""
        if not self._terms:
            return None
        ratios = np.minimum(ratios, np.quantile(ratios, 0.99))  # An outlier must not select a term.
        indices = [self._terms.index(term) for term in selected]
        projection, _ = make_projection(self._candidates[indices], np.array([0, len(ratios)]))
        ratios = projection.compute_residuals(ratios)
        explained = (np.einsum("ij,kj->ik", self._candidates, projection.basis) ** 2).sum(axis=1)
        variances = (self._squares - explained) * (ratios**2).mean()
        is_usable = (explained < (1 - 1e-6) * self._squares) & (variances > 1e-20 * self._squares)
        scores = np.einsum("ij,j->i", self._candidates, ratios) ** 2
        chi_squares = np.divide(scores, variances, out=np.zeros(len(scores)), where=is_usable)
        critical_values = self._critical_values
        if selected:
            critical_values = np.minimum(critical_values, _REFINEMENT_CHI_SQUARE)
        best = int((chi_squares - critical_values).argmax())
        return self._terms[best] if chi_squares[best] > critical_values[best] else None


def _fit_gamma_model(terms: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the means of a gamma regression with a log link, by Fisher scoring."""
    projection, _ = make_projection(terms, np.array([0, len(deviations)]))
    log_scales = np.zeros(len(deviations))
    for _ in range(30):
        errors = deviations / np.exp(log_scales) - 1
        step = errors - projection.compute_residuals(errors)
        size = np.abs(step).max()
        log_scales = np.maximum(log_scales + step / max(1.0, size), -30.0)
        if size < 1e-2:
            break
    return np.clip(np.exp(log_scales), 1 / _MAX_SCALE_RATIO, _MAX_SCALE_RATIO)
