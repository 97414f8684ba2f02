"""Codes, tables and logarithms against NumPy and the standard library."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudep.backends.selection import CPU
from gpudep.inputs.labels import Labels, pad_rows, stack_labels
from gpudep.runtime.logarithm import get_log_factorial_table


@pytest.mark.parametrize("order", "CF")
def test_encode_shifts_small_integers_and_flags_other_columns(order):
    values = np.random.default_rng(0).integers(-3, 4, (131, 300)).astype(float, order=order)
    values[::3, 5] = values[:, 6] = np.nan
    values[130, :5] = 0.5, np.inf, 127, 124, -127
    codes = CPU.encode_columns(values)
    assert list(codes.levels[:8]) == [-1, -1, -1, -1, -1, 7, 0, 7]
    expected = np.nan_to_num(values[:, 5:] + 3, nan=-1)
    assert_array_equal(codes.values[5:], pad_rows(expected.T, np.int8))


@pytest.mark.parametrize(("n", "n_strata"), [(1, 1), (64, 1), (333, 4)])
@pytest.mark.parametrize("levels", [[2, 3, 8, 12], [2, 3, 200]])
def test_count_tables(n, n_strata, levels):
    rng = np.random.default_rng(0)
    codes = stack_labels([Labels(rng.integers(-1, count, n), count) for count in levels])
    strata = pad_rows(rng.integers(-1, n_strata, n), np.int32)
    pairs, expected = np.array(list(np.ndindex(len(levels), len(levels)))), []
    for a, b in pairs:
        table = np.zeros((n_strata + 1, levels[a] + 1, levels[b] + 1), int)
        np.add.at(table, (strata, codes.values[a], codes.values[b]), 1)
        expected.extend(table[:-1, :-1, :-1].flat)
    assert_array_equal(CPU.count_tables(codes, codes, pairs, strata, n_strata), expected)


def test_log_factorials():
    table = get_log_factorial_table()
    assert_allclose(table, [math.lgamma(count + 1) for count in range(len(table))], rtol=2e-15)
