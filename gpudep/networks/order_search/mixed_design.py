"""The features of a mixed table, and the covariance matrix of a family's features."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudep.networks.features import build_features
from gpudep.networks.kinds import Kind
from gpudep.runtime.jit import helper, inline

NOMINAL, ORDINAL, NUMERIC = range(3)  # The indices of `Kind`.
LINEAR, FLEXIBLE = range(2)  # The rows of `MixedDesign.widths`.


class MixedDesign(NamedTuple):
    features: np.ndarray  # [feature, row], standardised
    covariance: np.ndarray  # Of all features.
    kinds: np.ndarray
    starts: np.ndarray  # Each variable's first feature.
    widths: np.ndarray  # [LINEAR or FLEXIBLE, variable]: the number of features to use.
    selected: np.ndarray  # Scratch: the features of one family.
    factor: np.ndarray  # Scratch: the Cholesky factor of their covariance matrix.


def build_design(values: np.ndarray, kinds: Sequence[Kind], max_parents: int) -> MixedDesign:
    blocks = [
        build_features(row, kind, flexible=True) for row, kind in zip(values, kinds, strict=True)
    ]
    kind_indices = np.array([list(Kind).index(kind) for kind in kinds])
    widths = np.array([len(block) for block in blocks])
    features = np.vstack(blocks)
    capacity = np.sort(widths)[-max_parents - 1 :].sum()
    return MixedDesign(
        features,
        features @ features.T / values.shape[1],
        kind_indices,
        widths.cumsum() - widths,
        np.array([np.where(kind_indices == NOMINAL, widths, 1), widths]),
        np.empty(capacity, np.int64),
        np.empty((capacity, capacity)),
    )


@inline
def select_features(design: MixedDesign, count: int, variable: int, width: int) -> int:
    """Append the first `width` features of `variable` to the `count` selected ones."""
    for offset in range(width):
        design.selected[count + offset] = design.starts[variable] + offset
    return count + width


@inline
def factor_selected(design: MixedDesign, count: int) -> None:
    """Factor the covariance matrix of the selected features, with a ridge of 1/n."""
    for row in range(count):
        covariances = design.covariance[design.selected[row]]
        for column in range(row + 1):
            design.factor[row, column] = covariances[design.selected[column]]
    factor_in_place(design.factor, count, 1 / design.features.shape[1])


@helper
def factor_in_place(matrix: np.ndarray, size: int, ridge: float) -> None:
    """Replace the lower triangle of `matrix` by the Cholesky factor of `matrix` + `ridge`·I."""
    for row in range(size):
        for column in range(row + 1):
            entry = matrix[row, column]
            for earlier in range(column):
                entry -= matrix[row, earlier] * matrix[column, earlier]
            if column < row:
                matrix[row, column] = entry / matrix[column, column]
            else:
                matrix[row, row] = math.sqrt(max(entry, 0.0) + ridge)


@inline
def compute_parameter_cost(design: MixedDesign, parameter_count: int) -> float:
    """Return the Occam factor, in nats, of parameters that share one row's worth of variance."""
    return parameter_count / 2 * math.log(1 + design.features.shape[1] / max(parameter_count, 1))
