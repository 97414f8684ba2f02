"""Tail probabilities of dense tables, by tempering."""

import numpy as np

from gpudep.backends.cuda.device import compute_offsets, empty
from gpudep.backends.cuda.launch import WARP, launch_kernel
from gpudep.backends.cuda.margins import upload_margins
from gpudep.backends.cuda.table_statistics import pack_formula
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import Formula, Margins


def estimate_tempered_tails(
    margins: Margins, formula: Formula, thresholds: np.ndarray, min_pvalue: float
) -> np.ndarray:
    first_cell = compute_offsets(np.diff(margins.first_row) * np.diff(margins.first_column))
    cells = empty((int(first_cell[-1]), WARP), np.int32)
    discrepancies = empty((len(margins.size), WARP), np.float64)
    estimates = empty((len(thresholds), 2), np.float64)
    launch_kernel(
        "table_tempering.estimate_tails",
        len(thresholds),
        WARP,
        *upload_margins(margins, formula.kind),
        *(pack_formula(formula), upload(thresholds), min_pvalue, upload(first_cell)),
        *(cells, discrepancies, estimates),
    )
    return download(estimates)
