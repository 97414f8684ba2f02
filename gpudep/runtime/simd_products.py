"""SIMD operations for dot products: byte multiplication and sums of adjacent lanes."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic

from gpudep.runtime.numba_internals import get_host_cpu_features, get_or_insert_function
from gpudep.runtime.simd import SimdVector

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The register size of the x86 multiply-add instructions. 0 selects the portable form.
REGISTER_BYTES = 64 if "+avx512bw" in _FEATURES else 32 if "+avx2" in _FEATURES else 0
_MULTIPLY_BYTES = {32: "llvm.x86.avx2.pmadd.ub.sw", 64: "llvm.x86.avx512.pmaddubs.w.512"}
_MULTIPLY_WORDS = {32: "llvm.x86.avx2.pmadd.wd", 64: "llvm.x86.avx512.pmaddw.d.512"}


def _select_lanes(builder: Any, left: Any, lanes: range, right: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(left, left if right is None else right, mask)


def _emit_multiply_add(builder: Any, instructions: dict[int, str], left: Any, right: Any) -> Any:
    """Multiply two vectors of 64 bytes, and add adjacent products in lanes of twice the width."""
    count = left.type.count
    wide = ir.IntType(2 * left.type.element.width)
    if not REGISTER_BYTES:
        result_type = ir.VectorType(wide, count // 2)
        products = []
        for lanes in (range(0, count, 2), range(1, count, 2)):
            factors = (_select_lanes(builder, vector, lanes) for vector in (left, right))
            products.append(builder.mul(*(builder.sext(f, result_type) for f in factors)))
        return builder.add(*products)
    step = count * REGISTER_BYTES // 64
    operand_type = ir.VectorType(left.type.element, step)
    signature = ir.FunctionType(ir.VectorType(wide, step // 2), [operand_type] * 2)
    function = get_or_insert_function(builder.module, signature, instructions[REGISTER_BYTES])
    results = [
        builder.call(
            function, [_select_lanes(builder, v, range(i, i + step)) for v in (left, right)]
        )
        for i in range(0, count, step)
    ]
    return _select_lanes(builder, results[0], range(count // 2), results[-1])


@intrinsic
def multiply_byte_pairs(_: Any, codes: Any, digits: Any) -> Any:
    """Multiply 64 int8 lanes, and add adjacent products as 32 int16 lanes.

    A lane of `codes` may be negative only where `digits` is 0: x86 reads it as unsigned.
    """

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_multiply_add(builder, _MULTIPLY_BYTES, *values)

    return SimdVector(types.int16, 32)(codes, digits), emit_code


@intrinsic
def add_word_pairs(_: Any, words: Any) -> Any:
    """Add adjacent lanes of 32 int16, as 16 int32 lanes."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ones = ir.Constant(values[0].type, [1] * 32)
        return _emit_multiply_add(builder, _MULTIPLY_WORDS, values[0], ones)

    return SimdVector(types.int32, 16)(words), emit_code


@intrinsic
def sum_float_lanes(_: Any, vector: Any) -> Any:
    """Add the lanes by halving, so that the rounding is the same on every processor."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        while (count := total.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            total = builder.fadd(*(_select_lanes(builder, total, lanes) for lanes in halves))
        return builder.extract_element(total, ir.IntType(32)(0))

    return vector.dtype(vector), emit_code


@intrinsic
def get_lane(_: Any, vector: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, index), emit_code
