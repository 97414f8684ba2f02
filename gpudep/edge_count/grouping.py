"""Samples in groups and strata."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.selection import CPU
from gpudep.backends.types import Permutations
from gpudep.errors import InputError
from gpudep.runtime.permutations import Design, make_design


@dataclass(frozen=True)
class Grouping:
    """Groups and strata are numbered from 0 as they first appear, and none is empty."""

    groups: np.ndarray
    strata: np.ndarray
    design: Design

    @classmethod
    def from_codes(cls, groups: np.ndarray, strata: np.ndarray) -> "Grouping":
        groups, strata = pd.factorize(groups)[0], pd.factorize(strata)[0]
        if not groups.any():
            raise InputError(f"The {len(groups):,} usable samples are all in one group.")
        limits.GROUPS.check(groups.max() + 1)
        return cls(groups.astype(np.uint8), strata, make_design(groups, groups.max() + 1, strata))

    @cached_property
    def cells(self) -> np.ndarray:
        """The sizes of (strata, groups)."""
        return np.diff(self.design.bounds).reshape(-1, self.design.n_groups)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.cells.sum(axis=0)

    @cached_property
    def mixed(self) -> np.ndarray:
        """Whether each stratum has several groups, so that its labels can be permuted."""
        return np.count_nonzero(self.cells, axis=1) > 1

    @cached_property
    def n_arrangements(self) -> int:
        """The number of distinct arrangements of the labels within strata."""
        return math.prod(
            math.comb(sum(sizes[: g + 1]), size)
            for sizes in self.cells[self.mixed].tolist()
            for g, size in enumerate(sizes)
        )

    @property
    def n_fixed(self) -> int:
        return int(self.cells[~self.mixed].sum())

    @property
    def group_at(self) -> np.ndarray:
        """The group of each position of the design."""
        return self.groups[self.design.order]

    def load_observed(self) -> Permutations:
        """Return the observed arrangement as a block of one permutation for the CPU backend."""
        return CPU.load_permutations(self.design, self.design.order[None])
