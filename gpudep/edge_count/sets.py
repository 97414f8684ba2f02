"""Ragged lists of variables."""

import numpy as np

from gpudep.backends.types import Sets
from gpudep.runtime.jit import kernel


def make_sets(sizes: np.ndarray, members: np.ndarray) -> Sets:
    return Sets(np.concatenate([[0], np.cumsum(sizes)]), members)


def make_singletons(variables: np.ndarray) -> Sets:
    return Sets(np.arange(len(variables) + 1), variables)


def concatenate_sets(parts: list[Sets]) -> Sets:
    sizes = np.concatenate([np.diff(part.offsets) for part in parts])
    return make_sets(sizes, np.concatenate([part.members for part in parts]))


def select_sets(sets: Sets, indices: np.ndarray) -> Sets:
    sizes = np.diff(sets.offsets)[indices]
    stops = np.cumsum(sizes)
    slots = np.arange(sizes.sum()) + np.repeat(sets.offsets[indices] + sizes - stops, sizes)
    return make_sets(sizes, sets.members[slots])


def sum_by_set(sets: Sets, per_variable: np.ndarray) -> np.ndarray:
    return np.add.reduceat(per_variable[..., sets.members], sets.offsets[:-1], axis=-1)


@kernel
def sum_variables(sets: Sets, values: np.ndarray) -> np.ndarray:
    """Add each set's rows of (variables, samples), in the order of its members."""
    sums = np.zeros((len(sets.offsets) - 1, values.shape[1]))
    for index in range(len(sums)):
        for member in sets.members[sets.offsets[index] : sets.offsets[index + 1]]:
            total, row = sums[index], values[member]
            for sample in range(len(total)):
                total[sample] += row[sample]
    return sums
