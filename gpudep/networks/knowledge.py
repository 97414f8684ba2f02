"""Prior knowledge: required arcs, forbidden arcs and tiers."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, format_examples

type Arcs = Iterable[tuple[Hashable, Hashable]] | pd.DataFrame
Tiers = Sequence[Iterable[Hashable]]


@dataclass(frozen=True)
class Knowledge:
    """Entry `[a, b]` of each matrix refers to the arc a → b."""

    allowed: np.ndarray
    required: np.ndarray

    @classmethod
    def create_empty(cls, size: int) -> "Knowledge":
        return cls(~np.eye(size, dtype=bool), np.zeros((size, size), bool))

    @classmethod
    def from_names(
        cls,
        names: Sequence[Hashable],
        required: Arcs | None = None,
        forbidden: Arcs | None = None,
        tiers: Tiers | None = None,
    ) -> "Knowledge":
        indices = {name: index for index, name in enumerate(names)}
        knowledge = cls.create_empty(len(names))
        if forbidden is not None:
            knowledge.allowed[_parse_arcs("forbidden", forbidden, indices)] = False
        if tiers is not None:
            tier = _parse_tiers(tiers, indices)
            knowledge.allowed[tier[:, None] > tier] = False
        if required is not None:
            sources, targets = _parse_arcs("required", required, indices)
            _check_required(sources, targets, knowledge.allowed, names)
            knowledge.required[sources, targets] = True
            knowledge.allowed[targets, sources] = False
        return knowledge

    @property
    def joinable(self) -> np.ndarray:
        """Which pairs may be adjacent."""
        return self.allowed | self.allowed.T

    @property
    def joined(self) -> np.ndarray:
        """Which pairs must be adjacent."""
        return self.required | self.required.T

    def select_variables(self, variables: np.ndarray) -> "Knowledge":
        if len(variables) == len(self.allowed):
            return self
        block = np.ix_(variables, variables)
        return Knowledge(self.allowed[block], self.required[block])


def _find_indices(option: str, names: Iterable[Any], indices: dict[Hashable, int]) -> list[int]:
    names = list(names)
    unknown = [name for name in names if not isinstance(name, Hashable) or name not in indices]
    if unknown:
        raise InputError(
            f"{option} names {format_examples(unknown)}, but the columns are "
            f"{format_examples(indices, 8)}."
        )
    return [indices[name] for name in names]


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _parse_arcs(option: str, arcs: Any, indices: dict[Hashable, int]) -> tuple[Any, Any]:
    if isinstance(arcs, pd.DataFrame):
        arcs = arcs.iloc[:, :2].itertuples(index=False)
    endpoints = []
    for arc in arcs if _is_list(arcs) else [arcs]:
        if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
            raise InputError(
                f"{option} must be a list of (source, target) pairs, but holds {arc!r}."
            )
        endpoints += _find_indices(option, arc, indices)
    return np.array(endpoints[::2], int), np.array(endpoints[1::2], int)


def _parse_tiers(tiers: Tiers, indices: dict[Hashable, int]) -> np.ndarray:
    """Return each variable's tier index, or NaN (unordered) if it is in no tier."""
    if not _is_list(tiers) or not all(map(_is_list, tiers)):
        raise InputError("tiers must be a list of lists of column names, earliest first.")
    numbers = np.full(len(indices), np.nan)
    for number, tier in enumerate(tiers):
        members = _find_indices("tiers", tier, indices)
        repeated = [list(indices)[member] for member in members if numbers[member] < number]
        if repeated:
            raise InputError(f"{format_examples(repeated)} must be in one tier only.")
        numbers[members] = number
    return numbers


def _check_required(
    sources: np.ndarray, targets: np.ndarray, allowed: np.ndarray, names: Sequence[Hashable]
) -> None:
    order: TopologicalSorter[Hashable] = TopologicalSorter()
    for source, target in zip(sources, targets, strict=True):
        order.add(names[target], names[source])
        if source != target and not allowed[source, target]:
            raise InputError(
                f"The edge {names[source]} → {names[target]} is required, but "
                + Hint("{forbidden} or {tiers} rules it out. Remove one of the two.")
            )
    try:
        order.prepare()
    except CycleError as error:
        cycle = " → ".join(map(str, error.args[1]))
        raise InputError(f"The required edges form a cycle: {cycle}. Remove one.") from None
