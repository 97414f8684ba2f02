"""A cohort's genes as imputed and scaled variables, read in blocks to bound the memory."""

import numpy as np

from gpudep.choices import SCALES
from gpudep.edge_count.grouping import Grouping
from gpudep.errors import check_choice
from gpudep.pathways.cohort import Cohort
from gpudep.pathways.missing import plan_imputation
from gpudep.pathways.model import LinearModel
from gpudep.pathways.residuals import VariableSummary, residualize_rows
from gpudep.runtime.jit import kernel
from gpudep.runtime.threads import map_parallel

_BLOCK_VALUES = 2**17


class ScaledVariables:
    """The genes in some of a cohort's samples. Scaling is independent of the labels."""

    def __init__(
        self,
        cohort: Cohort,
        samples: np.ndarray,
        grouping: Grouping,
        model: LinearModel,
        scale: str,
        is_residual: bool,
    ) -> None:
        """With `is_residual`, the variables are the residuals on the strata and covariates."""
        check_choice("scale", scale, SCALES)
        self.cohort = cohort
        self.samples = samples
        self.model = model
        self.ranked = scale == "rank"
        self.is_residual = is_residual
        count = cohort.layer_offsets[-1]
        self.summary = VariableSummary.allocate(count, model)
        self.imputations = [
            plan_imputation(layer.matrix, layer.rows[samples], layer.genes, grouping)
            for layer in cohort.layers
        ]
        self.missing_count = sum(imputation.missing_count for imputation in self.imputations)

        def summarise_block(block: slice) -> None:
            values = self.read_unscaled(np.arange(block.start, block.stop))
            for column, part in zip(self.summary, residualize_rows(values, model), strict=True):
                column[block] = part

        map_parallel(summarise_block, self._list_blocks(count))
        self.between_squares = np.square(self.summary.coordinates).sum(axis=1)
        squares = self.summary.residual_squares if is_residual else self.summary.centred_squares
        self.factor = np.ones(count)
        if scale in ("soft", "sd"):
            first = cohort.layer_offsets
            for layer in map(slice, first[:-1], first[1:]):
                deviation = np.sqrt(squares[layer] / (len(samples) - 1))
                self.factor[layer] = compute_factors(deviation, scale == "soft")
        # A power of two scales all values exactly into -1 to 1, as the graphs require.
        largest = np.sqrt(squares) if is_residual else self.summary.largest
        self.factor *= 2.0 ** -np.frexp((self.factor * largest).max(initial=0))[1]

    def read_scaled(self, variables: np.ndarray) -> np.ndarray:
        """Return ascending `variables` as (variables, samples) from -1 to 1."""
        return self._read_blocks(variables, self.is_residual, np.float64)

    def read_residuals(self, variables: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Return the scaled residuals of ascending `variables`, whatever `is_residual` is."""
        return self._read_blocks(variables, True, dtype)

    def _read_blocks(self, variables: np.ndarray, is_residual: bool, dtype: type) -> np.ndarray:
        values: np.ndarray = np.empty((len(variables), len(self.samples)), dtype)

        def read_block(block: slice) -> None:
            unscaled = self.read_unscaled(variables[block])
            if is_residual:
                residualize_rows(unscaled, self.model)
            np.multiply(unscaled, self.factor[variables[block], None], out=values[block])

        map_parallel(read_block, self._list_blocks(len(variables)))
        return values

    def _list_blocks(self, count: int) -> list[slice]:
        step = max(8, _BLOCK_VALUES // len(self.samples))
        return [slice(start, min(count, start + step)) for start in range(0, count, step)]

    def read_unscaled(self, variables: np.ndarray) -> np.ndarray:
        """Return ascending `variables` as (variables, samples), imputed but not scaled."""
        values = np.empty((len(variables), len(self.samples)))
        first = self.cohort.layer_offsets
        stops = np.searchsorted(variables, first)
        for index, layer in enumerate(self.cohort.layers):
            span = slice(stops[index], stops[index + 1])
            genes = variables[span] - first[index]
            _gather_genes(layer.matrix, layer.rows[self.samples], genes, values[span])
            self.imputations[index].write_replacements(genes, values[span])
        if self.ranked:
            from scipy.stats import rankdata

            values[:] = rankdata(values, axis=1)
        return values


def compute_factors(deviation: np.ndarray, soft: bool) -> np.ndarray:
    """Adding the median deviation avoids amplifying the noise of nearly constant genes."""
    varies = deviation > 0
    typical = np.median(deviation[varies]) if soft and varies.any() else 0.0
    return 1 / np.where(varies, deviation + typical, np.inf)


@kernel
def _gather_genes(matrix: np.ndarray, rows: np.ndarray, genes: np.ndarray, out: np.ndarray) -> None:
    """Copy in tiles, which suits either memory order."""
    for top in range(0, len(rows), 128):
        for g in range(len(genes)):
            gene = np.uint64(genes[g])
            target = out[g, top : top + 128]
            for i in range(len(target)):
                target[i] = matrix[np.uint64(rows[np.uint64(top + i)]), gene]
