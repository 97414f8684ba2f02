"""One comparison, the overall one or a contrast, over all the gene sets."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU
from gpudep.backends.types import Sets
from gpudep.edge_count.batch import GraphBatch, GraphTest
from gpudep.edge_count.graph import GraphConfig
from gpudep.edge_count.grouping import Grouping
from gpudep.edge_count.selection import FilteredGraphBatch
from gpudep.edge_count.sets import select_sets
from gpudep.edge_count.statistics import count_terms
from gpudep.errors import Hint, InputError
from gpudep.pathways.cohort import Cohort
from gpudep.pathways.model import LinearModel, fit_model
from gpudep.pathways.regression import RegressionBatch
from gpudep.pathways.rotation import RotationBatch, make_error_maker
from gpudep.pathways.variables import ScaledVariables
from gpudep.resampling.batch import Batch
from gpudep.settings import get_memory_budget

_MAX_CHUNK_SETS = 8192  # large enough to share the genes' terms, small enough to report progress
_MIN_PERMUTATION_SPLITS = 10_000  # With fewer, rotation replaces permutation where it is valid.
_MAX_ROTATION_IMBALANCE = 3.0  # of the groups' sizes, or of a squared score to their mean
_MIN_GRAPH_SPLITS = 1_000  # With fewer, the graph's components would only cost power.
_MAX_GRAPH_ARRANGEMENTS = 250_000
_MAX_LEVERAGE = 1 - 1e-6


class ComparisonOptions(NamedTuple):
    k: int = 5
    statistic: str = "omnibus"
    scale: str = "soft"
    select: float | None = None
    mst: str = "auto"
    seed: int = 0
    method: str = "auto"


class GroupComparison:
    """Each contrast has separate samples, scaling and graphs: the pooled graph is not valid.

    A comparison permutes labels if it can, which is exact. With covariates or a numeric outcome it
    uses regression, and with too few arrangements rotation.
    """

    def __init__(
        self,
        cohort: Cohort,
        groups: np.ndarray,
        sets: Sets,
        options: ComparisonOptions,
        contrast_name: str = "",
    ) -> None:
        """`groups` is -1 for the cohort's samples that are excluded."""
        self.cohort = cohort
        self.sets = sets
        self.options = options
        self._target_name = "The group" if cohort.response is None else "The outcome"
        self._target_name += f" in the contrast {contrast_name!r}" * bool(contrast_name)
        samples = np.flatnonzero(groups >= 0)
        self._select_samples(groups, samples)
        self.split_count = self._count_splits()
        self.uses_rotation = self._can_rotate()
        self.uses_regression = bool(self.model.basis.size) and not self.uses_rotation
        self.uses_regression &= cohort.response is not None or bool(self.model.terms)
        if self.uses_regression:
            _check_regression_options(options)
            limit = (
                limits.ADJUSTED_SAMPLES if self.model.has_nuisance else limits.REGRESSION_SAMPLES
            )
            limit.check(len(samples))
        if self.uses_rotation or self.uses_regression:
            is_informative = self.model.compute_leverages() < _MAX_LEVERAGE
            if self.uses_rotation and cohort.response is None:
                is_informative &= self.grouping.mixed[self.grouping.strata]
            if not is_informative.all():
                samples = samples[is_informative]
                self._select_samples(groups, samples)
        self.config = GraphConfig.from_options(
            len(samples), options.k, "euclidean", options.mst, options.seed
        )
        is_residual = self.uses_rotation or self.uses_regression
        self.variables = ScaledVariables(
            cohort, samples, self.grouping, self.model, options.scale, is_residual
        )
        if self.uses_rotation:
            residuals = self.variables.read_residuals(np.arange(len(self.variables.factor)))
            self._background_squares = np.square(residuals @ make_error_maker(self.model)).sum(0)

    def _select_samples(self, groups: np.ndarray, samples: np.ndarray) -> None:
        cohort = self.cohort
        self.groups = groups[samples]
        self.response = cohort.response and cohort.response.select_rows(samples)
        strata = cohort.strata[samples]
        self.grouping = Grouping.from_codes(self.groups, strata)
        covariates = cohort.covariates.select_rows(samples)
        self.model: LinearModel = fit_model(
            self.groups, self.response, strata, covariates, self._target_name
        )

    @property
    def has_few_draws(self) -> bool:
        """Whether random permutations often repeat the observed one."""
        return self.split_count < _MIN_PERMUTATION_SPLITS and not self.uses_rotation

    def _count_splits(self) -> float:
        """Count the arrangements within strata, except those that only rename the groups."""
        codes = self.groups if self.response is None else self.response.encode_values()
        strata = self.model.strata
        cells = np.unique(strata * (codes.max() + 1) + codes, return_counts=True)[1]
        log_count = _sum_log_factorials(np.bincount(strata)) - _sum_log_factorials(cells)
        if self.response is not None:
            log_count -= math.log(2)  # for the reversed outcome
        else:
            columns = self.grouping.cells[self.grouping.mixed].T
            repeats = Counter(column.tobytes() for column in columns if column.any())
            log_count -= _sum_log_factorials(np.array(list(repeats.values())))
        return max(1, round(math.exp(log_count))) if log_count < 40 else math.inf

    def _can_rotate(self) -> bool:
        """Rotation relies on normality, most of all where few samples determine the contrast."""
        options = self.options
        if (options.method, options.statistic, options.select) != ("auto", "omnibus", None):
            return False
        model = self.model
        rank = len(model.basis)
        if self.split_count >= _MIN_PERMUTATION_SPLITS or not 0 < rank < model.residual_df:
            return False
        if self.response is None:
            cells = self.grouping.cells[self.grouping.mixed]
            sizes = cells.sum(axis=0)[cells.any(axis=0)]
            if sizes.min() < 2 or sizes.max() > _MAX_ROTATION_IMBALANCE * sizes.min():
                return False
            # Strata that are lopsided in opposite ways balance the sizes, but not the contrast.
            return _sum_label_variance(cells) > _sum_label_variance(sizes[None]) / 2
        scores = self.response.compute_scores(model.strata)
        return bool(
            np.square(scores - scores.mean()).max() <= _MAX_ROTATION_IMBALANCE * scores.var()
        )

    def estimate_time(self, draws: float) -> float:
        """Return the nanoseconds for all sets, with `draws` summed over the sets."""
        if self.uses_rotation:
            return 0.0
        count = len(self.sets.offsets) - 1
        per_graph = self.config.estimate_time(len(self.sets.members) / max(count, 1))
        per_draw = self.model.basis.size if self.uses_regression else len(self.groups) / 5
        return count * per_graph + draws * (per_graph if self.options.select else per_draw)

    def list_chunks(self, max_sets: int = _MAX_CHUNK_SETS) -> list[slice]:
        """Return ranges of sets whose batches fit in a quarter of the memory budget."""
        term_count = count_terms(self.options.statistic, len(self.grouping.sizes))
        per_set = (32 if self.uses_regression else 8) * self.config.max_edge_count
        per_set += 60 * term_count**2 + 40 * len(self.groups) ** 2 * self.uses_rotation
        per_variable = (28 if self.uses_regression else 12) * len(self.groups)
        offsets = self.sets.offsets
        used_count = np.count_nonzero(np.bincount(self.sets.members))
        starts = [0]
        while (start := starts[-1]) < len(offsets) - 1:
            member_counts = offsets[start + 1 : start + 1 + max_sets] - offsets[start]
            variable_counts = np.minimum(member_counts, used_count)
            sizes = per_set * np.arange(1, len(member_counts) + 1) + per_variable * variable_counts
            starts.append(start + max(1, int(np.sum(sizes <= get_memory_budget() / 4))))
        return list(map(slice, starts[:-1], starts[1:]))

    def prepare_batch(self, chunk: slice, backend: Backend) -> Batch:
        options = self.options
        chunk_sets = select_sets(self.sets, np.arange(chunk.start, chunk.stop))
        used, sets = compact_sets(chunk_sets)
        values = self.variables.read_scaled(used)
        if self.uses_regression:
            adjusted = RegressionBatch(values, sets, self.model, self.config, options.seed, backend)
            # Permuted residuals have more arrangements than labels, but an outlier that matches a
            # small group by chance is no rarer for that.
            adjusted.min_pvalue = 1 / self.split_count
            return adjusted
        test = GraphTest(self.grouping, self.config, options.statistic, options.seed, True)
        if self.uses_rotation:
            graphs = GraphBatch(values, sets, test, CPU) if self.enumerates_graphs else None
            groups = self.groups if self.response is None else None
            design = self.model, groups, self._background_squares, self.split_count
            return RotationBatch(values, sets, *design, graphs)
        if options.select is None:
            return GraphBatch(values, sets, test, backend)
        batch = FilteredGraphBatch(values, sets, test, options.select)
        names = np.array(self.cohort.get_variable_names(chunk_sets.members), object)
        spans = map(slice, sets.offsets[:-1], sets.offsets[1:])
        kept = [", ".join(names[span][batch.kept[span]]) for span in spans]
        batch.columns["kept"] = np.array(kept, object)
        return batch

    @property
    def enumerates_graphs(self) -> bool:
        """Whether a rotation test has the components of the graph too."""
        return (
            self.uses_rotation
            and self.response is None
            and not self.model.terms
            and self.split_count >= _MIN_GRAPH_SPLITS
            and self.grouping.n_arrangements <= _MAX_GRAPH_ARRANGEMENTS
        )


def compact_sets(sets: Sets) -> tuple[np.ndarray, Sets]:
    """Return the variables that `sets` use, ascending, and the sets as indices into them."""
    is_used = np.bincount(sets.members) > 0
    return np.flatnonzero(is_used), Sets(sets.offsets, (np.cumsum(is_used) - 1)[sets.members])


def _sum_label_variance(cells: np.ndarray) -> float:
    """Return the sum of squares of the groups' indicators within the rows of (strata, groups)."""
    return float((cells * (1 - cells / cells.sum(axis=1, keepdims=True))).sum())


def _sum_log_factorials(counts: np.ndarray) -> float:
    return sum(math.lgamma(count + 1) for count in counts.tolist())


def _check_regression_options(options: ComparisonOptions) -> None:
    if options.statistic != "omnibus":
        conflict = Hint("{statistic}", statistic=options.statistic)
    elif options.select is not None:
        conflict = Hint("{select}")
    elif options.method == "exact":
        conflict = Hint("{method}", method=options.method)
    else:
        return
    raise InputError(
        conflict + " needs groups without covariates.",
        hint=Hint("Omit it, or bin the covariates and pass them as {given}."),
    )
