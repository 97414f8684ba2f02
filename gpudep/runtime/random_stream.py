"""The counter-based random stream: SplitMix64, entered at a point hashed from (key, draw).

Everything here is integer or basic floating-point arithmetic, and has a bit-identical counterpart
in random_stream.cuh.
"""

from typing import Any

import numpy as np

from gpudep.runtime.jit import inline
from gpudep.runtime.simd import multiply_high, reinterpret

_STEP = np.uint64(0x9E3779B97F4A7C15)
_ONE_BITS = np.uint64(0x3FF0000000000000)


@inline
def _mix_bits(word: Any) -> Any:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def derive_stream(key: np.uint64, index: int) -> np.uint64:
    """The starting state of stream `index` under `key`. It also serves as a further key."""
    return _mix_bits(_mix_bits(np.uint64(key)) + np.uint64(index + 1) * _STEP)


@inline
def draw_word(state: Any) -> tuple[Any, Any]:
    """The next state and 64 random bits, for one stream or for lanes of them."""
    state += _STEP
    return state, _mix_bits(state)


@inline
def draw_below(state: np.uint64, bound: int) -> tuple[np.uint64, int]:
    """The next state, and an integer in [0, bound). The bias is below bound / 2**64."""
    state += _STEP
    return state, multiply_high(_mix_bits(state), np.uint64(bound))


@inline
def draw_two_below(states: Any, bound: int) -> Any:
    """The next states, and lanes of integers below `bound` and below `bound - 1`.

    Each takes half of a word, so the chance of any range of them is right to within 2⁻³².
    """
    states += _STEP
    words, first, second = _mix_bits(states), np.uint32(bound), np.uint32(bound - 1)
    return states, (words >> 32) * first >> 32, (words & 0xFFFFFFFF) * second >> 32


@inline
def draw_uniform(state: Any) -> tuple[Any, Any]:
    """The next state and a number in (0, 1), for one stream or for lanes of them."""
    state, word = draw_word(state)
    # (k + 0.5) / 2**52 without an integer conversion, which AVX2 lacks.
    return state, reinterpret((word >> np.uint64(12)) | _ONE_BITS, np.float64) - (1 - 2.0**-53)
