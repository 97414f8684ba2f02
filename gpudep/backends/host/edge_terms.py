"""The terms of an edge-count statistic."""

from typing import Any

from gpudep.backends.types import Power
from gpudep.runtime.jit import inline
from gpudep.runtime.simd import absolute


@inline
def apply_power(power: int, value: Any) -> Any:
    if power == Power.SQUARED:
        return value * value
    return absolute(value) if power == Power.ABSOLUTE else value
