"""The adapter for causal-learn. Only this module imports that package."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from causallearn.utils.cit import CIT_Base, register_ci_test

from gpudep.interop.column_tests import ColumnTests


class CausalLearnTest(CIT_Base):
    method = "gpudep"  # causal-learn reads this attribute of every test.

    def __init__(self, data: Any, **options: Any) -> None:
        super().__init__(np.asarray(data))
        self._tests = ColumnTests(data, **options)

    def __call__(self, X: int, Y: int, condition_set: Iterable[int] | None = None) -> float:
        return self._tests.run_test(X, Y, () if condition_set is None else condition_set)[1]


def register_test(name: str, options: dict[str, Any]) -> None:
    # The registry takes only subclasses, and instances of a local class cannot be pickled.
    class Factory(CIT_Base):
        def __new__(cls, data: Any) -> Any:
            return CausalLearnTest(data, **options)

    register_ci_test(name, Factory)
