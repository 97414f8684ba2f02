"""The competitive test: whether a set's genes change more than the other genes of the data.

A gene's magnitude is the norm of its coordinates in the model's basis. The statistic is the set's
mean magnitude, standardised by those of all genes. Every draw recomputes it, so that the p-value
accounts for the correlation within the set.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.types import DRAWS_PER_TILE, Sets
from gpudep.edge_count.sets import concatenate_sets, make_sets, select_sets, sum_by_set
from gpudep.errors import check_count
from gpudep.pathways.comparison import GroupComparison, compact_sets
from gpudep.pathways.model import LinearModel
from gpudep.pathways.regression import FLOAT32_TOLERANCE
from gpudep.resampling.batch import Batch, Cost
from gpudep.resampling.counting import Counts, LocalCounter, count_draws
from gpudep.resampling.stopping import Plan
from gpudep.results.multiple_testing import adjust_benjamini_hochberg
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.seeds import derive_key

_DEFAULT_DRAWS = 1_999
_MAX_DRAWS = 99_999  # They are made in this process, and are not checkpointed.
_FIRST_CHECK = 128
# The draws estimate the moments of all genes from this many. The noise only widens the null
# distribution, because the observed statistic uses every gene.
_BACKGROUND_SIZE = 1024
# These draws cost more than a graph statistic's, so such a screen makes them only for its hits.
_MAX_GRAPH_FDR = 0.05
_STREAM = "competitive"  # Hashed into the RNG key: changing it changes the results.


class CompetitiveResult(NamedTuple):
    pvalues: np.ndarray
    z_scores: np.ndarray  # the p-values' normal quantiles
    statistics: np.ndarray  # They rank the sets whose p-values tie.


def count_competitive_draws(n_resamples: int | None) -> int:
    if n_resamples is None:
        return _DEFAULT_DRAWS
    return min(check_count("n_resamples", n_resamples), _MAX_DRAWS)


def run_competitive_test(
    comparison: GroupComparison, set_pvalues: np.ndarray, draw_count: int, backend: Backend
) -> CompetitiveResult:
    """`set_pvalues` are those of the screen's own statistic."""
    from scipy.special import ndtri

    variables = comparison.variables
    squares = variables.summary.residual_squares * variables.factor**2
    varies = squares > 0
    magnitudes = np.linalg.norm(variables.summary.coordinates, axis=1) * variables.factor
    background = np.flatnonzero(varies)[np.argsort(squares[varies], kind="stable")]
    sizes = sum_by_set(comparison.sets, varies)
    observed = np.full(len(sizes), np.nan)
    if len(background) > 1 and (deviation := magnitudes[background].std()) > 0:
        means = sum_by_set(comparison.sets, magnitudes) / sizes.clip(1)
        is_testable = (sizes > 0) & (sizes < len(background))
        if comparison.options.statistic != "omnibus":
            is_testable &= adjust_benjamini_hochberg(set_pvalues) <= _MAX_GRAPH_FDR
        observed[is_testable] = (means - magnitudes[background].mean())[is_testable] / deviation
    # Among few arrangements ties matter, and only the same genes reproduce the observed statistic.
    if len(background) > _BACKGROUND_SIZE and not comparison.has_few_draws:
        steps = 2 * np.arange(_BACKGROUND_SIZE) + 1
        background = background[steps * len(background) // (2 * _BACKGROUND_SIZE)]

    plan = Plan("sequential", draw_count, _FIRST_CHECK)
    pvalues, z_scores = np.full((2, len(sizes)), np.nan)
    for chunk in comparison.list_chunks(len(sizes)) if np.isfinite(observed).any() else []:
        batch = _CompetitiveBatch(comparison, chunk, background, sizes[chunk], observed[chunk])
        counts = Counts.create_empty(*batch.threshold.shape)
        exit_draws = np.zeros(batch.threshold.shape, np.int64)
        count_draws(batch, plan, LocalCounter(batch, backend), counts, exit_draws, lambda: None)
        pvalues[chunk] = (1 + counts.exceedances[0]) / (1 + counts.draws)
        z_scores[chunk] = -ndtri(np.minimum(pvalues[chunk], 1 - 0.5 / (1 + counts.draws)))
    pvalues[np.isnan(observed)] = z_scores[np.isnan(observed)] = np.nan
    return CompetitiveResult(pvalues, z_scores, observed * np.sqrt(sizes))


class _CompetitiveBatch(Batch):
    draws_step = 4 * DRAWS_PER_TILE

    def __init__(
        self,
        comparison: GroupComparison,
        chunk: slice,
        background: np.ndarray,
        sizes: np.ndarray,
        observed: np.ndarray,
    ) -> None:
        self.model = comparison.model
        self.uses_rotation = comparison.uses_rotation
        self.basis = self.model.basis.astype(np.float32)
        self.covariates = self.model.covariates.astype(np.float32)
        self.key = int(derive_key(comparison.options.seed, _STREAM))
        self.sizes = sizes
        self.background_size = len(background)
        # The two last sets give the background's sum and its sum of squares.
        sets = select_sets(comparison.sets, np.arange(chunk.start, chunk.stop))
        moments = make_sets(np.full(2, len(background)), np.tile(background, 2))
        used, self.sets = compact_sets(concatenate_sets([sets, moments]))
        self.values = comparison.variables.read_residuals(used, np.float32)
        self.threshold = (observed - 10 * FLOAT32_TOLERANCE * (1 + np.abs(observed)))[None]

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        variable_count = min(len(self.values), self.background_size + self.sizes[tests].sum())
        return Cost(
            self.basis.size * (4 + variable_count / 40), 8 * self.basis.size + 20 * len(tests)
        )

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        xp = backend.xp
        if self.uses_rotation:
            bases = _draw_rotations(self.model, self.key, draws)
        else:
            permutations = backend.draw_permutations(self.model.design, self.key, draws)
            bases = backend.permute_bases(self.basis, self.covariates, permutations)
        sets: Sets = select_sets(self.sets, np.append(tests, len(self.sizes) + np.arange(2)))
        is_squared = np.arange(len(tests) + 2) == len(tests) + 1
        sums = backend.sum_projection_norms(self.values, sets, is_squared, bases)[:, : len(draws)]
        mean, mean_square = sums[-2:].astype(float) / self.background_size
        deviation = xp.sqrt(xp.maximum(mean_square - mean * mean, 1e-300))
        return [(sums[:-2].astype(float) / xp.asarray(self.sizes[tests, None]) - mean) / deviation]

    def compute_asymptotic_pvalues(self) -> Any:
        raise NotImplementedError("The competitive statistic has no large-sample distribution.")


def _draw_rotations(model: LinearModel, key: int, draws: range) -> np.ndarray:
    """Return uniformly rotated bases, in the layout of `Backend.permute_bases`."""
    rank, n = model.basis.shape
    step = _CompetitiveBatch.draws_step  # Each block of this many draws has its own generator.
    noise = np.concatenate(
        [
            np.random.default_rng([key, block]).standard_normal((step, n, rank))
            for block in range(draws.start // step, -(-draws.stop // step))
        ]
    )[draws.start % step :][: len(draws)]
    nuisance = model.make_nuisance_basis()
    bases = np.linalg.qr(noise - nuisance.T @ (nuisance @ noise)).Q
    bases = np.pad(bases, ((0, -len(draws) % DRAWS_PER_TILE), (0, 0), (0, 0)))
    return np.ascontiguousarray(
        bases.reshape(-1, DRAWS_PER_TILE, n, rank).transpose(0, 3, 2, 1), np.float32
    )
