"""Logarithms from basic arithmetic. Library ones differ between devices in the last bit."""

from functools import cache
from typing import Any

import numpy as np

from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.simd import convert, reinterpret

_ROOT_HALF = 0x3FE6A09E667F3BCD  # the bits of √½
_ONE = 0x3FF0000000000000
_FRACTION = (1 << 52) - 1
_TABLE_SIZE = 2**18


@inline
def log(value: Any) -> Any:
    """The natural logarithm of a positive float or of lanes of them, within 2 ulp."""
    bits = reinterpret(value, np.int64) + (_ONE - _ROOT_HALF)
    exponent = convert((bits >> 52) - 1023, np.float64)
    mantissa = reinterpret((bits & _FRACTION) + _ROOT_HALF, np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = square * (1.0 / 21)
    for odd in range(19, 1, -2):
        series = (series + 1.0 / odd) * square
    return exponent * 0.6931471805599453 + 2.0 * (ratio + ratio * series)


@helper
def _evaluate_stirling_series(count: int) -> float:
    x = float(count)
    inverse = 1.0 / x
    square = inverse * inverse
    series = inverse * (1.0 / 12 - square * (1.0 / 360 - square * (1.0 / 1260)))
    return (x + 0.5) * log(x) - x + 0.9189385332046728 + series


@inline
def get_log_factorial(table: np.ndarray, count: int) -> float:
    return table[np.uint64(count)] if count < _TABLE_SIZE else _evaluate_stirling_series(count)


@cache
def get_log_factorial_table() -> np.ndarray:
    """The table that `get_log_factorial` takes."""
    return _tabulate_log_factorials()


@kernel
def _tabulate_log_factorials() -> np.ndarray:
    table = np.zeros(_TABLE_SIZE)
    factorial = 1.0
    for count in range(2, 100):
        factorial *= count
        table[count] = log(factorial)
    for count in range(100, _TABLE_SIZE):
        table[count] = _evaluate_stirling_series(count)
    return table
