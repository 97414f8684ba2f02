"""Conversion of matrices of small integers to codes."""

import numpy as np

from gpudep.backends.cuda.device import empty
from gpudep.backends.cuda.launch import ceil_div, launch_threads
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import ROW_PADDING, Codes
from gpudep.runtime.device_arrays import Array

_INVALID = -127


def encode_columns(values: Array) -> Codes:
    n, count = values.shape
    if values.dtype == np.float16:
        values = values.astype(np.float32)
    by_variable = abs(values.strides[0]) < abs(values.strides[1])
    values, strides = (upload(values.T), (1, n)) if by_variable else (upload(values), (count, 1))

    words = ceil_div(n, ROW_PADDING) * ROW_PADDING // 8
    codes = empty((count, words), np.uint64)
    extremes = upload(np.repeat([[127], [-128]], count, axis=1), np.int32)
    arguments = values, n, count, *strides, words, codes, extremes[0], extremes[1]
    launch_threads("encode.encode_values", codes.size // 4, *arguments, Value=values.dtype)
    kernel = "encode.shift_to_zero"
    launch_threads(kernel, codes.size, codes, count, words, extremes[0], Value=values.dtype)

    low, high = download(extremes).astype(np.int64)
    span = np.maximum(high - low + 1, 0)
    return Codes(codes.view(np.int8), np.where((low == _INVALID) | (span > 127), -1, span), n)
