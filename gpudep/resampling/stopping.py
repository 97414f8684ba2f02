"""How many draws each test gets."""

from dataclasses import dataclass
from math import log1p

import numpy as np

from gpudep import limits
from gpudep.choices import METHODS
from gpudep.errors import check_choice, check_count

STOPPING_EXCEEDANCES = 20


@dataclass(frozen=True)
class Plan:
    method: str
    n_resamples: int
    # Interim checks are at this many draws and at each doubling. None disables stopping.
    first_check: int | None
    tail_exceedances: int = 0  # Fewer always get a tail estimate, in a study where that is cheap.

    @classmethod
    def from_method(cls, method: str, n_resamples: int | None, first_check: int | None) -> "Plan":
        check_choice("method", method, METHODS)
        if method == "permutation":
            first_check = None
        if n_resamples is None:
            n_resamples = 100_000 if first_check else 9_999
        n_resamples = check_count("n_resamples", n_resamples)
        limits.RESAMPLES.check(n_resamples)
        return cls(method, 0 if method in ("exact", "asymptotic") else n_resamples, first_check)

    def find_next_check(self, draws: int) -> int:
        if self.first_check is None:
            return self.n_resamples
        return min(self.n_resamples, self.first_check << (draws // self.first_check).bit_length())

    def is_finished(
        self, draws: np.ndarray, exceedances: np.ndarray, exit_draws: np.ndarray | int = 0
    ) -> np.ndarray:
        """Return which tests need no more draws. `exceedances` is (components, tests)."""
        finished = draws >= self.n_resamples
        if self.first_check is not None:
            multiple, remainder = np.divmod(draws, self.first_check)
            at_check = (remainder == 0) & (multiple & (multiple - 1) == 0)
            is_decided = exceedances >= STOPPING_EXCEEDANCES
            is_decided |= self.should_exit_early(draws, exceedances, exit_draws)
            finished |= at_check & is_decided.all(axis=0)
        return finished

    def should_exit_early(
        self, draws: np.ndarray, exceedances: np.ndarray, exit_draws: np.ndarray | int
    ) -> np.ndarray:
        """Return where the counted p-value is at most about `1 / exit_draws`, and still imprecise.

        That is no exceedance in `exit_draws` draws, one in twice as many, three in four times as
        many, and so on. `exit_draws=0` disables the rule.
        """
        if self.method != "auto" or self.first_check is None:
            return np.zeros(exceedances.shape, bool)
        is_rare = (exit_draws > 0) & ((exceedances + 1) * exit_draws <= draws)
        return is_rare & (exceedances < STOPPING_EXCEEDANCES)

    def should_estimate_tail(
        self, draws: np.ndarray, exceedances: np.ndarray, exit_draws: np.ndarray | int
    ) -> np.ndarray:
        """Return where there are so few exceedances that a tail estimate is more precise."""
        is_imprecise = exceedances < min(STOPPING_EXCEEDANCES, max(3, self.n_resamples // 5000))
        is_imprecise |= exceedances < self.tail_exceedances
        exited_early = self.should_exit_early(draws, exceedances, exit_draws)
        return is_imprecise | (exited_early & (draws < self.n_resamples))

    def estimate_progress(self, draws: int) -> float:
        """Under stopping, each doubling of the draws is about the same work."""
        if self.first_check is None or not draws:
            return draws / max(1, self.n_resamples)
        return log1p(draws / self.first_check) / log1p(self.n_resamples / self.first_check)

    def estimate_draws(self, test_count: int) -> float:
        """Estimate the draws of a study with few real effects, for choosing a backend."""
        if self.first_check is None:
            return float(test_count * self.n_resamples)
        return min(self.n_resamples, self.first_check + 200 + self.n_resamples / 100) * test_count
