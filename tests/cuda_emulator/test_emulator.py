"""Each check of the emulator can fail."""

import inspect

import numpy as np
import pytest

from tests import cuda_emulator
from tests.cuda_emulator import fake_cupy, fake_pylibcugraph
from tests.cuda_emulator.injected_bugs import is_result_correct
from tests.cuda_emulator.kernels import KernelError
from tests.cuda_emulator.sanitizers import run_sanitized

pytestmark = pytest.mark.usefixtures("emulated_device")


@pytest.fixture
def real_cupy():
    return cuda_emulator.import_real_cupy() or pytest.skip("CuPy is not installed")


@pytest.mark.parametrize("order", range(3))
def test_correct_kernel_passes_in_any_thread_order(emulated_device, order):
    emulated_device.thread_order = order
    assert is_result_correct("none")


@pytest.mark.parametrize("bug", ["not_zeroed", "not_loaded", "no_barrier", "no_warp_barrier"])
def test_uninitialized_memory_and_missing_barriers_change_result(bug):
    assert not is_result_correct(bug)


@pytest.mark.parametrize("bug", ["skipped_barrier", "skipped_shuffle", "partial_mask"])
def test_divergence_raises_and_next_launch_succeeds(bug):
    with pytest.raises(KernelError):
        is_result_correct(bug)
    assert is_result_correct("none")


def test_shuffled_order_shows_a_race_between_blocks(emulated_device):
    code = 'typedef int i32; extern "C" __global__ void last(i32* out) { *out = blockIdx.x; }'
    winners = set()
    for emulated_device.thread_order in range(4):
        out = fake_cupy.zeros(1, np.int32)
        fake_cupy.RawModule(code=code).get_function("last")((50,), (1,), (out,))
        winners.add(out.item())
    assert len(winners) > 1


@pytest.mark.parametrize(
    ("sanitizer", "bug", "report"),
    [
        ("address", "global_overrun", "heap-buffer-overflow"),
        ("address", "shared_overrun", "heap-buffer-overflow"),
        ("address", "static_overrun", "runtime error"),
        ("address", "overflow", "signed integer overflow"),
        ("thread", "no_barrier", "data race"),
        ("thread", "no_warp_barrier", "data race"),
        ("thread", "not_atomic", "data race"),
    ],
)
def test_sanitizers_report_injected_bugs(sanitizer, bug, report):
    status, output = run_sanitized(sanitizer, "-m", "tests.cuda_emulator.injected_bugs", bug)
    assert status != 0
    assert report in output


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitizers_pass_correct_kernel(sanitizer):
    assert run_sanitized(sanitizer, "-m", "tests.cuda_emulator.injected_bugs", "none") == (0, "")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda device, host: np.asarray(device),
        lambda device, host: device + host,
        lambda device, host: host * device,
        lambda device, host: host[device],
        lambda device, host: device.__setitem__(slice(None), host),
        lambda device, host: fake_cupy.concatenate([device, host]),
        lambda device, host: fake_cupy.sum(host),
        lambda device, host: range(device.sum()),
    ],
)
def test_host_and_device_arrays_do_not_mix(misuse):
    with pytest.raises((TypeError, IndexError)):
        misuse(fake_cupy.arange(3), np.arange(3))


@pytest.mark.usefixtures("real_cupy")
@pytest.mark.parametrize(
    "misuse",
    [
        lambda array: fake_cupy.errstate,
        lambda array: array.newbyteorder,
        lambda array: array.setflags,
        lambda array: fake_cupy.sum(array, where=True),
        lambda array: fake_cupy.take(array, 0, mode="clip"),
        lambda array: array.sum(initial=0),
        lambda array: fake_cupy.argsort(array, kind="quicksort"),
    ],
)
def test_numpy_only_features_are_rejected(misuse):
    with pytest.raises((AttributeError, TypeError, ValueError)):
        misuse(fake_cupy.arange(3))


def test_fake_cupy_is_subset_of_cupy(real_cupy):
    def compare_attributes(fake, real):
        for name, value in vars(fake).items():
            if hasattr(value, "__dict__") and not callable(value):
                compare_attributes(value, getattr(real, name))
            else:
                assert hasattr(real, name)

    compare_attributes(fake_cupy.cuda, real_cupy.cuda)
    for name in ["asarray", "array", "asnumpy", "empty", "get_array_module"]:
        ours, theirs = (
            inspect.signature(getattr(xp, name)).parameters for xp in (fake_cupy, real_cupy)
        )
        assert list(ours) == list(theirs)[: len(ours)]
    assert issubclass(real_cupy.cuda.memory.OutOfMemoryError, MemoryError)


def test_memory_limit_is_enforced_and_memory_is_released(emulated_device):
    emulated_device.memory = emulated_device.used + 1000
    view = fake_cupy.zeros(100)[:1]
    with pytest.raises(fake_cupy.cuda.memory.OutOfMemoryError):
        fake_cupy.zeros(100)
    del view
    assert fake_cupy.zeros(100).nbytes == 800


def find_spanning_forest(sources, targets, weights, dtype=np.int32):
    handle = fake_pylibcugraph.ResourceHandle()
    endpoints = fake_cupy.asarray(sources, dtype), fake_cupy.asarray(targets, dtype)
    properties = fake_pylibcugraph.GraphProperties(is_symmetric=True)
    graph = fake_pylibcugraph.SGGraph(
        handle, properties, *endpoints, fake_cupy.asarray(weights, float)
    )
    return fake_pylibcugraph.minimum_spanning_tree(handle, graph, False)


def test_cugraph_returns_forest_in_both_directions():
    one, other = [0, 0, 1, 3], [1, 2, 2, 4]
    _, _, weights, _ = find_spanning_forest(one + other, other + one, [0, 5, 2, 7] * 2)
    assert sorted(weights.tolist()) == [0, 0, 2, 2, 7, 7]


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (([0], [1], [1]), "both directions"),
        (([], [], []), "must be an edge"),
        (([0, 1], [1, 0], [1, 1], np.int64), "int32"),
        (([0, 1, 1, 2], [1, 0, 2, 1], [1, 1, 1, 1]), "distinct"),
        (([0, 1, 1, 2], [1, 0, 2, 1], [1, 1, 1 + 1e-15, 1 + 1e-15]), "well separated"),
    ],
)
def test_cugraph_enforces_its_rules(arguments, rule):
    with pytest.raises(ValueError, match=rule):
        find_spanning_forest(*arguments)
