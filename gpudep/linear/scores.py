"""The observed scores and effect estimates of a block of features, for some null models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudep.backends.host.max_t_scores import compute_scores
from gpudep.backends.types import LinearFeatures
from gpudep.inputs.labels import pad_rows
from gpudep.linear.features import FeatureBlock, FeatureValues
from gpudep.linear.models import BinaryModel, NullModel, NumericModel
from gpudep.linear.regression import (
    Encoding,
    Regression,
    compute_feature_residuals,
    multiply_codes,
    regress_features,
)
from gpudep.results.notes import NOT_TESTABLE, add_note, make_blank_notes
from gpudep.results.outcome import Columns
from gpudep.runtime.threads import map_parallel

_TIE_TOLERANCE = 1e-7
_SKEWNESS_RANGE = 0.001, 6.0  # Beyond it, the max-T scale loses precision or distorts small scores.
_FLOAT_BLOCK_SIZE = 2**19  # values that are transformed at once


class Scores(NamedTuple):
    model: NullModel
    values: FeatureValues  # on the model's samples
    features: LinearFeatures  # Its thresholds are NaN where there is nothing to test.
    columns: Columns  # `score` is the standardized score, without rounding.


def score_features(block: FeatureBlock, models: Sequence[NullModel]) -> list[Scores]:
    """Score `block` for each of `models`, which have one cohort."""
    cohort = models[0].cohort
    values = block.values.select_samples(cohort.samples)
    targets = np.array([model.stages[0].residuals for model in models])
    regression, shared_encoding = regress_features(values, cohort.projection, targets)
    frequencies = np.where(block.is_dosage, (regression.means + block.offsets) / 2, np.nan)
    notes = make_blank_notes(len(frequencies))
    notes[regression.squares == 0] = f"{NOT_TESTABLE}: constant, given the covariates and strata"
    notes[regression.df < 2] = f"{NOT_TESTABLE}: too few complete samples"
    notes[~block.is_numeric] = f"{NOT_TESTABLE}: more than two unordered levels"
    is_testable = (regression.squares > 0) & (regression.df >= 2)

    results = []
    for index, model in enumerate(models):
        fit = regression._replace(
            products=regression.products[:, index],
            target_squares=regression.target_squares[:, index],
        )
        columns = {"n": fit.counts.astype(np.int64), "allele_frequency": frequencies}
        columns["note"] = notes.copy()
        with np.errstate(divide="ignore", invalid="ignore"):
            if isinstance(model, BinaryModel):
                encoding = _estimate_binary(model, values, fit, shared_encoding, columns)
            else:
                assert isinstance(model, NumericModel)
                encoding = _estimate_numeric(model, values, fit, columns) or shared_encoding
            is_valid = is_testable & (encoding.squares > 0) & np.isfinite(columns["statistic"])
            note = f"{NOT_TESTABLE}: its complete samples carry no information on the target"
            columns["note"][is_testable & ~is_valid] = note
            for name in ("statistic", "score", "beta", "standard_error"):
                columns[name] = np.where(is_valid, columns[name], np.nan)
            features, columns["max_t_score"] = _make_operand(model, encoding, is_valid)
        results.append(Scores(model, values, features, columns))
    return results


def _estimate_numeric(
    model: NumericModel, values: FeatureValues, fit: Regression, columns: Columns
) -> Encoding | None:
    """Add to `columns`. Return the encoding of the transformed features, if there is one."""
    fits, encoding = [fit], None
    if len(model.stages) > 1:
        later_fits, encoding = _regress_stages(model, values)
        fits += later_fits
    # Scaling the noise changes the test only. The estimates stay those of least squares.
    beta, error = _compute_slopes(fits[-1 - model.has_varying_scale])
    columns |= {"beta": beta * model.effect_scale, "standard_error": error * model.effect_scale}
    columns["statistic"] = np.divide(*_compute_slopes(fits[-1]))
    variance = (model.stages[-1].residuals ** 2).sum() / model.projection.residual_df
    columns["score"] = fits[-1].products / np.sqrt(fits[-1].squares * variance)
    columns["residual_df"] = fits[-1].df - 1
    is_constant = fit.target_squares <= 1e-10 * (model.stages[0].residuals ** 2).sum()
    columns["statistic"][is_constant] = np.nan
    return encoding


def _compute_slopes(fit: Regression) -> tuple[np.ndarray, np.ndarray]:
    beta = fit.products / fit.squares
    noise = np.maximum(fit.target_squares - beta * fit.products, 1e-16 * fit.target_squares)
    return beta, np.sqrt(noise / (fit.df - 1) / fit.squares)


def _regress_stages(
    model: NumericModel, values: FeatureValues
) -> tuple[list[Regression], Encoding]:
    """Return the regressions of the stages after the first, and the encoding of the last."""
    size = max(64, _FLOAT_BLOCK_SIZE // len(model.digits))

    def regress_block(start: int) -> list[Regression | Encoding]:
        features = values.select_features(slice(start, start + size))
        results: list[Regression | Encoding] = []
        for previous, stage in zip(model.stages, model.stages[1:], strict=False):
            assert stage.transform
            residuals = compute_feature_residuals(features, previous.projection)
            features = FeatureValues.from_floats(stage.transform(residuals))
            fit, encoding = regress_features(features, stage.projection, stage.residuals[None])
            results.append(fit)
        return [*results, encoding]

    blocks = map_parallel(regress_block, range(0, len(values.integers), size))
    *fits, encoding = (
        [np.concatenate(field) for field in zip(*parts, strict=True)]
        for parts in zip(*blocks, strict=True)
    )
    return [Regression(*map(np.ravel, fit)) for fit in fits], Encoding(*encoding)


def _estimate_binary(
    model: BinaryModel, values: FeatureValues, fit: Regression, encoding: Encoding, columns: Columns
) -> Encoding:
    """Add to `columns`, and return `encoding` under the weights of the logistic fit."""
    codes = FeatureValues.from_integers(encoding.codes, len(model.digits))
    no_targets = model.projection.basis[:0]
    _, weighted = regress_features(codes, model.projection, no_targets, model.cubic_weights)
    information = weighted.squares * (encoding.steps / model.score_scale) ** 2
    columns["statistic"] = columns["score"] = fit.products / np.sqrt(information)
    columns["residual_df"] = np.full(len(information), np.inf)
    if model.regression is None:
        columns |= {"beta": fit.products / information, "standard_error": information**-0.5}
    else:
        beta, error, is_penalized = model.regression.fit_features(values)
        columns |= {"beta": beta, "standard_error": error}
        is_penalized &= columns["note"] == ""
        add_note(columns["note"], is_penalized, "beta has Firth's penalty, because of separation")
    return weighted


def _make_operand(
    model: NullModel, encoding: Encoding, is_valid: np.ndarray
) -> tuple[LinearFeatures, np.ndarray]:
    """Return the features for the backend, and the max-T scores of the rounded, observed data."""
    observed = model.describe_draws(pad_rows(model.digits[None], np.int8))
    loadings = observed.loadings[:-1, 0]
    vectors = np.array([model.digits - model.center, model.center])
    products, expected = multiply_codes(encoding.codes, vectors).T
    skewness = np.where(is_valid, encoding.skewness * model.skewness, 0.0)
    # The sign of each scale puts the heavier tail on the positive side.
    scales = np.where(is_valid, np.copysign(encoding.squares**-0.5, skewness), np.nan)
    scores = (products - (encoding.loadings * loadings).sum(axis=1)) * scales * observed.scales[0]
    thresholds = np.abs(scores) - _TIE_TOLERANCE
    skewness = np.clip(np.abs(skewness), *_SKEWNESS_RANGE)
    coefficients = np.column_stack(
        [skewness / 2, np.ones(len(scales)), 6 / skewness, skewness / 6 - 6 / skewness]
    )
    centers = np.rint(expected)
    features = LinearFeatures(
        encoding.codes,
        encoding.max_codes,
        centers.astype(np.int64).astype(np.int32),
        np.column_stack([encoding.loadings, expected - centers]),
        scales,
        thresholds,
        coefficients,
    )
    return features, np.where(scores > 0, compute_scores(thresholds, coefficients), thresholds)
