"""The CUDA operation tests under sanitizers for invalid accesses, overflows and data races."""

from pathlib import Path

import pytest

from tests.cuda_emulator.sanitizers import run_sanitized


@pytest.mark.usefixtures("emulated_device")
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_operations_are_clean(sanitizer):
    files = sorted(Path(__file__).parent.glob("test_*_operations.py"))
    options = ["-xqs", "-p", "no:cacheprovider"]
    status, output = run_sanitized(sanitizer, "-m", "pytest", *options, *files)
    assert status == 0, output
    assert "skipped" not in output
