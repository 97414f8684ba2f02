"""Swaps of the partners of two rows, for multilevel splitting: one warp for each particle."""

import numpy as np

from gpudep.backends.cuda.launch import WARP, launch_kernel
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.types import MatrixPairs, PairingChain, VectorPairs


def move_pairings(
    chain: PairingChain,
    pairs: VectorPairs | MatrixPairs,
    orders: np.ndarray,
    products: np.ndarray,
    level: float,
    key: int,
) -> tuple[np.ndarray, np.ndarray]:
    particles = upload(orders), upload(products)
    arrays = list(map(get_resident, pairs))
    if isinstance(pairs, VectorPairs):
        variants = len(pairs.values), *arrays, *[None] * len(MatrixPairs._fields)
    else:
        variants = 0, *[None] * len(VectorPairs._fields), *arrays
    launch_kernel(
        *("pairings.move_particles", len(orders), WARP),
        *map(get_resident, (chain.bounds, chain.cells, chain.swappable, chain.weight)),
        *(len(chain.swappable), chain.step_count, chain.root, *variants),
        *(level, key, orders.shape[1], products.shape[1], *particles),
    )
    return download(particles[0]), download(particles[1])
