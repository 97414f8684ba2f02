import inspect

import numpy as np
import pytest

from gpudep.backends import verification
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU, get_cuda_backend, select_backend


@pytest.fixture
def counting_case(emulated_device, tmp_path, monkeypatch):
    """Only one operation is checked, and markers go to an empty directory."""
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("GPUDEP_BACKEND", raising=False)
    monkeypatch.setattr(verification, "CASES", {"count_tables": verification.run_count_tables})


def test_every_operation_has_a_case():
    methods = {
        name for name, _ in inspect.getmembers(Backend, inspect.isfunction) if name[0] != "_"
    }
    assert set(verification.CASES) == methods - {"map_chunks", "to_device", "to_host"}


def test_every_operation_passes(cuda):
    verdicts = dict(verification.iter_verdicts(get_cuda_backend(), CPU))
    assert verdicts == dict.fromkeys(verification.CASES)


@pytest.mark.usefixtures("counting_case")
def test_auto_rejects_a_device_with_a_wrong_result(monkeypatch, tmp_path):
    monkeypatch.setattr(get_cuda_backend(), "count_tables", lambda *arguments: np.zeros(36))
    choice = select_backend(None, 1e15)
    assert choice.backend is CPU
    assert "failed the check of count_tables" in choice.reason
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("counting_case")
def test_a_later_process_does_not_repeat_the_check(emulated_device):
    assert select_backend(None, 1e15).backend.name == "cuda"
    launches = emulated_device.launches
    verification.verify_once.cache_clear()
    assert select_backend(None, 1e15).backend.name == "cuda"
    assert emulated_device.launches == launches
