"""These fail first, with the file to update, when a Numba release moves its private API."""

import ast
import importlib
from pathlib import Path

import numba
import numpy as np
import pytest

import gpudep

HINT = "Numba's private API has changed: update gpudep/runtime/numba_internals.py"


def load_internals():
    try:
        return importlib.import_module("gpudep.runtime.numba_internals")
    except ImportError as error:
        pytest.fail(f"{HINT} ({error})")


def test_private_functions_exist():
    internals = load_internals()
    assert isinstance(internals.get_host_cpu_features(), str), HINT
    assert callable(internals.get_or_insert_function), HINT
    assert hasattr(internals.event, "Listener"), HINT


def test_reference_counting_can_be_disabled():
    def allocate():
        return np.zeros(1)

    internals = load_internals()
    assert len(numba.njit(**internals.REFERENCE_COUNTS)(allocate)()) == 1, HINT
    with pytest.raises(Exception, match=r"NRT|accept returning"):
        numba.njit(**internals.NO_REFERENCE_COUNTS)(allocate)()


def test_no_other_module_imports_private_api():
    importers = {
        path.name
        for path in Path(gpudep.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("numba.core")
    }
    assert importers == {"numba_internals.py"}
