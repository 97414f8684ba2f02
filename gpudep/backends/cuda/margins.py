"""The margins of a batch of tests on the device; see kernels/margins.cuh."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty
from gpudep.backends.cuda.launch import launch_threads
from gpudep.backends.cuda.transfers import get_resident, upload
from gpudep.backends.types import Margins
from gpudep.runtime.logarithm import get_log_factorial_table

_STRATUM_WORDS = 8


class DeviceMargins(NamedTuple):
    """The first arguments of every kernel on tables with fixed margins."""

    keys: DeviceArray
    first_stratum: DeviceArray
    packed_strata: DeviceArray
    rows: DeviceArray
    columns: DeviceArray
    factorials: DeviceArray
    factorial_count: int


def upload_margins(margins: Margins, kind: int) -> DeviceMargins:
    """Upload each array of `margins` once in its lifetime, and pack the strata on the device."""
    rows = get_resident(margins.rows, _upload_int32)
    columns = get_resident(margins.columns, _upload_int32)
    per_stratum = map(get_resident, (margins.first_row, margins.first_column, *margins[-4:]))
    count = len(margins.size)
    packed = empty((count, _STRATUM_WORDS), np.uint64)
    launch_threads("margins.pack_strata", count, *per_stratum, rows, columns, kind, count, packed)
    per_test = get_resident(margins.key), get_resident(margins.first_stratum)
    factorials = get_resident(_get_log_factorials(int(margins.size.max(initial=0)).bit_length()))
    return DeviceMargins(*per_test, packed, rows, columns, factorials, len(factorials))


@cache
def _get_log_factorials(bit_length: int) -> np.ndarray:
    """Return the part of the table that counts of `bit_length` bits can reach."""
    return get_log_factorial_table()[: 1 << bit_length]


def _upload_int32(totals: np.ndarray) -> DeviceArray:
    return upload(totals, np.int32)
