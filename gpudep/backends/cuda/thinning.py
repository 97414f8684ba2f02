"""Tail probabilities of tables with at most four free cells, by systematic sampling."""

import numpy as np

from gpudep.backends.cuda.device import compute_offsets, zeros
from gpudep.backends.cuda.launch import launch_kernel
from gpudep.backends.cuda.margins import upload_margins
from gpudep.backends.cuda.table_statistics import pack_formula
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import PROBABILITY_SCALE, Formula, Margins

_THREADS = 256


def estimate_thinned_tails(
    margins: Margins, formula: Formula, thresholds: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    bin_counts = np.where(np.diff(margins.first_stratum) > 1, thresholds, 0).astype(np.int64)
    first_bin = compute_offsets(bin_counts + 1)
    size = int(first_bin[-1])
    tails = zeros(len(thresholds), np.uint64)
    launch_kernel(
        "thinning.estimate_tails",
        len(thresholds),
        _THREADS,
        *upload_margins(margins, formula.kind),
        *(pack_formula(formula), upload(thresholds), upload(depths), upload(first_bin)),
        *(zeros(size, np.uint64), zeros(2 * size, np.float64), tails),
    )
    return download(tails).view(np.int64) / PROBABILITY_SCALE
