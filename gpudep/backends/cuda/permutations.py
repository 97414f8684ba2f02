"""Permutations that many tests share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, zeros
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.planes import WordLayout, make_word_layout, to_planes
from gpudep.backends.cuda.transfers import upload
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.permutations import Design


class CudaPermutations:
    """A block of permutations. Its other layouts are computed on first use."""

    def __init__(self, design: Design, order: DeviceArray) -> None:
        self.design = design
        self.order = order  # int32 (draws, positions): the row at each position

    def compute_labels(self) -> DeviceArray:
        """Return the group of each row, as (draws, rows)."""
        dtype, bounds = _get_label_type(self.design), self.design.bounds
        groups = np.repeat(np.arange(len(bounds) - 1) % self.design.n_groups, np.diff(bounds))
        labels = empty(self.order.shape, dtype)
        arguments = self.order, upload(groups, dtype), *labels.shape, labels
        launch_threads("permutations.label_rows", labels.size, *arguments, Label=dtype)
        return labels

    @cached_property
    def words(self) -> WordLayout:
        return make_word_layout(self.design.bounds[:: self.design.n_groups])

    @cached_property
    def planes(self) -> DeviceArray:
        """For each draw, a bit plane of rows for every group but the last."""
        n_planes = np.full(len(self.order), self.design.n_groups - 1)
        return to_planes(self.compute_labels(), n_planes, self.words).bits

    @cached_property
    def slices(self) -> DeviceArray:
        """uint32 (groups, rows + 1, words of draws). The extra row, in no group, pads lists."""
        labels, (n_draws, n) = self.compute_labels(), self.order.shape
        words = ceil_div(n_draws, 32)
        slices = zeros((self.design.n_groups, n + 1, words), np.uint32)
        arguments = labels, n_draws, n, words, slices
        launch_threads("permutations.slice_labels", words * n, *arguments, Label=labels.dtype)
        return slices


def draw_permutations(design: Design, key: int, draws: range) -> CudaPermutations:
    order = empty((len(draws), len(design.order)), np.int32)
    order[:] = upload(design.order, np.int32)
    bounds = upload(design.bounds[:: design.n_groups], np.int64)
    # The kernel is latency-bound, and small blocks distribute the draws over all multiprocessors.
    arguments = bounds, len(bounds) - 1, key, draws.start, *order.shape, order
    kernel = "permutations.permute_within_strata"
    launch_kernel(
        kernel, ceil_div(len(draws), WARP), WARP, *arguments, Label=_get_label_type(design)
    )
    return CudaPermutations(design, order)


def load_permutations(design: Design, order: np.ndarray) -> CudaPermutations:
    return CudaPermutations(design, upload(order, np.int32))


def _get_label_type(design: Design) -> type:
    return np.uint8 if design.n_groups <= 256 else np.int32


class StatisticOutput(NamedTuple):
    """The last arguments of `record_statistic` in common.cuh."""

    thresholds: DeviceArray | None
    values: DeviceArray | None
    exceedances: DeviceArray | None

    @classmethod
    def allocate(cls, n_tests: int, n_draws: int, thresholds: Array | None) -> "StatisticOutput":
        if thresholds is None:
            return cls(None, empty((n_tests, n_draws), np.float64), None)
        return cls(upload(thresholds), None, zeros(n_tests, np.uint64))

    def select_tests(self, tests: slice) -> "StatisticOutput":
        return StatisticOutput(*(None if array is None else array[tests] for array in self))

    @property
    def result(self) -> DeviceArray:
        return self.values if self.exceedances is None else self.exceedances.view(np.int64)
