"""Calls of the caller's statistic, with checks of its result and a measurement of its memory."""

import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.custom.samples import Data, list_arrays, map_arrays
from gpudep.errors import InputError
from gpudep.runtime.device_arrays import Array, is_on_device

type StatisticFunction = Callable[[Any, Any, Any], Any]

_OVERHEAD_BYTES = 32  # per row and per test of a draw, for permuting, comparing and scoring


@dataclass(frozen=True)
class Evaluator:
    function: StatisticFunction
    data: Data
    test_count: int | None = None  # None until the first call has determined it

    def compute_statistics(
        self, backend: Backend, labels: Array, columns: np.ndarray | None = None
    ) -> Array:
        """Return the statistics of `labels` as (tests, draws), from all `columns` by default."""
        xp = backend.xp
        data = map_arrays(lambda array: _make_read_only(backend.to_device(array)), self.data)
        if columns is not None:
            data = data.take(xp.asarray(columns), axis=1)  # type: ignore[union-attr]
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN is reported with its test.
            values = self.function(data, labels, xp)
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        if isinstance(values, list | tuple) and any(map(is_on_device, values)):
            values = xp.stack(values)
        test_count = self.test_count if columns is None else len(columns)
        return xp.asarray(_validate_result(values, test_count, len(labels)))

    def estimate_draw_bytes(self, backend: Backend, labels: np.ndarray, test_count: int) -> float:
        """Estimate the memory that each further draw of a block takes."""
        overhead = _OVERHEAD_BYTES * (len(labels) + test_count)
        if backend.name != "cpu":  # Assume that the statistic broadcasts the data over the draws.
            return overhead + 16 * sum(array.size for array in list_arrays(self.data))
        small, large = (
            _measure_peak_bytes(self.compute_statistics, backend, np.tile(labels, (draw_count, 1)))
            for draw_count in (1, 3)
        )
        return overhead + max(0, large - small) / 2


def _make_read_only(array: Array) -> Array:
    """Return a read-only view if possible, since a change to `array` would affect later draws."""
    if is_on_device(array):
        return array
    view = array.view()
    view.flags.writeable = False
    return view


def _validate_result(result: Any, test_count: int | None, draw_count: int) -> Array:
    expected = f"an array of shape (tests, draws) = ({test_count or 'tests'}, {draw_count})"
    try:
        values = result if is_on_device(result) else np.asarray(result)
    except ValueError as error:
        raise InputError(f"statistic must return {expected}: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"statistic must return real numbers in {expected}, but returned "
            f"{type(result).__name__} with the dtype {values.dtype}."
        )
    if values.shape != (test_count or (values.size // draw_count or 1), draw_count):
        hint = ""
        if values.shape == (draw_count,):
            hint = "For one test, return result[None]."
        elif values.ndim == 2 and len(values) == draw_count:
            hint = "Transpose the result."
        raise InputError(
            f"statistic must return {expected}, but returned the shape {values.shape}.", hint=hint
        )
    return values


def _measure_peak_bytes(function: Callable[..., Any], *arguments: Any) -> int:
    """Return the peak allocation of a call. NumPy reports its arrays to tracemalloc."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        baseline, _ = tracemalloc.get_traced_memory()
        function(*arguments)
        return tracemalloc.get_traced_memory()[1] - baseline
    finally:
        if not was_tracing:
            tracemalloc.stop()
