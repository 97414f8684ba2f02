"""Sparse random tables, sampled by a partial Fisher-Yates shuffle of the column labels."""

from typing import Any

import numpy as np

from gpudep.backends.types import Kind
from gpudep.runtime.jit import array_helper, helper, inline
from gpudep.runtime.logarithm import log
from gpudep.runtime.random_stream import derive_stream, draw_below


@inline
def _remove_label(state: np.uint64, labels: np.ndarray, remaining: int) -> tuple[np.uint64, Any]:
    """Remove a random one of the first `remaining` entries of `labels`."""
    state, index = draw_below(state, remaining)
    label = labels[index]
    labels[index] = labels[np.uint64(remaining - 1)]
    return state, label


@array_helper
def _make_labels(columns: np.ndarray, n: int) -> np.ndarray:
    labels = np.empty(n, np.uint32)
    filled = 0
    for c in range(len(columns)):
        for _ in range(columns[c]):
            labels[filled] = c
            filled += 1
    return labels


@helper
def _compute_constants(
    kind: int, rows: np.ndarray, columns: np.ndarray, n: int
) -> tuple[np.uint64, float]:
    """Return the margins' term of the discrepancy, as an integer and a floating-point part."""
    if kind == Kind.ENTROPY:
        constant = n * log(float(n))
        for total in rows:
            constant -= total * log(float(total))
        for total in columns:
            constant -= total * log(float(total))
        return np.uint64(0), constant
    # Σr² Σc² / n. Its integer part may wrap around, which cancels in every draw's sum.
    a = b = np.uint64(0)
    for total in rows:
        a += np.uint64(total * total)
    for total in columns:
        b += np.uint64(total * total)
    size = np.uint64(n)
    rest = (a % size) * (b % size)
    return (a // size) * b + (a % size) * (b // size) + rest // size, (rest % size) / size


@array_helper
def sample_sparse_discrepancies(
    kind: int,
    key: np.uint64,
    first_draw: int,
    rows: np.ndarray,
    columns: np.ndarray,
    n: int,
    increments: np.ndarray,
    out: np.ndarray,
) -> None:
    """Accumulate Σφ(o) and Σ o r c one observation at a time, without storing a table."""
    initial_labels, labels = _make_labels(columns, n), np.empty(n, np.uint32)
    integer_part, rest = _compute_constants(kind, rows, columns, n)
    column_weight = np.empty(len(columns))
    for c in range(len(columns)):
        column_weight[c] = 1.0 / columns[c] if kind == Kind.PEARSON else 1.0
    # A cell's count is its column's counter minus the row's base, so no counter needs a reset.
    counters, base = np.zeros(len(columns), np.uint64), np.uint64(0)
    for draw in range(len(out)):
        state = derive_stream(key, first_draw + draw)
        for i in range(n):
            labels[i] = initial_labels[i]
        remaining, nonlinear, linear = n, 0.0, np.uint64(0)
        for r in range(len(rows) - 1, -1, -1):
            row_nonlinear, row_linear = 0.0, 0
            for _ in range(rows[r]):
                if r:
                    state, c = _remove_label(state, labels, remaining)
                else:  # The largest row gets the remainder.
                    c = labels[np.uint64(remaining - 1)]
                remaining -= 1
                counter = max(counters[c], base)
                counters[c] = counter + np.uint64(1)
                row_nonlinear += increments[counter - base] * column_weight[c]
                row_linear += columns[c]
            base += np.uint64(rows[r])
            nonlinear += row_nonlinear / rows[r] if kind == Kind.PEARSON else row_nonlinear
            linear += np.uint64(row_linear) * np.uint64(rows[r])
        out[draw] = _finish_discrepancy(kind, n, nonlinear, linear, integer_part, rest)


@inline
def _finish_discrepancy(
    kind: int, n: int, nonlinear: float, linear: np.uint64, integer_part: np.uint64, rest: float
) -> float:
    if kind == Kind.ENTROPY:
        return nonlinear + rest
    if kind == Kind.PEARSON:
        return n * (nonlinear - 1.0)
    scaled = np.int64(np.uint64(n) * np.uint64(nonlinear) - linear - linear + integer_part)
    squares = (scaled + rest) / n
    if kind == Kind.SQUARES:
        return squares
    return squares - 4.0 * (np.int64(linear - integer_part) - rest) / (n * (n - 2.0))


@array_helper
def add_sparse_tables(
    key: np.uint64,
    first_draw: int,
    rows: np.ndarray,
    columns: np.ndarray,
    n: int,
    row_offsets: np.ndarray,
    column_offsets: np.ndarray,
    tables: np.ndarray,
) -> None:
    initial_labels, labels = _make_labels(columns, n), np.empty(n, np.uint32)
    for draw in range(len(tables)):
        state, remaining = derive_stream(key, first_draw + draw), n
        for i in range(n):
            labels[i] = initial_labels[i]
        for r in range(len(rows) - 1, -1, -1):
            for _ in range(rows[r]):
                last = labels[remaining - 1]
                state, c = _remove_label(state, labels, remaining) if r else (state, last)
                remaining -= 1
                tables[draw, row_offsets[r] + column_offsets[c]] += 1
