"""Measurements in fixed point, so that sums do not depend on the order of addition."""

from functools import partial

import numpy as np

from gpudep.backends.types import Measurements
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import Design
from gpudep.runtime.threads import map_ranges


def to_fixed_point(values: np.ndarray, design: Design) -> tuple[Measurements, np.ndarray]:
    """Convert (variables, samples). Also return the sums of squares within strata."""
    count, n = values.shape
    out = Measurements(
        np.empty((count, n), np.int32), np.zeros((count, design.n_groups)), np.empty(count)
    )
    squares = np.zeros(count)
    map_ranges(partial(_quantize_values, values, design, out, squares), count, 3 * n)
    return out, squares


@kernel
def _quantize_values(
    values: np.ndarray, design: Design, out: Measurements, sums: np.ndarray, start: int, stop: int
) -> None:
    n = values.shape[1]
    groups = design.n_groups
    bounds = design.bounds
    for v in range(start, stop):
        x, integers = values[v], out.values[v]
        mean = distance = 0.0
        for i in range(n):
            mean += x[i]
        mean /= n
        for i in range(n):
            distance += abs(x[i] - mean)
        # The largest power of two under which no sum overflows; integers stay exact.
        scale = 2.0 ** np.floor(np.log2(2**30 / max(distance, 1e-100)))
        origin = np.rint(mean * scale)
        for i in range(n):
            integers[i] = np.rint(x[i] * scale) - origin
        out.weight[v] = 1 / (scale * scale)
        for cell in range(0, len(bounds) - 1, groups):
            rows = design.order[bounds[cell] : bounds[cell + groups]]
            total = 0
            for row in rows:
                total += integers[np.uint32(row)]
            centre = total / len(rows)
            within = 0.0
            for row in rows:
                within += (integers[np.uint32(row)] - centre) ** 2
            sums[v] += within * out.weight[v]
            for g in range(groups):
                out.centre[v, g] += centre * (bounds[cell + g + 1] - bounds[cell + g])
