"""Conditional independence tests for the searches of causal-learn and pgmpy."""

from collections.abc import Hashable, Iterable
from typing import Any

from gpudep.interop.column_tests import ColumnTests
from gpudep.runtime.seeds import Rng, resolve_seed


class PgmpyTest(ColumnTests):
    """A `ci_test` for pgmpy's searches and metrics.

    Parameters
    ----------
    data
        The categorical table that the search is fitted to.
    measure, combine, method, n_resamples, missing, rng, backend
        As in `gpudep.independence_test`, but by default "dcor", 9,999 draws and a fixed seed.

    Attributes
    ----------
    p_value_, statistic_, effect_size_
        The results of the latest call. The effect size is the statistic.
    """

    def is_independent(
        self,
        X: Hashable,
        Y: Hashable,
        Z: Iterable[Hashable] = (),
        significance_level: float = 0.05,
        **search_arguments: Any,
    ) -> bool:
        """Return whether X and Y pass as independent given Z.

        `search_arguments` are ignored: `pgmpy.estimators.PC` passes its own to every test.
        """
        statistic, pvalue = self.run_test(X, Y, Z)
        self.statistic_ = self.effect_size_ = statistic
        self.p_value_ = pvalue
        return pvalue >= significance_level

    __call__ = is_independent


def causal_learn_test(*, rng: Rng = 0, **options: Any) -> str:
    """Register a test with causal-learn, and return the name to pass as `indep_test`.

    The options are those of `PgmpyTest`. Each combination is registered under a distinct name.
    """
    from gpudep.interop.causal_learn import register_test

    options["rng"] = resolve_seed(rng)
    name = f"gpudep({', '.join(f'{key}={options[key]!r}' for key in sorted(options))})"
    register_test(name, options)
    return name
