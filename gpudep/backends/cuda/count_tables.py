"""Contingency tables from codes."""

import numpy as np

from gpudep.backends.cuda.device import compute_offsets, split_chunks
from gpudep.backends.cuda.histogram import count_rows
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.types import Codes


def count_tables(
    left: Codes, right: Codes, pairs: np.ndarray, strata: np.ndarray, n_strata: int
) -> np.ndarray:
    shapes = np.column_stack([left.levels[pairs[:, 0]], right.levels[pairs[:, 1]]])
    sizes = n_strata * shapes.prod(axis=1)
    first_cell, rows = compute_offsets(sizes), len(strata)
    counts = np.empty(first_cell[-1], np.int32)
    strata = upload(strata)
    x, y = get_resident(left.values), get_resident(right.values)
    for chunk in split_chunks(len(pairs), 40 + counts.nbytes / max(1, len(pairs))):
        start, stop = first_cell[chunk.start], first_cell[chunk.stop]
        jobs = upload(np.column_stack([pairs[chunk], shapes[chunk], first_cell[chunk] - start]))
        chunk_counts = count_rows(
            "count_tables.count_tables",
            sizes[chunk],
            rows,
            *(x, y, strata, rows, n_strata, jobs),
            Left=x.dtype,
            Right=y.dtype,
        )
        counts[start:stop] = download(chunk_counts)
    return counts
