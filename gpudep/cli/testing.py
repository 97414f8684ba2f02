"""The options for the p-value method and for where it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from gpudep.cli.cluster import ClusterOptions
from gpudep.cli.options import MACHINE, SEED, BackendName, Method, Permutations, Seed, option


@dataclass(frozen=True)
class PvalueOptions(ClusterOptions):
    method: Method = "auto"
    permutations: Permutations = None
    seed: Seed = SEED
    backend: BackendName = None
    checkpoint: Annotated[
        Path | None, option("Save progress here, and resume from it.", "FILE", MACHINE)
    ] = None

    @contextmanager
    def open_keywords(self) -> Iterator[dict[str, Any]]:
        """Yield the keywords of every test and screen. Dask workers stop on exit."""
        with self.open_client() as client:
            yield {
                "method": self.method,
                "n_resamples": self.permutations,
                "rng": self.seed,
                "backend": self.backend,
                "checkpoint": self.checkpoint,
                "client": client,
            }
