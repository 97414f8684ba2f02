"""The exponential function from basic arithmetic. Library ones differ between devices."""

import math
from typing import Any

import numpy as np

from gpudep.runtime.jit import inline
from gpudep.runtime.simd import fma, maximum, minimum, reinterpret

_ROUNDING_OFFSET = 1.5 * 2**52  # Adding it rounds to an integer, which is left in the low bits.
_LOG_2_HIGH = 0.6931471805599453
_LOG_2_LOW = 2.3190468138462996e-17
_COEFFICIENTS = tuple(1 / math.factorial(degree) for degree in range(12, -1, -1))


@inline
def exp(value: Any) -> Any:
    """Return e to the power of a float or of lanes of them, clipped to ±700, within 3 ulp."""
    value = minimum(maximum(value, -700.0), 700.0)
    shifted = value * 1.4426950408889634 + _ROUNDING_OFFSET
    exponent = shifted - _ROUNDING_OFFSET
    remainder = fma(exponent, -_LOG_2_LOW, fma(exponent, -_LOG_2_HIGH, value))
    series = remainder * 0.0
    for coefficient in _COEFFICIENTS:
        series = fma(series, remainder, coefficient)
    return series * reinterpret((reinterpret(shifted, np.int64) + 1023) << 52, np.float64)
