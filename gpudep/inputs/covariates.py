"""Covariates: validation, alignment, dummy coding and an orthonormal basis of their span."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_count, format_examples
from gpudep.inputs.frames import Rows, as_column, get_row_labels, split_given

# A column of unit norm lies in a span if its residual is shorter than this.
RANK_TOLERANCE = 1e-7
MIN_RESIDUAL_DF = 2  # left after fitting the covariates and the tested variable


class Covariates(NamedTuple):
    names: list[str]
    values: np.ndarray  # (rows, covariates): numbers or category codes, NaN where missing
    is_categorical: np.ndarray

    @property
    def is_complete(self) -> np.ndarray:
        """Whether each row has every covariate."""
        return ~np.isnan(self.values).any(axis=1)

    def select_rows(self, rows: np.ndarray) -> "Covariates":
        return self._replace(values=self.values[rows])

    def encode_columns(self) -> list[np.ndarray]:
        """Return each covariate as (rows, columns). The rows must be complete."""
        pairs = zip(self.values.T, self.is_categorical, strict=True)
        return [make_indicators(x) if is_categorical else x[:, None] for x, is_categorical in pairs]


def align_covariates(rows: Rows, covariates: Any) -> Covariates:
    """Align None, one column or several to `rows`. Text, booleans and categoricals are labels."""
    columns = split_given(covariates, rows.n)
    keys = list(covariates) if isinstance(covariates, Mapping) else [None] * len(columns)
    names = []
    values = np.empty((rows.n, len(columns)))
    is_categorical = np.zeros(len(columns), bool)
    for index, (key, column) in enumerate(zip(keys, columns, strict=True)):
        name = getattr(column, "name", key)
        names.append(f"covariate {index + 1}" if name is None else str(name))
        numbers, is_categorical[index] = _read_column(as_column(column, "covariates"), names[-1])
        positions = rows.find_positions(repr(names[-1]), len(numbers), get_row_labels(column))
        values[:, index] = numbers if positions is None else np.append(numbers, np.nan)[positions]
        if np.isnan(values[:, index]).all():
            raise InputError(f"The covariate {names[-1]!r} is missing in every row. Leave it out.")
    return Covariates(names, values, is_categorical)


def _read_column(column: Any, name: str) -> tuple[np.ndarray, bool]:
    series = pd.Series(column).infer_objects()
    known = series.dropna()
    if not isinstance(series.dtype, pd.CategoricalDtype):
        kind = pd.api.types.infer_dtype(known)
        if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
            numbers = series.astype("Float64").to_numpy(float, na_value=np.nan)
            if np.isinf(numbers).any():
                raise InputError(f"The covariate {name!r} is infinite in a row. Mark it missing.")
            return numbers, False
        if kind != "boolean":
            _reject_mixed_text(known, name)
    codes = pd.factorize(series)[0]
    return np.where(codes < 0, np.nan, codes), True


def _reject_mixed_text(known: pd.Series, name: str) -> None:
    """Numbers with an entry such as ">89" would otherwise become one category per value."""
    levels = pd.Series(known.unique()).astype(str)
    is_text = pd.to_numeric(levels, errors="coerce").isna()
    if (~is_text).sum() > max(10, 3 * is_text.sum()):
        entries = f"the text {format_examples(levels[is_text])}" if is_text.any() else "text"
        raise InputError(
            f"The covariate {name!r} has {len(levels):,} distinct values, stored as numbers and "
            f"{entries}. Make every entry a number or missing, or declare it categorical."
        )


def make_indicators(codes: np.ndarray) -> np.ndarray:
    """Return (rows, levels - 1): a 0/1 column for each level that occurs, except the lowest."""
    return (codes[:, None] == np.unique(codes)[1:]).astype(float)


def extend_basis(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns for the part of `columns` outside the span of `basis`.

    `basis` is orthonormal and spans the intercept. Gram-Schmidt keeps the order and the sign of
    the columns, and skips those that the earlier ones determine.
    """
    rank = basis.shape[1]
    vectors = np.vstack([basis.T, columns.T - columns.mean(axis=0)[:, None]])
    for index in range(rank, len(vectors)):
        vector = vectors[index].copy()
        norm = np.linalg.norm(vector)
        for _ in range(2):  # The second pass removes the rounding error of the first.
            vector -= (vectors[:rank] @ vector) @ vectors[:rank]
        if (residual_norm := np.linalg.norm(vector)) > RANK_TOLERANCE * norm:
            vectors[rank] = vector / residual_norm
            rank += 1
    return vectors[basis.shape[1] : rank].T


def make_basis(blocks: Sequence[np.ndarray], row_count: int) -> np.ndarray:
    """Return an orthonormal (rows, rank) basis of the intercept, which is first, and `blocks`."""
    intercept = np.full((row_count, 1), row_count**-0.5)
    columns = np.hstack([np.empty((row_count, 0)), *blocks])
    return np.hstack([intercept, extend_basis(intercept, columns)])


def check_estimable(
    blocks: Sequence[np.ndarray], names: Sequence[str], target: np.ndarray, target_name: str
) -> None:
    """Raise InputError unless the (rows, columns) `target` can be tested beside the `blocks`."""
    row_count, target_rank = target.shape
    column_count = sum(block.shape[1] for block in blocks)
    basis = make_basis(blocks, row_count)
    if basis.shape[1] + target_rank + MIN_RESIDUAL_DF > row_count:
        raise InputError(
            f"Adjusting for {format_examples(names, 5)} takes "
            f"{format_count(column_count, 'parameter')}, too many for {row_count:,} samples. Use "
            "fewer covariates, or merge the levels of categorical ones."
        )
    if extend_basis(basis, target).shape[1] < target_rank:
        sufficient = [
            name
            for name, block in zip(names, blocks, strict=True)
            if extend_basis(make_basis([block], row_count), target).shape[1] < target_rank
        ]
        raise InputError(
            f"{target_name} is determined{' in part' * (target_rank > 1)} by "
            f"{format_examples(sufficient or names, 5)}, so its effect cannot be separated from "
            "theirs. Leave out that covariate, or the samples that it separates."
        )
