import pytest

from gpudep.backends.selection import get_cuda_backend
from tests import cuda_emulator


@pytest.fixture(params=["default_memory", "low_memory"])
def gpu(request, cuda, monkeypatch):
    """The CUDA backend. `low_memory` shuffles threads and forces the paths for large inputs."""
    if request.param == "low_memory":
        monkeypatch.setenv("GPUDEP_MEMORY", "20000")
        cuda_emulator.arrays.device.shared_bytes = 3 * 1024
        cuda_emulator.arrays.device.thread_order = 7
    return get_cuda_backend()
