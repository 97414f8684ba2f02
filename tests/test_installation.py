"""Import cost, API documentation, and operation in restricted environments."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpudep
from gpudep.backends.selection import select_backend
from tests import cuda_emulator


def run_python(code, **options):
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process


def test_importing_loads_no_compiler_and_no_gpu_library():
    loaded = run_python("import sys, gpudep; print(*sys.modules)").stdout.split()
    assert not {"cupy", "pylibcugraph", "numba", "pandas", "matplotlib"} & set(loaded)


def test_every_public_name_is_documented():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    for name in set(gpudep.__all__) - {"io"}:
        assert getattr(gpudep, name).__doc__
        assert f"::: gpudep.{name}\n" in page


def test_failed_gpu_probe_falls_back_to_cpu_with_reason(emulated_device, monkeypatch):
    def raise_error(*arguments):
        raise RuntimeError("libnvrtc.so: cannot open shared object file")

    monkeypatch.setattr(cuda_emulator.kernels, "run_kernel", raise_error)
    monkeypatch.delenv("GPUDEP_BACKEND", raising=False)
    backend, reason, _ = select_backend(None, nanoseconds=1e15)
    assert backend.name == "cpu"
    assert "libnvrtc" in reason
    with pytest.raises(gpudep.BackendError, match="libnvrtc"):
        gpudep.table_test([[1, 2], [3, 4]], backend="cuda")


def test_runs_without_writable_directory(tmp_path):
    package = tmp_path / "gpudep"
    shutil.copytree(Path(gpudep.__file__).parent, package, ignore=shutil.ignore_patterns("__pyc*"))
    # A file named like the directory prevents its creation, even for root.
    for directory in [path for path in package.rglob("") if path.is_dir()]:
        (directory / "__pycache__").touch()
    unwritable = str(package / "__pycache__" / "home")
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], unwritable)
    code = "import gpudep; print(gpudep.__file__, gpudep.table_dependence([[5, 0], [0, 5]]))"
    process = run_python(code, cwd=tmp_path, env=os.environ | variables)
    assert process.stdout.split() == [str(package / "__init__.py"), "1.0"]
    assert "compiling" in process.stderr
