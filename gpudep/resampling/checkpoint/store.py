"""Saves a study's state as it runs, and restores it for the same study only."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import Hint, InputError, Message
from gpudep.resampling.checkpoint.archive import (
    Arrays,
    Header,
    read_arrays,
    read_header,
    write_archive,
)
from gpudep.resampling.checkpoint.fingerprint import describe_value
from gpudep.resampling.counting import Counts
from gpudep.resampling.study_state import StudyState
from gpudep.resampling.tails.tail import Tail
from gpudep.results.outcome import Columns

log = logging.getLogger("gpudep")

CheckpointPath = str | os.PathLike[str] | None

_MIN_SAVE_INTERVAL_SECONDS = 5.0
_SAVE_INTERVAL_FACTOR = 30  # times the duration of the last save


def read_saved_seed(path: CheckpointPath) -> int | None:
    if path is None or not os.path.lexists(_resolve_path(path)):
        return None
    return int(read_header(_resolve_path(path))["identity"]["seed"])


def _resolve_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a file, not {path!r}.")
    return Path(os.path.realpath(path))  # Write through a link, as open() does.


@contextmanager
def lock_checkpoint(path: CheckpointPath) -> Iterator[None]:
    """Exclude other runs. The operating system releases the lock if this process is killed."""
    if path is None:
        yield
        return
    from filelock import FileLock, Timeout

    path = _resolve_path(path)
    lock_path = path.with_name(f".{path.name}.lock")
    with ExitStack() as stack:
        try:
            path.parent.stat()  # FileLock would create a missing directory.
            stack.enter_context(FileLock(lock_path, timeout=0))
        except Timeout:
            raise InputError(
                f"The checkpoint {path} is in use by another run. "
                "Wait for that run to end, or give another path."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write the checkpoint {path}: {error.strerror}.") from error
        if os.name == "posix":  # On Windows, FileLock removes the file itself.
            stack.callback(lock_path.unlink, missing_ok=True)
        yield


class Checkpoint:
    def __init__(
        self,
        path: str | os.PathLike[str],
        identity: Mapping[str, Any],
        n_resamples: int,
        state: StudyState,
    ) -> None:
        """Fill `state` from the file, if there is one."""
        limits.CHECKPOINT_TESTS.check(len(state.all_tests))
        self._path = _resolve_path(path)
        self._state = state
        self._n_resamples = n_resamples
        self._identity = {name: describe_value(value) for name, value in identity.items()}
        self._next_save = monotonic()  # at the first step, so that a bad path fails early
        if os.path.lexists(self._path):
            self._restore_state(read_header(self._path))

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._next_save

    def save_state(self) -> None:
        started = monotonic()
        state = self._state
        if (counts := state.all_tests.counts) is None:
            return
        arrays = {"draws": counts.draws, "exceedances": counts.exceedances}
        arrays["tails"] = _pack_tails(state)
        if state.maxima is not None:
            arrays["maxima"] = state.maxima[: counts.draws.max()]
        header: Header = {"identity": self._identity, "n_resamples": self._n_resamples}
        header["finished"] = _list_finished_ranges(state)
        header["labels"] = _add_columns(state.collect_columns(), arrays)
        write_archive(self._path, header, arrays)
        self._next_save = monotonic() + max(
            _MIN_SAVE_INTERVAL_SECONDS, _SAVE_INTERVAL_FACTOR * (monotonic() - started)
        )

    def _restore_state(self, header: Header) -> None:
        if "revision" not in header["identity"] and self._identity["revision"] != "None":
            self._rename_superseded(header["identity"])
            return
        self._check_identity(header["identity"])
        arrays = read_arrays(self._path, header)
        state = self._state
        max_draws = arrays["draws"].max(initial=0)
        if max_draws > self._n_resamples:
            raise InputError(
                f"{self._path} already holds {max_draws:,} permutations, more than the "
                f"{self._n_resamples:,} requested.",
                hint=Hint("Raise {n_resamples}, or give another path."),
            )
        state.all_tests.counts = Counts(arrays["draws"], arrays["exceedances"])
        state.all_tests.tails = {(c, t): Tail(*tail) for c, t, *tail in arrays["tails"].tolist()}
        if "maxima" in arrays:
            limits.SHARED_RESAMPLES.check(self._n_resamples)
            state.maxima = np.full((self._n_resamples, *arrays["maxima"].shape[1:]), -np.inf)
            state.maxima[:max_draws] = arrays["maxima"]
        if header["n_resamples"] == self._n_resamples:
            state.reports = _unpack_reports(header, arrays)
        log.info(
            f"Resuming from {self._path}, which holds up to {max_draws:,} permutations of a test."
        )

    def _rename_superseded(self, saved: dict[str, str]) -> None:
        """Rename a checkpoint from before the statistic was corrected: its counts do not apply."""
        # A correction may add options and change the prepared data, but no option that was saved.
        options = {name: value for name, value in saved.items() if not _is_digest(value)}
        self._check_identity(self._identity | options)
        names = (f"{self._path.stem}.superseded-{i}{self._path.suffix}" for i in count(1))
        backup = next(p for p in map(self._path.with_name, names) if not os.path.lexists(p))
        self._path.rename(backup)
        log.warning(
            f"{self._path} was written before a correction ({self._identity['revision']}), so the "
            f"study is recomputed. The old checkpoint is kept as {backup.name}."
        )

    def _check_identity(self, saved: dict[str, str]) -> None:
        names = ["function"] if saved.get("function") != self._identity.get("function") else None
        differences = [
            _describe_difference(name, saved.get(name, "None"), self._identity.get(name, "None"))
            for name in names or self._identity | saved
            if saved.get(name, "None") != self._identity.get(name, "None")
        ]
        if differences:
            raise InputError(
                f"{self._path} is the checkpoint of another study, with {'; '.join(differences)}. "
                "It was left as it is. Repeat that study's "
                + Message("call", "command")
                + ", or give another path."
            )


def _is_digest(description: str) -> bool:
    return description.startswith("sha256:")


def _describe_difference(name: str, saved: str, now: str) -> str:
    is_data = _is_digest(saved) or _is_digest(now)
    return f"different {name}" if is_data else f"{name}={saved}, not {now}"


def _pack_tails(state: StudyState) -> np.ndarray:
    names = ["component", "test", *Tail._fields]
    dtype = np.dtype(list(zip(names, ["i8", "i8", "f8", "U16", "f8", "?"], strict=True)))
    return np.array([(*key, *tail) for key, tail in state.all_tests.tails.items()], dtype)


def _list_finished_ranges(state: StudyState) -> list[list[int]]:
    """Start, stop and number of kept rows, with neighbours joined."""
    ranges: list[list[int]] = []
    for start, stop in sorted(state.reports):
        rows = len(state.reports[start, stop]["pvalue"])
        if ranges and ranges[-1][1] == start:
            start, _, earlier_rows = ranges.pop()
            rows += earlier_rows
        ranges.append([int(start), int(stop), rows])
    return ranges


def _add_columns(columns: Columns, arrays: Arrays) -> dict[str, list[str]]:
    """NumPy would pickle a column of text, so it is saved as codes. Return their labels."""
    labels = {}
    for name, column in columns.items():
        if column.dtype == object:
            codes, levels = pd.factorize(column.ravel())
            column, labels[name] = codes.astype(np.int32).reshape(column.shape), levels.tolist()
        arrays[f"columns/{name}"] = column
    return labels


def _unpack_reports(header: Header, arrays: Arrays) -> dict[tuple[int, int], Columns]:
    columns = {key.partition("/")[2]: array for key, array in arrays.items() if "/" in key}
    for name, labels in header["labels"].items():
        columns[name] = np.array([*labels, None], object)[columns[name]]
    reports = {}
    row = 0
    for start, stop, rows in header["finished"]:
        reports[start, stop] = {name: column[row : row + rows] for name, column in columns.items()}
        row += rows
    return reports
