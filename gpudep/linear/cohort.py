"""The samples that are complete for a target, shared by all targets that have the same ones."""

import hashlib
from functools import cached_property, partial

import numpy as np

from gpudep.linear.draws import DrawCache, permute_rows
from gpudep.linear.projection import make_projection
from gpudep.linear.variance import ScaleModel
from gpudep.runtime.seeds import derive_key

_RNG_STREAM = "linear"  # hashed into the RNG key


class Cohort:
    def __init__(
        self,
        is_member: np.ndarray,
        covariates: np.ndarray,
        strata: np.ndarray,
        seed: int,
        cache_bytes: float,
    ) -> None:
        samples = np.flatnonzero(is_member)
        self.samples = samples[np.argsort(strata[samples], kind="stable")]
        starts = np.unique(strata[self.samples], return_index=True)[1]
        covariates = covariates[:, self.samples]
        self.projection, self.is_independent = make_projection(
            covariates, np.append(starts, len(samples))
        )
        self._covariates = covariates[self.is_independent]
        # Shared permutations keep the dependence between targets, but only on the same samples.
        self.key = derive_key(seed, _RNG_STREAM, hash_array(self.samples))
        self._permutations = DrawCache(cache_bytes)

    @cached_property
    def scale_model(self) -> ScaleModel:
        return ScaleModel(self._covariates)

    def get_permutations(self, draws: range) -> np.ndarray:
        permute = partial(permute_rows, self.projection.bounds, self.key)
        return self._permutations.get_block(draws, 4 * len(self.samples), permute)


def hash_array(values: np.ndarray) -> str:
    return hashlib.sha256(values.astype("<i8")).hexdigest()
