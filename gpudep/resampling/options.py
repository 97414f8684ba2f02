"""The options that every test and screen takes, and what identifies a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gpudep.resampling.checkpoint.store import CheckpointPath, read_saved_seed
from gpudep.resampling.stopping import Plan
from gpudep.runtime.seeds import Rng, resolve_seed


@dataclass(frozen=True)
class RunOptions:
    """`independence_test` documents these."""

    method: str = "auto"
    n_resamples: int | None = None
    rng: Rng = None
    backend: str | None = None
    client: Any = None
    checkpoint: CheckpointPath = None

    @cached_property
    def seed(self) -> int:
        """Without `rng`, an existing checkpoint supplies the seed."""
        return resolve_seed(read_saved_seed(self.checkpoint) if self.rng is None else self.rng)

    def make_plan(self, first_check: int | None) -> Plan:
        return Plan.from_method(self.method, self.n_resamples, first_check)


class Identity(NamedTuple):
    """Whatever determines a study's results, besides its method and seed.

    A checkpoint stores these names and values, and resumes only if they match.
    """

    function: str
    data: Mapping[str, Any]
    settings: Mapping[str, Any] = {}  # A screen also reports these in `attrs["options"]`.
    revision: str | None = None  # why checkpoints of release 0.1.0 do not apply to this study

    def to_dict(self) -> dict[str, Any]:
        return {"function": self.function, **self.data, **self.settings, "revision": self.revision}
