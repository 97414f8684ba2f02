"""The options that run a command on Dask workers."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, Any

from gpudep.cli.options import MACHINE, option
from gpudep.errors import InputError


@dataclass(frozen=True)
class ClusterOptions:
    scheduler: Annotated[
        str | None, option("Run on the workers of this Dask scheduler.", "ADDRESS", MACHINE)
    ] = None
    workers: Annotated[
        int | None, option("Run on this many local Dask processes.", "N", MACHINE, min=1)
    ] = None

    def __post_init__(self) -> None:
        if self.scheduler and self.workers:
            raise InputError("Give --scheduler or --workers, but not both.")
        if (self.scheduler or self.workers) and not find_spec("distributed"):
            raise InputError("--scheduler and --workers need Dask: install gpudep[dask].")

    def open_client(self) -> Any:
        if not (self.scheduler or self.workers):
            return nullcontext()
        from distributed import Client

        local = {
            "n_workers": self.workers,
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
            "silence_logs": logging.ERROR,
        }
        try:
            return Client(self.scheduler) if self.scheduler else Client(**local)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach the Dask scheduler: {error}") from error
