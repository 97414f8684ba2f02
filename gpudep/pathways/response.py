"""A numeric or survival outcome, in place of groups."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, format_examples
from gpudep.inputs.frames import Rows, as_column, get_row_labels

TERTILE_NAMES = ("low", "middle", "high")


class Response(NamedTuple):
    values: np.ndarray  # the outcome or the time; NaN if it or its event is missing
    events: np.ndarray | None  # 1 for an event and 0 for censoring

    @property
    def kind(self) -> str:
        return "numeric" if self.events is None else "survival"

    def select_rows(self, rows: np.ndarray) -> "Response":
        return Response(self.values[rows], None if self.events is None else self.events[rows])

    def encode_values(self) -> np.ndarray:
        """Number the distinct outcomes in ascending order, with -1 for missing."""
        codes = pd.factorize(self.values, sort=True)[0]
        return codes if self.events is None else np.maximum(2 * codes + (self.events == 1), -1)

    def check_varies(self) -> None:
        usable = f"the {len(self.values):,} usable samples"
        if self.events is not None and not self.events.any():
            raise InputError(
                f"marks no events among {usable}: all are censored.", parameter="event"
            )
        if len(self.values) < 3 or not np.ptp(self.compute_scores()) > 1e-9:
            raise InputError(f"A test needs three samples and an outcome that varies in {usable}.")

    def compute_scores(self, strata: np.ndarray | None = None) -> np.ndarray:
        """Return normal scores, or martingale residuals of each stratum's Nelson-Aalen hazard."""
        if self.events is None:
            from scipy.special import ndtri

            return ndtri(pd.Series(self.values).rank().to_numpy() / (len(self.values) + 1))
        scores = self.events.copy()
        strata = np.zeros(len(scores), np.int64) if strata is None else strata
        for rows in pd.Series(scores).groupby(strata).indices.values():
            _, times, sizes = np.unique(self.values[rows], return_inverse=True, return_counts=True)
            at_risk = np.cumsum(sizes[::-1])[::-1]
            scores[rows] -= np.cumsum(np.bincount(times, self.events[rows]) / at_risk)[times]
        return scores


def cut_quantiles(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Return codes below `bin_count` of about equal frequency. Equal values share a code."""
    ranks = pd.Series(values).rank().to_numpy()
    return ((ranks - 0.5) * bin_count / len(values)).astype(np.int64)


def cut_tertiles(values: np.ndarray) -> np.ndarray:
    return cut_quantiles(values, len(TERTILE_NAMES))


def has_fractions(outcome: Any) -> bool:
    column = pd.Series(as_column(outcome, "groups")).infer_objects()
    if pd.api.types.infer_dtype(column) not in ("floating", "mixed-integer-float"):
        return False
    numbers = column.astype("Float64").to_numpy(float, na_value=np.nan)
    return bool((np.floor(numbers) < numbers).any())


def read_response(rows: Rows, outcome: Any, numeric: bool | None, event: Any) -> Response | None:
    """Return None if `outcome` holds labels."""
    if event is None and not (has_fractions(outcome) if numeric is None else numeric):
        return None
    values = _align_numbers(rows, outcome, "The outcome" if event is None else "The survival time")
    if event is None:
        return Response(values, None)
    events = _align_numbers(rows, event, "event")
    if len(invalid := np.setdiff1d(events[~np.isnan(events)], [0, 1])):
        raise InputError(
            f"must be True or 1 for an event and False or 0 for censoring, not {invalid[0]:g}.",
            parameter="event",
        )
    if (values < 0).any():
        raise InputError(
            f"A survival time is negative ({np.nanmin(values):g}).",
            hint=Hint("Mark it as missing, or omit {event} for a numeric outcome."),
        )
    return Response(np.where(np.isnan(events), np.nan, values), events)


def _align_numbers(rows: Rows, data: Any, name: str) -> np.ndarray:
    column = pd.Series(as_column(data, name)).astype(object)
    numbers = pd.to_numeric(column.where(column.notna(), np.nan), errors="coerce").to_numpy(float)
    if (is_invalid := column.notna().to_numpy() & ~np.isfinite(numbers)).any():
        examples = format_examples(column[is_invalid].unique())
        raise InputError(f"{name} must hold finite numbers or missing values, not {examples}.")
    positions = rows.find_positions(name, len(numbers), get_row_labels(data))
    return numbers if positions is None else np.append(numbers, np.nan)[positions]
