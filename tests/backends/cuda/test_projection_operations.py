import numpy as np
import pytest

from gpudep.backends import verification
from gpudep.backends.selection import CPU, get_cuda_backend
from gpudep.runtime.device_arrays import to_host


@pytest.mark.parametrize(
    "operation",
    [
        "permute_bases",
        "sum_projection_norms",
        "sum_edge_products",
        "compute_penalized_distances",
        "temper_quadratic_forms",
    ],
)
def test_operation_equals_cpu(cuda, operation):
    actual, expected = (
        to_host(verification.CASES[operation](backend, np.random.default_rng(1)))
        for backend in (get_cuda_backend(), CPU)
    )
    assert len(np.unique(expected)) > 2
    np.testing.assert_array_equal(actual, expected)
