import subprocess
import sys

import pytest

from gpudep.backends.cuda import get_backend
from gpudep.errors import BackendError
from tests import cuda_emulator


def test_description_is_device_name(emulated_device):
    assert get_backend().description == "CPU emulator"


def test_importing_the_backend_loads_no_gpu_library():
    code = "import sys, gpudep.backends.cuda; assert not {'cupy', 'pylibcugraph'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_missing_cupy_error_has_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(BackendError, match=r"pip install 'gpudep\[cuda13\]'"):
        get_backend()


def test_missing_device_error_has_cause_and_hint():
    if cuda_emulator.import_real_cupy() is None or cuda_emulator.is_gpu_available():
        pytest.skip("Needs CuPy and no GPU")
    with pytest.raises(BackendError, match=r"cudaError.*nvidia-smi"):
        get_backend()


def test_out_of_memory_error_has_cause_and_hint(emulated_device):
    emulated_device.memory = 0
    with pytest.raises(BackendError, match=r"Out of memory.*Free some"):
        get_backend()


def test_wrong_probe_result_raises(emulated_device, monkeypatch):
    monkeypatch.setattr(cuda_emulator.kernels, "run_kernel", lambda *arguments: None)
    with pytest.raises(BackendError, match="wrong test result"):
        get_backend()
