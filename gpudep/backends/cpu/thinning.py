"""Tail probabilities of tables with at most four free cells, by systematic sampling.

Each free cell takes every k-th count from a random offset, where the stride k is a fraction of its
conditional standard deviation, and the probabilities are multiplied by k. The estimate is
unbiased, and no mode of the statistic can be missed. Probabilities are added in fixed point, so
that their order does not matter. kernels/thinning.cu is the CUDA form.
"""

from typing import Any

import numpy as np

from gpudep.backends.host.discrepancy import compute_cell_term, compute_stratum_value
from gpudep.backends.host.margins import get_stratum_margins
from gpudep.backends.types import PROBABILITY_SCALE, Formula, Margins
from gpudep.runtime.exponential import exp
from gpudep.runtime.hypergeometric import compute_log_weight
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.logarithm import get_log_factorial, get_log_factorial_table
from gpudep.runtime.random_stream import derive_stream, draw_below
from gpudep.runtime.threads import map_ranges

_STRIDES = (0.01, 0.15, 0.5, 1.0)  # in standard deviations, for one to four free cells
_NEGLIGIBLE = 1e-25
_MAX_NODES = 4096  # A cell takes a few hundred counts at most.
_STRATUM_NANOSECONDS = 3e5

# A partial table. Its next cell is hypergeometric with `good`, `total` and `sample`.
_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("cell", "good", "total", "sample")),
        ("other", np.int64),  # what remains of the other free column of a 3 × 3 table, or 0
        ("key", np.uint64),
        ("discrepancy", float),
        ("depth", float),  # Σ log(probability of the mode / probability of the count)
        ("mass", float),  # Π stride * probability of the mode
    ]
)


def estimate_thinned_tails(
    margins: Margins, formula: Formula, thresholds: np.ndarray, depths: np.ndarray
) -> np.ndarray:
    pvalues = np.empty(len(thresholds))

    def fill_range(start: int, stop: int) -> None:
        factorials = get_log_factorial_table()
        _fill_tails(margins, formula, thresholds, depths, factorials, start, stop, pvalues)

    map_ranges(fill_range, len(pvalues), _STRATUM_NANOSECONDS * len(margins.size) / len(pvalues))
    return pvalues


@kernel
def _fill_tails(
    margins: Margins,
    formula: Formula,
    thresholds: np.ndarray,
    depths: np.ndarray,
    factorials: np.ndarray,
    start: int,
    stop: int,
    pvalues: np.ndarray,
) -> None:
    nodes = np.empty(_MAX_NODES, _NODE)
    for test in range(start, stop):
        first, end = margins.first_stratum[test], margins.first_stratum[test + 1]
        bin_count = int(thresholds[test]) if end - first > 1 else 0
        histogram = np.empty(bin_count + 1, np.int64)
        below = np.zeros(bin_count + 1)  # the distribution of the strata so far
        below[0] = 1.0
        scratch = np.empty(2 * bin_count + 1)
        tail = 0
        for stratum in range(first, end):
            rows, columns = get_stratum_margins(margins, stratum)
            if len(columns) > len(rows):
                rows, columns = columns, rows
            line = margins.weight[stratum], margins.shift[stratum], thresholds[test]
            key = derive_stream(margins.key[test], stratum - first)
            _list_stratum(
                formula, rows, columns, line, key, depths[test], factorials, nodes, histogram
            )
            tail += _convolve_histogram(histogram, below, scratch) if bin_count else histogram[0]
        pvalues[test] = tail / PROBABILITY_SCALE


@helper
def _convolve_histogram(histogram: np.ndarray, below: np.ndarray, sums: np.ndarray) -> int:
    """Add a stratum to `below`, and remove and return the probability that reaches the last bin."""
    bin_count = len(histogram) - 1
    low, high = 0, bin_count
    while low < high and below[low] == 0:
        low += 1
    while low < high and below[high - 1] == 0:
        high -= 1
    for i in range(len(sums)):
        sums[i] = 0.0
    source = below[low:high]
    for offset in range(bin_count + 1):
        if histogram[offset]:
            probability = histogram[offset] / PROBABILITY_SCALE
            target = sums[low + offset :]
            for i in range(len(source)):
                target[i] += probability * source[i]
    tail = 0
    for i in range(bin_count):
        below[i] = sums[i] if sums[i] > _NEGLIGIBLE else 0.0
        tail += int(sums[bin_count + i] * PROBABILITY_SCALE + 0.5)
    return tail


@inline
def _add_table(
    histogram: np.ndarray, value: float, threshold: float, node: Any, depth: float
) -> None:
    """Split a table's probability between the two bins next to `value`."""
    last = len(histogram) - 1
    if value < threshold and not last:
        return
    probability = int(node.mass * exp(-depth) * PROBABILITY_SCALE + 0.5)
    if value >= threshold:
        histogram[last] += probability
        return
    value = max(value, 0.0)
    index = int(value)
    upper = int(probability * (value - index))
    histogram[index] += probability - upper
    histogram[index + 1] += upper


@helper
def _list_stratum(
    formula: Formula,
    rows: np.ndarray,
    columns: np.ndarray,
    line: tuple[float, float, float],
    key: np.uint64,
    max_depth: float,
    factorials: np.ndarray,
    nodes: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Fill `histogram`, depth first. The smallest totals come first, and `line` maps to bins."""
    weight, shift, threshold = line
    kind = formula.kind
    free_width = len(columns) - 1
    free_count = (len(rows) - 1) * free_width
    for i in range(len(histogram)):
        histogram[i] = 0
    node = nodes[0]
    root = nodes[1]
    root.cell = root.total = 0
    for total in columns:
        root.total += total
    root.good, root.sample = columns[-1], rows[-1]
    root.other = columns[1] if free_width == 2 else 0
    root.key = key
    root.discrepancy = root.depth = 0.0
    root.mass = 1.0
    n = float(root.total)
    top = 1
    while top:
        nodes[0] = nodes[top]
        top -= 1
        good, total, sample, other = node.good, node.total, node.sample, node.other
        bad = total - good
        low, high = max(0, sample - bad), min(sample, good)
        mode = (sample + 1) * (good + 1) // (total + 2)
        peak = compute_log_weight(factorials, mode, good, bad, sample)
        log_scale = peak - get_log_factorial(factorials, total)
        for size in (good, bad, sample, total - sample):
            log_scale += get_log_factorial(factorials, size)
        size = max(float(total), 2.0)
        variance = float(sample) * good * bad * (total - sample) / (size * size * (size - 1.0))
        stride = max(1, int(_STRIDES[free_count - 1] * np.sqrt(variance) + 0.5))
        node.mass *= stride * exp(log_scale)
        first_count = mode + np.int64(draw_below(node.key, stride)[1])

        r = len(rows) - 1 - node.cell // free_width
        c = free_width - node.cell % free_width
        row, last_row = float(rows[r]), float(rows[0])
        is_leaf = node.cell == free_count - 1
        discrepancy = node.discrepancy
        if is_leaf and free_width == 2:
            discrepancy += compute_cell_term(kind, float(other), last_row * columns[2], n)
        for step in (stride, -stride):
            count = first_count + min(step, 0)
            while low <= count <= high:
                log_weight = compute_log_weight(factorials, count, good, bad, sample)
                depth = node.depth + (peak - log_weight)
                if depth > max_depth:
                    break
                running = discrepancy + compute_cell_term(kind, float(count), row * columns[c], n)
                if c == 1:  # The row's last cell is forced.
                    running += compute_cell_term(kind, float(sample - count), row * columns[0], n)
                if is_leaf:
                    rest = float(bad - sample + count)
                    running += compute_cell_term(
                        kind, float(good - count), last_row * columns[1], n
                    )
                    running += compute_cell_term(kind, rest, last_row * columns[0], n)
                    value = compute_stratum_value(formula, running, weight, shift)
                    _add_table(histogram, value, threshold, node, depth)
                else:
                    top += 1
                    child = nodes[top]
                    child.cell = node.cell + 1
                    child.good = other if free_width == 2 else good - count
                    child.other = good - count if free_width == 2 else 0
                    child.total = total - sample + other if c == 1 else bad
                    child.sample = rows[r - 1] if c == 1 else sample - count
                    child.key = derive_stream(node.key, count)
                    child.discrepancy, child.depth, child.mass = running, depth, node.mass
                count += step
