"""The conditional independence tests that the adapters share."""

from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from gpudep.categorical.independence import independence_test
from gpudep.choices import MISSING_RULES
from gpudep.errors import InputError, check_choice, format_examples
from gpudep.inputs.frames import as_column, as_frame
from gpudep.inputs.labels import encode_labels
from gpudep.runtime.seeds import Rng, resolve_seed


class ColumnTests:
    """Cached conditional independence tests among the columns of one table."""

    def __init__(
        self,
        data: Any,
        *,
        measure: str = "dcor",
        combine: str = "mean",
        method: str = "auto",
        n_resamples: int | None = 9_999,
        missing: str = "omit",
        rng: Rng = 0,
        backend: str | None = None,
    ) -> None:
        check_choice("missing", missing, MISSING_RULES)
        frame = as_frame(data, "data")
        if len(repeated := frame.columns[frame.columns.duplicated()]):
            raise InputError(
                f"Several columns are named {format_examples(repeated)}. Rename all but one."
            )
        self._columns = {
            name: _encode_column(column, name, missing) for name, column in frame.items()
        }
        self._options: dict[str, Any] = {
            "measure": measure,
            "combine": combine,
            "method": method,
            "n_resamples": n_resamples,
            "rng": resolve_seed(rng),
            "backend": backend,
        }
        self._cache: dict[tuple[frozenset, frozenset], tuple[float, float]] = {}

    def run_test(self, x: Hashable, y: Hashable, given: Iterable[Hashable]) -> tuple[float, float]:
        """Return the statistic and the p-value of `x` against `y`, conditional on `given`."""
        given = frozenset(given)
        key = frozenset([x, y]), given
        if key not in self._cache:
            if unknown := [name for name in [x, y, *given] if name not in self._columns]:
                raise InputError(
                    f"data has no column {format_examples(unknown)}. Pass the same table to the "
                    "test and to the search."
                )
            # Sorting by content makes the draws independent of column names and positions.
            pair = sorted((self._columns[x], self._columns[y]), key=lambda c: c.codes.tobytes())
            strata = [self._columns[name] for name in given]
            result = independence_test(*pair, given=strata, **self._options)
            # A search cannot handle NaN, so an untestable pair counts as independent.
            is_testable = not pd.isna(result.pvalue)
            self._cache[key] = (result.statistic, result.pvalue) if is_testable else (0.0, 1.0)
        return self._cache[key]


def _encode_column(column: pd.Series, name: Hashable, missing: str) -> pd.Categorical:
    title = f"Column {str(name)!r}"
    codes, levels = encode_labels(as_column(column, title), title, missing)
    return pd.Categorical.from_codes(codes, range(levels))
