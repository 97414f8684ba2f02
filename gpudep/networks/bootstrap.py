"""Edge frequencies over bootstrap resamples of the rows."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpudep.networks.orientation import PartialDag
from gpudep.runtime.progress import show_progress
from gpudep.runtime.threads import map_parallel
from gpudep.settings import get_memory_budget, get_thread_count, options

type Edges = list[tuple[int, int, bool]]


def learn_replicates(
    learn: Callable[[pd.DataFrame], PartialDag],
    table: pd.DataFrame,
    count: int,
    seed: int,
    client: Any,
) -> list[Edges]:
    """Return the graphs of `count` bootstrap samples, from threads or from Dask workers."""
    learn_replicate = partial(_learn_replicate, learn, table, seed)
    completed_counts = iter(range(1, count + 1))
    with show_progress("Bootstrap") as set_progress:

        def report_completion() -> None:
            set_progress(next(completed_counts) / count)

        def learn_locally(replicate: int) -> Edges:
            edges = learn_replicate(replicate)
            report_completion()
            return edges

        if client is not None:
            from gpudep.resampling.dask_map import map_on_workers

            return map_on_workers(client, learn_replicate, range(count), report_completion)
        with options(memory=max(1, get_memory_budget() // min(count, get_thread_count()))):
            return map_parallel(learn_locally, range(count))


def _learn_replicate(
    learn: Callable[[pd.DataFrame], PartialDag], table: pd.DataFrame, seed: int, replicate: int
) -> Edges:
    rows = np.random.default_rng([seed, replicate]).integers(len(table), size=len(table))
    with options(progress=False):
        return learn(table.take(rows)).list_edges()


class EdgeFrequencies:
    """The edges of the graphs learned from the bootstrap samples of a table."""

    def __init__(self, graphs: list[Edges]) -> None:
        self._count = len(graphs)
        self._half_counts: Counter[tuple[int, int]] = Counter()  # Each edge adds two counts.
        for graph in graphs:
            for a, b, directed in graph:
                self._half_counts.update([(a, b), (a, b) if directed else (b, a)])

    def compute_fractions(self, pairs: Sequence[Sequence[int]]) -> dict[str, np.ndarray]:
        """Return each pair's edge frequency, and the fraction of its edges in this direction."""
        forward = np.array([self._half_counts[a, b] for a, b in pairs], float)
        both = forward + [self._half_counts[b, a] for a, b in pairs]
        direction = forward / np.where(both > 0, both, np.nan)
        return {"frequency": both / (2 * self._count), "direction": direction}

    def to_frame(self, names: Sequence[Hashable]) -> pd.DataFrame:
        """Return every joined pair in its more frequent direction, by descending frequency."""
        half_counts = self._half_counts
        pairs = [
            (a, b)
            for a, b in sorted(half_counts)
            if (half_counts[a, b], b) > (half_counts[b, a], a)
        ]
        endpoints = pd.DataFrame(
            [(names[a], names[b]) for a, b in pairs], columns=["source", "target"]
        )
        table = endpoints.assign(**self.compute_fractions(pairs))
        return table.sort_values("frequency", ascending=False, kind="stable", ignore_index=True)
