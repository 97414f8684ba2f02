import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import cuda_emulator

REFERENCE = Path(__file__).parent / "reference"


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "cuda" in item.fixturenames or parameters.get("backend") == "cuda":
        item.add_marker("gpu")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real public data sets, which the project may not ship."""
    if "GPUDEP_DATA" not in os.environ:
        pytest.skip("GPUDEP_DATA is not set")
    return Path(os.environ["GPUDEP_DATA"])


@pytest.fixture(scope="session")
def reference():
    """Gives a reference case's table and the values that established tools compute from it."""
    expected = json.loads((REFERENCE / "expected.json").read_text())

    def case(name):
        table = pd.read_csv(REFERENCE / f"{name}.csv", engine="pyarrow")  # It rounds correctly.
        return table, {entry: record["value"] for entry, record in expected[name].items()}

    return case


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    """Each value of the `backend=` argument in turn."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture
def cuda(request):
    """Gives "cuda", and makes it work: on the GPU if there is one, else on the emulator.

    A test that needs CuPy imports it in its body, so that it gets the matching module.
    """
    if not cuda_emulator.is_gpu_available():
        request.getfixturevalue("emulated_device")
    return "cuda"


@pytest.fixture
def emulated_device():
    """The emulator, even beside a GPU. Its limits can be changed and its memory use read."""
    if sys.platform != "linux" or not shutil.which("g++"):
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end("The CUDA emulator needs Linux and g++")
    with cuda_emulator.emulate_device() as device:
        yield device
