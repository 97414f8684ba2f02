"""The statistic of a pooled table that `Projections` defines."""

import numpy as np

from gpudep.backends.types import Projections
from gpudep.runtime.jit import helper


@helper
def sum_squared_projections(projections: Projections, test: int, table: np.ndarray) -> float:
    first_cell = projections.first_cell[test]
    total = 0.0
    for start in range(projections.first_axis[test], projections.first_axis[test + 1], len(table)):
        projection = 0.0
        for cell in range(len(table)):
            residual = table[cell] - projections.center[first_cell + cell]
            projection += residual * projections.axes[start + cell]
        total += projection * projection
    return total
