"""Everything that gpudep uses of Numba's private API. tests/runtime checks each item."""

from numba.core import event
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.core.types.function_type import CompileResultWAP

__all__ = [
    "NO_REFERENCE_COUNTS",
    "REFERENCE_COUNTS",
    "CompileResultWAP",
    "event",
    "get_host_cpu_features",
    "get_or_insert_function",
]

# Numba counts references to every array of a tuple at every call, with atomic instructions.
# A function compiled without that cannot allocate or return an array.
REFERENCE_COUNTS = {"_nrt": True}
NO_REFERENCE_COUNTS = {"_nrt": False}
