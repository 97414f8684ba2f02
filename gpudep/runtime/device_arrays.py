"""Telling CuPy arrays from NumPy arrays, without importing CuPy."""

import sys
from typing import Any

import numpy as np

Array = Any  # A NumPy or a CuPy array


def is_on_device(array: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def get_array_module(array: Array) -> Any:
    return sys.modules["cupy"] if is_on_device(array) else np


def to_host(array: Array) -> np.ndarray:
    return array.get() if is_on_device(array) else array
