"""Sums over the strata of conditional tests, from their dense tables."""

import numpy as np

from gpudep.backends.cpu.count_joint_tables import count_joint_tables
from gpudep.backends.host.stratum_sums import sum_dense_strata
from gpudep.backends.types import Codes, StratumSum
from gpudep.runtime.threads import map_ranges


def sum_strata(codes: Codes, variables: np.ndarray, offsets: np.ndarray, kind: int) -> np.ndarray:
    counts = count_joint_tables(codes, variables, offsets)
    shapes = codes.levels[variables[:, -2:]]
    sums = np.zeros((len(variables), len(StratumSum)))

    def fill_range(start: int, stop: int) -> None:
        sum_dense_strata(counts, offsets[start:], shapes[start:], kind, sums[start:stop])

    map_ranges(fill_range, len(variables), 6 * offsets[-1] / len(offsets))
    return sums
