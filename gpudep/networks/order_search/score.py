"""The interface between the search and a score.

A score is a named tuple of data and scratch buffers, and a `kernel(score, child, parents)`
that returns the log Bayes factor of those parents against none. The search calls the kernel
through a pointer, because Numba would otherwise compile it again into each of its callers.
"""

from collections.abc import Sequence

import numba
import numpy as np

from gpudep.networks.order_search.categorical_score import (
    CategoricalScore,
    score_categorical_family,
)
from gpudep.networks.order_search.gaussian_score import GaussianScore, score_gaussian_family
from gpudep.networks.order_search.mixed_score import MixedScore, score_mixed_family
from gpudep.runtime.jit import borrowing_kernel
from gpudep.runtime.numba_internals import CompileResultWAP

Score = CategoricalScore | GaussianScore | MixedScore


_KERNELS = {
    CategoricalScore: borrowing_kernel(score_categorical_family, has_pointer=True),
    GaussianScore: borrowing_kernel(score_gaussian_family, has_pointer=True),
    MixedScore: borrowing_kernel(score_mixed_family, has_pointer=True),
}
_pointers: dict[type, CompileResultWAP] = {}


def compute_log_bayes_factor(score: Score, child: int, parents: Sequence[int]) -> float:
    """Call the score's kernel from Python."""
    return _KERNELS[type(score)](score, int(child), np.array(parents, np.int32))


def get_score_pointer(score: Score) -> CompileResultWAP:
    kind = type(score)
    if kind not in _pointers:
        signature = numba.float64(numba.typeof(score), numba.int64, numba.int32[::1])
        _pointers[kind] = CompileResultWAP(_KERNELS[kind].get_compile_result(signature))
    return _pointers[kind]
