"""Inner products of two centred distance matrices, one of them permuted."""

import numpy as np

from gpudep.backends.host.distance_products import compute_products, estimate_product_nanoseconds
from gpudep.backends.types import Distances
from gpudep.runtime.permutations import Design, sample_permutations
from gpudep.runtime.threads import map_ranges


def compute_distance_products(
    fixed: Distances, permuted: Distances, design: Design, key: int, draws: range
) -> np.ndarray:
    def compute_range(start: int, stop: int) -> np.ndarray:
        order = sample_permutations(design, key, draws[start:stop])
        return compute_products(fixed, permuted, order)

    nanoseconds = estimate_product_nanoseconds(permuted)
    return np.concatenate(map_ranges(compute_range, len(draws), nanoseconds))
