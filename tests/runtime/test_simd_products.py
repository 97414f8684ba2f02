import numba
import numpy as np
import pytest

from gpudep.runtime import simd_products
from gpudep.runtime.simd import load, store
from gpudep.runtime.simd_products import add_word_pairs, multiply_byte_pairs


@pytest.mark.parametrize("register_bytes", [0, 32, 64])
def test_each_instruction_set_multiplies_bytes_exactly(monkeypatch, register_bytes):
    if register_bytes > simd_products.REGISTER_BYTES:
        pytest.skip("This processor lacks the instructions")
    monkeypatch.setattr(simd_products, "REGISTER_BYTES", register_bytes)

    @numba.njit
    def multiply_words(codes, digits, sums):
        store(sums, 0, add_word_pairs(multiply_byte_pairs(load(codes, 0, 64), load(digits, 0, 64))))

    rng = np.random.default_rng(0)
    codes = rng.integers(128, size=64, dtype=np.int8)
    digits = rng.integers(-127, 128, 64, dtype=np.int8)
    sums = np.empty(16, np.int32)
    multiply_words(codes, digits, sums)
    np.testing.assert_array_equal(sums, (codes.astype(int) * digits).reshape(16, 4).sum(axis=1))
