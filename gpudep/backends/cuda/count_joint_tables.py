"""Joint tables of any number of variables, a different set for each table."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray
from gpudep.backends.cuda.histogram import count_rows
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import Codes


def count_joint_tables(codes: Codes, variables: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if not offsets[-1]:
        return np.zeros(0, np.int32)
    return download(count_on_device(codes, variables, offsets))


def count_on_device(codes: Codes, variables: np.ndarray, offsets: np.ndarray) -> DeviceArray:
    values, rows = upload(codes.values), codes.values.shape[1]
    tables = upload(variables), variables.shape[1], upload(offsets)
    arguments = values, rows, upload(codes.levels), *tables
    kernel = "count_joint_tables.count_joint_tables"
    return count_rows(kernel, np.diff(offsets), rows, *arguments, Code=values.dtype)
