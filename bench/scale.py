"""A long study on local Dask workers, for comparing numbers of workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import gpudep


@contextmanager
def screen_on_workers(
    workers: int, n_resamples: int = 75_000
) -> Iterator[Callable[[], pd.DataFrame]]:
    """Yield a call that screens 6,000 features, once its single-threaded workers are warm.

    The default is meant to keep one worker busy for about half a minute.
    """
    rng = np.random.default_rng(0)
    data, target = rng.integers(3, size=(2000, 6000), dtype=np.int8), rng.integers(2, size=2000)
    screen = partial(
        gpudep.screen_features, data, target, method="permutation", rng=0, backend="cpu"
    )
    cluster = LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        client.run(_warm_up)
        yield partial(screen, n_resamples=n_resamples, client=client)


def _warm_up() -> None:
    """Import the library and load its kernels."""
    data = np.random.default_rng(0).integers(3, size=(2000, 8), dtype=np.int8)
    gpudep.screen_features(data, 0, method="permutation", rng=0, backend="cpu")
