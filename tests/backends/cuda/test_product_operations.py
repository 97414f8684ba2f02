"""Integer matrix products, on tensor cores and without them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudep.backends.cuda import products
from gpudep.backends.cuda.device import get_device
from gpudep.backends.cuda.transfers import download, upload


@pytest.mark.parametrize("tensor_cores", [0, 1])
@pytest.mark.parametrize(("height", "width", "words"), [(1, 1, 4), (70, 131, 20)])
def test_products_equal_numpys(gpu, tensor_cores, height, width, words):
    rng = np.random.default_rng(0)
    left, right = (rng.integers(2**32, size=(n, words), dtype=np.uint32) for n in (height, width))
    shared_bits = np.bitwise_count(left[:, None] & right).sum(axis=2)
    byte_products = left.view(np.int8).astype(int) @ right.view(np.int8).T
    for dtype, expected in [(np.uint32, shared_bits), (np.int8, byte_products)]:
        operands = upload(left.view(dtype)), upload(right.view(dtype))
        actual = products.multiply_rows(*operands, TENSOR_CORES=tensor_cores)
        assert_array_equal(download(actual), expected)


def test_tensor_cores_pass_their_check_where_they_exist(cuda):
    assert products.has_tensor_cores(get_device()) == (get_device().major_version >= 8)


def test_tensor_cores_with_a_wrong_product_are_not_used(emulated_device, monkeypatch, caplog):
    multiply_rows = products.multiply_rows

    def multiply_wrongly(*operands, TENSOR_CORES):
        return multiply_rows(*operands, TENSOR_CORES=TENSOR_CORES) + TENSOR_CORES

    monkeypatch.setattr(products, "multiply_rows", multiply_wrongly)
    assert not products.has_tensor_cores(get_device())
    assert "wrong product" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_tiles_cover_all_variables_within_their_height(seed):
    rng = np.random.default_rng(seed)
    row_counts = rng.integers(rng.choice([4, 33, 200]), size=300)
    starts, height = products.split_into_tiles(row_counts, 64)
    assert (starts[0], starts[-1]) == (0, 300)
    assert np.add.reduceat(row_counts, starts[:-1]).max() <= height
    assert height <= 64 or row_counts.max() > 32
