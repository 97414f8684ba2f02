import numpy as np
import pytest

from gpudep.backends.selection import CPU, get_cuda_backend
from gpudep.backends.types import SQUARE_SCALE, LinearDraws, LinearFeatures, Sets


def make_operands(feature_count, row_count, draw_count, term_count):
    rng = np.random.default_rng(0)
    max_codes = rng.choice([1, 2, 2, 2, 2, 2, 2, 16, 126], feature_count)
    codes = rng.integers(max_codes[:, None] + 1, size=(feature_count, row_count), dtype=np.int8)
    codes[0] = max_codes[0]
    digits = rng.integers(-127, 128, (draw_count, row_count), dtype=np.int8)
    digits[0] = 127  # With codes[0], it fills the int16 accumulators.
    codes[:, -3:] = -1
    digits[:, -3:] = 0
    skewness = rng.uniform(0.001, 3, feature_count)
    features = LinearFeatures(
        codes,
        max_codes,
        rng.integers(-500, 500, feature_count, dtype=np.int32),
        rng.normal(size=(feature_count, term_count)),
        rng.choice([-1, 1], feature_count) / (40 * max_codes * row_count**0.5),
        rng.uniform(0, 2, feature_count),
        np.c_[skewness / 2, np.ones(feature_count), 6 / skewness, skewness / 6 - 6 / skewness],
    )
    loadings = rng.normal(size=(term_count, draw_count))
    return features, LinearDraws(digits, 127, loadings, rng.uniform(1, 2, draw_count))


def make_sets(feature_count):
    members = np.random.default_rng(1).integers(feature_count, size=feature_count + 2)
    return Sets(np.array([0, 1, 4, feature_count + 2]), members)


@pytest.mark.parametrize("shape", [(3, 64, 1, 1), (131, 2176, 150, 4)])
def test_cpu_reductions_match_floating_point_products(shape):
    features, draws = make_operands(*shape)
    sets = make_sets(shape[0])
    scores = features.codes.astype(float) @ draws.digits.T - features.centers[:, None]
    scores = (scores - features.loadings @ draws.loadings) * np.outer(features.scales, draws.scales)
    slope, intercept, gain, offset = features.coefficients.T[..., None]
    max_t_scores = np.where(
        scores > 0, gain * np.cbrt(slope * scores + intercept) + offset, -scores
    )

    actual = CPU.screen_linear(features, sets, draws, True)

    exceedances = (abs(scores) >= features.thresholds[:, None]).sum(axis=1)
    np.testing.assert_array_equal(actual.exceedances, exceedances[sets.members])
    maxima = np.maximum.reduceat(max_t_scores[sets.members], sets.offsets[:-1])
    np.testing.assert_allclose(actual.maxima, maxima, atol=1e-9)
    squares = np.add.reduceat(scores[sets.members] ** 2, sets.offsets[:-1])
    np.testing.assert_allclose(actual.squares / SQUARE_SCALE, squares, atol=1e-4)


@pytest.mark.parametrize("with_squares", [False, True])
def test_cuda_reductions_equal_those_of_the_cpu(cuda, with_squares):
    features, draws = make_operands(70, 64, 135, 2)
    sets = make_sets(70) if with_squares else Sets(np.array([0, 67]), np.arange(2, 69))
    actual, expected = (
        backend.screen_linear(features, sets, draws, with_squares)
        for backend in (get_cuda_backend(), CPU)
    )
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)
