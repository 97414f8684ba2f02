"""The hypergeometric distribution: one cell of a table with fixed margins."""

import numpy as np

from gpudep.runtime.jit import inline
from gpudep.runtime.logarithm import get_log_factorial, log
from gpudep.runtime.random_stream import draw_uniform


@inline
def compute_log_weight(factorials: np.ndarray, k: int, good: int, bad: int, sample: int) -> float:
    """The part of a hypergeometric log probability that depends on the outcome `k`."""
    return -(
        (get_log_factorial(factorials, k) + get_log_factorial(factorials, good - k))
        + (
            get_log_factorial(factorials, sample - k)
            + get_log_factorial(factorials, bad - sample + k)
        )
    )


@inline
def draw_hypergeometric(
    state: np.uint64, good: int, total: int, sample: int, factorials: np.ndarray
) -> tuple[np.uint64, int]:
    """Draw the successes in a sample without replacement, by Stadlober's ratio of uniforms."""
    bad = total - good
    low, high = max(0, sample - bad), min(sample, good)
    if low == high:
        return state, low
    mean = sample * good / total
    variance = mean * bad * (total - sample) / (total * (total - 1.0))
    width = 1.7155277699214135 * np.sqrt(variance + 0.5) + 0.8989161620588988
    mode = np.int64(np.uint64((sample + 1) * (good + 1)) // np.uint64(total + 2))
    peak = compute_log_weight(factorials, mode, good, bad, sample)
    while True:
        state, u = draw_uniform(state)
        state, v = draw_uniform(state)
        point = (mean + 0.5) + width * ((v - 0.5) / u)
        if point < low or point >= high + 1:
            continue
        height = compute_log_weight(factorials, int(point), good, bad, sample) - peak
        # Two bounds on 2 log u avoid most logarithms.
        if u * (4.0 - u) - 3.0 <= height or (u * (u - height) < 1.0 and 2.0 * log(u) <= height):
            return state, int(point)
