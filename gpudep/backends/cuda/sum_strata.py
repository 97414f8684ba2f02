"""Sums over the strata of conditional tests. Their tables stay on the device."""

import numpy as np

from gpudep.backends.cuda.count_joint_tables import count_on_device
from gpudep.backends.cuda.device import empty
from gpudep.backends.cuda.launch import WARP, launch_threads
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import MAX_SUMMED_LEVELS, Codes, StratumSum


def sum_strata(codes: Codes, variables: np.ndarray, offsets: np.ndarray, kind: int) -> np.ndarray:
    if not offsets[-1]:
        return np.zeros((len(variables), len(StratumSum)))
    counts = count_on_device(codes, variables, offsets)
    shapes = upload(codes.levels[variables[:, -2:]], np.int32)
    sums = empty((len(variables), len(StratumSum)), np.float64)
    arguments = counts, upload(offsets), shapes, len(variables), kind, sums
    thread_count = len(variables) * WARP
    launch_threads("sum_strata.sum_strata", thread_count, *arguments, MAX_LEVELS=MAX_SUMMED_LEVELS)
    return download(sums)
