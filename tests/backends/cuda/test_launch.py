import shutil

import numpy as np
import pytest

from gpudep.backends.cuda import launch as launching
from gpudep.backends.cuda.device import get_device, zeros
from gpudep.backends.cuda.launch import launch_kernel, load_source
from gpudep.backends.cuda.transfers import download, upload

SCALE = """
#include "random_stream.cuh"
#include "common.cuh"

extern "C" __global__ void scale(const Value* __restrict__ values,  // (ignored), if null
                                 i32 step, double factor, double* out) {
    extern __shared__ double staged[];
    staged[LAST] = values ? values[step] * factor : -1;
    *out = staged[LAST];
}
"""


@pytest.fixture
def scale(cuda, tmp_path, monkeypatch):
    shutil.copytree(launching.KERNELS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "test.cu").write_text(SCALE)
    monkeypatch.setattr(launching, "KERNELS", tmp_path)

    def scale(*arguments, blocks=1, shared=8):
        out = zeros(1, float)
        constants = {"Value": np.uint8, "LAST": shared // 8 - 1}
        launch_kernel("test.scale", blocks, 1, *arguments, out, shared=shared, **constants)
        return download(out)[0]

    return scale


def test_scalars_take_the_declared_types(scale):
    assert scale(upload([1, 2, 3], np.uint8), np.int64(2), 5) == 15


def test_none_is_a_null_pointer(scale):
    assert scale(None, 0, 1) == -1


def test_an_empty_grid_runs_nothing(scale):
    assert scale(None, 0, 1, blocks=0) == 0


def test_maximum_shared_memory_is_usable(scale):
    assert get_device().shared_bytes > 48 * 1024
    assert scale(None, 0, 1, shared=get_device().shared_bytes) == -1


def test_invalid_arguments_are_rejected(scale):
    values = upload([1, 2, 3], np.uint8)
    for arguments, error, message in [
        ((values, 0), TypeError, "takes 4 arguments, not 3"),
        ((np.ones(1, np.uint8), 0, 1), TypeError, "values must be on the device"),
        ((values.astype(np.int8), 0, 1), TypeError, "must hold uint8, not int8"),
        ((values[::2], 0, 1), TypeError, "contiguous"),
        ((values, 0.5, 1), TypeError, "integer"),
        ((values, np.int64(2**31), 1), OverflowError, "int32"),
    ]:
        with pytest.raises(error, match=message):
            scale(*arguments)
    with pytest.raises(ValueError, match="blocks"):
        scale(values, 0, 1, blocks=2**31)


@pytest.mark.usefixtures("scale")
def test_changed_header_changes_cached_source(tmp_path):
    (tmp_path / "common.cuh").write_text("// changed")
    code = load_source(tmp_path / "test.cu")
    assert code.count("// changed") == 1
    assert "#include" not in code
