"""Floating-point functions of `Lanes` that round alike on every processor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gpudep.runtime.jit import inline
from gpudep.runtime.simd import convert, fma, reinterpret

_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def _reduce_vector(lanes: Any, combine: Callable[..., Any]) -> Any:
    """Signature and code that combine the two halves of a vector until one lane is left."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        [vector] = values
        while half := vector.type.count // 2:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            halves = (builder.shuffle_vector(vector, vector, pick) for pick in (low, high))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate_code


@intrinsic
def sum_lanes(_: Any, lanes: Any) -> Any:
    return _reduce_vector(lanes, lambda builder, low, high: builder.fadd(low, high))


@intrinsic
def reduce_max(_: Any, lanes: Any) -> Any:
    def select_larger(builder: Any, low: Any, high: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", low, high), low, high)

    return _reduce_vector(lanes, select_larger)


@inline
def compute_log(values: Any) -> Any:
    """Logarithms of positive numbers, to about 1e-11, by the series of 2 artanh."""
    bits = reinterpret(values, np.int64)
    exponents = ((bits + ((1023 << 52) - _ROOT_HALF_BITS)) >> 52) - 1023
    mantissas = reinterpret(bits - (exponents << 52), np.float64)  # From √½ to √2.
    ratios = (mantissas - 1.0) / (mantissas + 1.0)
    squares = ratios * ratios
    series = fma(fma(squares, 2 / 11, 2 / 9), squares, 2 / 7)
    series = fma(fma(fma(series, squares, 2 / 5), squares, 2 / 3), squares, 2.0)
    # Only AVX-512 converts 64-bit integers in one step.
    return fma(series, ratios, convert(convert(exponents, np.int32), np.float64) * math.log(2))
