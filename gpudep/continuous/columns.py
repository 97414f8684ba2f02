"""A table of numeric columns, and the centred distances of its pairs on their complete rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.host.sorted_distances import centre_sorted, compute_sorted_products
from gpudep.backends.types import SortedColumns, SortedDistances
from gpudep.continuous.sample import NumericSample, check_missing, read_matrix
from gpudep.errors import InputError, check_choice
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.frames import as_frame
from gpudep.inputs.labels import Labels, align_strata, sort_rows_by_stratum
from gpudep.resampling.chunks import plan_chunks
from gpudep.runtime.jit import array_helper, kernel
from gpudep.runtime.random_stream import derive_stream
from gpudep.runtime.threads import map_ranges
from gpudep.settings import get_memory_budget

_VARIABLE_BYTES = 40  # per row of a `Variables`


class Variables(NamedTuple):
    """Columns, each restricted to the rows that are complete for some pair."""

    distances: SortedColumns
    rows: np.ndarray  # int32 (variables, rows): the row at each sorted index
    indices: np.ndarray  # uint32: the inverse of `rows`
    exponent: np.ndarray  # int32 (variables, strata), as in `Variable`
    moments: np.ndarray  # (3, variables, strata), as in `centre_sorted`
    digests: np.ndarray  # uint64: a hash of each variable's values, in their row order

    def compute_products(self, pairs: np.ndarray) -> np.ndarray:
        """Return the observed inner products of pairs of variables, as (pairs, strata)."""
        products = np.empty((len(pairs), self.exponent.shape[1]))
        fill_range = partial(_fill_products, self, pairs, products)
        map_ranges(fill_range, len(pairs), 8 * self.rows.shape[1])
        return products


@dataclass(frozen=True)
class NumericColumns:
    values: np.ndarray  # (columns, rows), with the rows sorted by stratum and NaN for missing
    order: np.ndarray  # int32: each column's rows, sorted by stratum and then by value
    bounds: np.ndarray  # Stratum k is rows `bounds[k]:bounds[k + 1]`.
    patterns: np.ndarray  # per column: the first column with the same missing rows

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, strata: Labels) -> "NumericColumns":
        rows = sort_rows_by_stratum(strata)
        codes = strata.codes[rows]
        values = matrix.T.take(rows, axis=1)
        order = np.lexsort((values, np.broadcast_to(codes, values.shape))).astype(np.int32)
        first_columns: dict[bytes, int] = {}
        masks = np.packbits(np.isnan(values), axis=1)
        patterns = [first_columns.setdefault(mask.tobytes(), i) for i, mask in enumerate(masks)]
        bounds = np.flatnonzero(np.diff(codes, prepend=-1, append=-1))
        return cls(values, order, bounds, np.array(patterns))

    def plan_chunks(self, pair_count: int) -> list[slice]:
        stratum_bytes = 100 * len(self.bounds)
        variable_bytes = _VARIABLE_BYTES * self.values.shape[1] + stratum_bytes
        max_variables = len(self.values) * len(np.unique(self.patterns))
        all_fit = max_variables * variable_bytes <= get_memory_budget() / 8
        return plan_chunks(pair_count, 500 + stratum_bytes + 2 * variable_bytes * (not all_fit))

    def centre_pairs(self, pairs: np.ndarray, unbiased: bool) -> tuple[Variables, np.ndarray]:
        """Return the variables of `pairs` of columns, and the pairs as indices of those."""
        column_count, row_count = self.values.shape
        encoded = pairs * column_count + self.patterns[pairs[:, ::-1]]
        distinct, inverse = np.unique(encoded, return_inverse=True)
        shape = len(distinct), row_count
        by_stratum = len(distinct), len(self.bounds) - 1
        bounds = np.zeros((len(distinct), len(self.bounds)), np.int64)
        variables = Variables(
            SortedColumns(bounds, np.zeros(shape, np.int64), *np.zeros((3, *shape))),
            np.empty(shape, np.int32),
            np.empty(shape, np.uint32),
            np.zeros(by_stratum, np.int32),
            np.zeros((3, *by_stratum)),
            np.zeros(len(distinct), np.uint64),
        )
        table = self.values, self.order, self.bounds
        fill_range = partial(_fill_variables, *table, distinct, unbiased, variables)
        map_ranges(fill_range, len(distinct), 30 * row_count)
        return variables, inverse

    def extract_sample(self, pair: np.ndarray) -> NumericSample:
        values = self.values[pair]
        complete = np.flatnonzero(~np.isnan(values).any(axis=0))
        bounds = np.unique(np.searchsorted(complete, self.bounds))
        return NumericSample([column[complete, None] for column in values], bounds, 0)


def read_columns(data: Any, given: Any, missing: str) -> tuple[NumericColumns, pd.Index]:
    """Return the columns of `data` other than those that `given` names, and their names."""
    check_choice("missing", missing, ["omit", "raise"])
    source = ColumnSource(data, missing)
    limits.ROWS.check(source.rows.n)
    strata = align_strata(source.rows, source.pop_columns(given) or given, missing)
    if not len(source):
        raise InputError("The table has no columns besides the strata.")
    frame = as_frame(source.read_block(source.positions), "data").set_axis(source.names, axis=1)
    matrix = read_matrix(frame, "data")
    for index in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
        name = f"Column {str(frame.columns[index])!r}"
        if np.isinf(matrix[:, index]).any():
            raise InputError(f"{name} holds an infinite value. Remove it or mark it as missing.")
        check_missing(np.isnan(matrix[:, index]), name, missing)
    return NumericColumns.from_matrix(matrix, strata), frame.columns


@array_helper
def _get_distances(variables: Variables, index: int, bounds: np.ndarray) -> SortedDistances:
    columns = variables.distances
    rows = variables.rows[index]
    return SortedDistances(
        bounds, rows, columns.values[index], columns.sums[index], columns.offsets[index]
    )


@kernel
def _fill_variables(
    values: np.ndarray,
    order: np.ndarray,
    strata: np.ndarray,
    encoded: np.ndarray,
    unbiased: bool,
    variables: Variables,
    start: int,
    stop: int,
) -> None:
    moments = np.empty((3, 1))
    for variable in range(start, stop):
        column = encoded[variable] // len(values)
        partner = values[encoded[variable] % len(values)]
        bounds = variables.distances.bounds[variable]
        size = 0
        digest = np.uint64(0)
        for stratum in range(len(strata) - 1):
            for row in order[column, strata[stratum] : strata[stratum + 1]]:
                if not (np.isnan(values[column, row]) or np.isnan(partner[row])):
                    variables.rows[variable, size] = row
                    variables.indices[variable, row] = size
                    size += 1
            bounds[stratum + 1] = size
            if size == bounds[stratum]:
                continue
            distances = _get_distances(variables, variable, bounds[stratum : stratum + 2])
            exponent = variables.exponent[variable, stratum : stratum + 1]
            centre_sorted(values[column], distances, unbiased, exponent, moments)
            for moment in range(3):
                variables.moments[moment, variable, stratum] = moments[moment, 0]
        for index in range(size):
            value = variables.distances.values[variable, index]
            variables.distances.floats[variable, index] = value
            digest += derive_stream(np.uint64(value), variables.rows[variable, index])
        variables.digests[variable] = digest


@kernel
def _fill_products(
    variables: Variables, pairs: np.ndarray, products: np.ndarray, start: int, stop: int
) -> None:
    for pair in range(start, stop):
        x = pairs[pair, 0]
        y = pairs[pair, 1]
        bounds = variables.distances.bounds[x]
        compute_sorted_products(
            _get_distances(variables, x, bounds),
            _get_distances(variables, y, bounds),
            variables.indices[y : y + 1],
            products[pair : pair + 1],
        )
