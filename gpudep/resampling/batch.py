"""The interface between the engine and a batch of tests."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.resampling.tails.tail import Tail
from gpudep.results.outcome import Columns
from gpudep.runtime.device_arrays import Array, to_host
from gpudep.runtime.threads import map_parallel

AUTO_ENUMERATION_LIMIT = 2_000_000  # arrangements that take about as long as splitting
NO_EARLY_EXIT = 0

# (keys, tails): stores finished tails, saves a checkpoint that is due, and may raise to interrupt.
type TailRecorder = Callable[[np.ndarray, Sequence[Tail | None]], None]


class Cost(NamedTuple):
    """The cost of one draw for some tests."""

    nanoseconds: float
    bytes: float  # on the backend's device
    host_bytes: float = 8.0  # those that are on the host with any backend


class BlockCounts(NamedTuple):
    """What a block of draws adds to a study."""

    exceedances: np.ndarray  # (components, tests)
    # For family-wise p-values: (draws,) over all tests, or (draws, families).
    maxima: np.ndarray | None = None


class Batch(ABC):
    """Tests that are ready to draw. A batch can be pickled.

    A test has one or more components, each with its own statistic and p-value on shared draws.
    """

    # (components, tests): the observed statistic less a rounding tolerance. A draw at or above it
    # is an exceedance. It is NaN where there is nothing to test.
    threshold: np.ndarray
    columns: Columns  # `statistic`, `n`, `note` and whatever else is reported
    draws_step = 1  # Blocks of draws are cheapest in multiples of this.
    uses_simes = False  # to combine the components' p-values, instead of Bonferroni's rule
    min_pvalue = 0.0  # Smaller p-values of the components are raised to this.
    # By (component, test). A batch that has them makes no draws.
    known_tails: dict[tuple[int, int], Tail] | None = None

    @abstractmethod
    def estimate_cost(self, tests: np.ndarray) -> Cost: ...

    @abstractmethod
    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        """Return each component's statistics of permuted data, as (tests, draws)."""

    @abstractmethod
    def compute_asymptotic_pvalues(self) -> np.ndarray:
        """Return large-sample p-values, as (components, tests)."""

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        thresholds = backend.xp.asarray(self.threshold[:, tests, None])
        statistics = self.sample_statistics(backend, tests, draws)
        counts = [(values >= thresholds[i]).sum(axis=1) for i, values in enumerate(statistics)]
        return BlockCounts(np.array([to_host(count) for count in counts]))

    def allow_fast_draws(self) -> None:  # noqa: B027
        """Allow other draws than those of ``method="permutation"``, whose stream is fixed."""

    def choose_exit_draws(self) -> np.ndarray | int:
        """Return the draws after which a component without exceedances exits to its tail.

        The result is broadcast to (components, tests). Each value must depend on its own test
        only, and should be about the cost of the tail in draws. See `Plan.should_exit_early`.
        """
        return NO_EARLY_EXIT

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        """Enumerate or estimate the p-values of `keys`, whose rows are (component, test).

        Call `record` about once a second, from any thread. A tail must not depend on the other
        keys. A key that is not recorded has no tail.
        """

        def estimate_key(index: int) -> None:
            component, test = keys[index].tolist()
            tail = self.enumerate_tail(test, component, AUTO_ENUMERATION_LIMIT)
            record(keys[index : index + 1], [tail or self.estimate_tail(test, component)])

        map_parallel(estimate_key, range(len(keys)))

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        """Return the exact p-value, unless it takes more than about `max_arrangements`."""
        return None

    def estimate_tail(self, test: int, component: int) -> Tail | None:
        """Return an estimate of a p-value that is too small to count, if there is a method."""
        return None


def split_by_duration(keys: np.ndarray, nanoseconds: np.ndarray) -> list[np.ndarray]:
    """Split `keys`, which take `nanoseconds` each, into groups of about a second."""
    seconds = np.cumsum(nanoseconds) // 1e9
    return np.split(keys, np.flatnonzero(np.diff(seconds)) + 1)
