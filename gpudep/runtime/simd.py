"""SIMD vectors for Numba kernels.

`SimdVector` is an LLVM vector: it lives in registers, and LLVM maps it to AVX-512, AVX2 or NEON.
Operators act lane by lane and broadcast scalars. The functions take plain scalars too, so one
formula serves both and rounds alike in both.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpudep.runtime.jit import array_helper
from gpudep.runtime.numba_internals import get_host_cpu_features, get_or_insert_function

SIMD_WIDTH = 8  # 64-bit lanes in the widest register
# Lanes in this processor's widest register. It sizes loops, and never changes a result.
NATIVE_SIMD_WIDTH = 8 if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else 4
UNROLLED_WIDTH = (
    4 * NATIVE_SIMD_WIDTH
)  # Floats in several registers, so that their roots and divisions overlap.
_BIT = ir.IntType(1)
_INT32 = ir.IntType(32)


class SimdVector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"SimdVector({dtype} x {count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _get_element_type(value_type: Any) -> Any:
    return value_type.dtype if isinstance(value_type, SimdVector) else types.unliteral(value_type)


def _find_common_type(*value_types: Any) -> Any:
    """The type that all operands take: that of the first vector, else of the first scalar."""
    return next(
        (value_type for value_type in value_types if isinstance(value_type, SimdVector)),
        types.unliteral(value_types[0]),
    )


def _match_shape(value_type: Any, dtype: Any) -> Any:
    return SimdVector(dtype, value_type.count) if isinstance(value_type, SimdVector) else dtype


def _broadcast_value(context: Any, builder: Any, value: Any, value_type: Any, target: Any) -> Any:
    if value_type == target:
        return value
    value = context.cast(builder, value, value_type, _get_element_type(target))
    if not isinstance(target, SimdVector):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    first = builder.insert_element(empty, value, _INT32(0))
    zeros = ir.Constant(ir.VectorType(_INT32, target.count), None)
    return builder.shuffle_vector(first, empty, zeros)


def _broadcast_operands(context: Any, builder: Any, value_types: Any, values: Any) -> list[Any]:
    target = _find_common_type(*value_types)
    return [
        _broadcast_value(context, builder, *pair, target)
        for pair in zip(values, value_types, strict=True)
    ]


def _call_llvm(builder: Any, name: str, result: Any, values: list[Any]) -> Any:
    value_type = values[0].type
    vector = isinstance(value_type, ir.VectorType)
    suffix = (
        f"v{value_type.count}{value_type.element.intrinsic_name}"
        if vector
        else value_type.intrinsic_name
    )
    signature = ir.FunctionType(result, [value.type for value in values])
    function = get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _define_operator(
    functions: list[Any], emit_instruction: Callable[..., Any], compares: bool
) -> None:
    def make_typer(_: Any) -> Any:
        def infer_type(left: Any, right: Any) -> Any:
            value_type = _find_common_type(left, right)
            if not isinstance(value_type, SimdVector):
                return None
            return SimdVector(types.boolean, value_type.count) if compares else value_type

        return infer_type

    def emit_operation(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = _find_common_type(*signature.args).dtype
        return emit_instruction(
            builder, dtype, *_broadcast_operands(context, builder, signature.args, values)
        )

    for function in functions:
        type_callable(function)(make_typer)
        for value_types in [
            (SimdVector, SimdVector),
            (SimdVector, types.Number),
            (types.Number, SimdVector),
        ]:
            lower_builtin(function, *value_types)(emit_operation)


def _make_arithmetic_emitter(on_integers: str, on_floats: str) -> Callable[..., Any]:
    def emit_instruction(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        name = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, name)(left, right)

    return emit_instruction


def _make_comparison_emitter(symbol: str) -> Callable[..., Any]:
    def emit_instruction(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, left, right)
        compare = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit_instruction


for _operator, _in_place, *_instructions in [
    (operator.add, operator.iadd, "add", "fadd"),
    (operator.sub, operator.isub, "sub", "fsub"),
    (operator.mul, operator.imul, "mul", "fmul"),
    (operator.truediv, operator.itruediv, "", "fdiv"),
    (operator.and_, operator.iand, "and_", ""),
    (operator.or_, operator.ior, "or_", ""),
    (operator.xor, operator.ixor, "xor", ""),
    (operator.lshift, operator.ilshift, "shl", ""),
    (operator.rshift, operator.irshift, "lshr", ""),
]:
    _define_operator(
        [_operator, _in_place], _make_arithmetic_emitter(*_instructions), compares=False
    )
for _operator, _symbol in [
    (operator.eq, "=="),
    (operator.lt, "<"),
    (operator.gt, ">"),
    (operator.ge, ">="),
]:
    _define_operator([_operator], _make_comparison_emitter(_symbol), compares=True)


def _define_elementwise(
    value_types: tuple[Any, ...], floats: str, signed: str = "", unsigned: str = ""
) -> Any:
    """Signature and code of an LLVM intrinsic whose name depends on the element type."""
    value_type = _find_common_type(*value_types)
    dtype = _get_element_type(value_type)
    name = floats if isinstance(dtype, types.Float) else signed if dtype.signed else unsigned

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _broadcast_operands(context, builder, signature.args, values)
        return _call_llvm(builder, name, operands[0].type, operands)

    return value_type(*value_types), emit_code


def _emit_address(
    context: Any, builder: Any, signature: Any, values: Any, vector: SimdVector
) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` elements of a contiguous array, from flat position `index`."""
    vector = SimdVector(array.dtype, count.literal_value)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _emit_address(context, builder, signature, values, vector)
        return builder.load(address, align=1, typ=context.get_value_type(vector))

    return vector(array, index, count), emit_code


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _emit_address(context, builder, signature, values, vector), align=1
        )

    return (types.void(array, index, vector), emit_code) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, count: Any) -> Any:
    vector = SimdVector(types.unliteral(value), count.literal_value)

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast_value(context, builder, values[0], signature.args[0], vector)

    return vector(value, count), emit_code


@intrinsic
def select(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    value_type = _match_shape(
        _find_common_type(condition, yes, no), _get_element_type(_find_common_type(yes, no))
    )

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = [
            _broadcast_value(context, builder, values[i], signature.args[i], value_type)
            for i in (1, 2)
        ]
        return builder.select(values[0], *choices)

    return value_type(condition, yes, no), emit_code


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _define_elementwise((left, right), "minnum", "smin", "umin")


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _define_elementwise((left, right), "maxnum", "smax", "umax")


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _define_elementwise((value,), "sqrt")


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return _define_elementwise((value,), "fabs")


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded once. Nothing else is ever fused."""
    return _define_elementwise((left, right, addend), "fma")


@intrinsic
def popcount(_: Any, value: Any) -> Any:
    return _define_elementwise((value,), "", "ctpop", "ctpop")


@intrinsic
def count_trailing_zeros(_: Any, word: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], _BIT(0))

    return types.int64(types.uint64), emit_code


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of the product of two unsigned words."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit_code


@intrinsic
def add_carry_save(_: Any, first: Any, second: Any, third: Any) -> Any:
    """The sum and the carry of three bits, at each bit of SIMD_WIDTH words."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c = values
        if (
            NATIVE_SIMD_WIDTH == SIMD_WIDTH
        ):  # One truth table each, where LLVM would take four instructions.
            value_type = ir.FunctionType(a.type, [a.type] * 3 + [_INT32])
            name = "llvm.x86.avx512.pternlog.q.512"
            logic = get_or_insert_function(builder.module, value_type, name)
            bits = [builder.call(logic, [*values, _INT32(table)]) for table in (0x96, 0xE8)]
        else:
            odd = builder.xor(b, c)
            bits = [builder.xor(a, odd), builder.or_(builder.and_(b, c), builder.and_(a, odd))]
        return context.make_tuple(builder, signature.return_type, bits)

    return types.UniTuple(first, 2)(first, second, third), emit_code


@intrinsic
def convert(_: Any, value: Any, dtype: Any) -> Any:
    """The same numbers as another type, like `astype`."""
    old, new = _get_element_type(value), dtype.instance_type
    if isinstance(old, types.Float):
        resize = "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
        name = "fptosi" if isinstance(new, types.Integer) else resize
    elif isinstance(new, types.Float):
        name = "sitofp" if old.signed else "uitofp"
    else:
        name = "trunc" if new.bitwidth <= old.bitwidth else "sext" if old.signed else "zext"

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, name)(values[0], context.get_value_type(signature.return_type))

    return _match_shape(value, new)(value, dtype), emit_code


def _emit_bitcast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type, like `view`."""
    new = dtype.instance_type
    if isinstance(value, SimdVector):
        new = SimdVector(new, value.count * value.dtype.bitwidth // new.bitwidth)
    return new(value, dtype), _emit_bitcast


@intrinsic
def pack_mask(_: Any, mask: Any) -> Any:
    """An unsigned integer with one bit for each lane of a comparison."""
    return types.Integer.from_bitwidth(mask.count, signed=False)(mask), _emit_bitcast


@intrinsic
def unpack_mask(_: Any, bits: Any) -> Any:
    return SimdVector(types.boolean, bits.bitwidth)(bits), _emit_bitcast


def _define_reduction(vector: SimdVector, name: str) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call_llvm(builder, f"vector.reduce.{name}", values[0].type.element, [values[0]])

    return vector.dtype(vector), emit_code


@intrinsic
def reduce_min(_: Any, vector: Any) -> Any:
    if isinstance(vector.dtype, types.Float):
        return _define_reduction(vector, "fmin")
    return _define_reduction(vector, "smin" if vector.dtype.signed else "umin")


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    return _define_reduction(vector, "smax" if vector.dtype.signed else "umax")


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    return _define_reduction(vector, "add")


@array_helper
def allocate_aligned(size: int, dtype: Any) -> np.ndarray:
    """A zeroed array that starts on a cache line, so that no vector load straddles two."""
    padded = np.zeros(size + 64, dtype)
    skip = (-np.int64(padded.ctypes.data) & 63) // padded.itemsize
    return padded[skip : skip + size]


def make_aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`allocate_aligned` for Python callers."""
    return allocate_aligned.py_func(int(np.prod(shape)), dtype).reshape(shape)  # type: ignore[attr-defined]
