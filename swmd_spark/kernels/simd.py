"""Explicit SIMD vectors for numba kernels.

A document has a few dozen words, and on loops that short LLVM's own vectoriser spends its time in prologues and
remainders. These intrinsics emit plain LLVM vector instructions, which compile for any processor. Vectors support
`+ - * /`, with a scalar on either side. Loads and stores take an offset into a flat array and check no bounds.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from swmd_spark.kernels.compiler import CONFIG, intrinsic

LANES = 16 if "+avx512f" in (get_host_cpu_features() if CONFIG.CPU_FEATURES is None else CONFIG.CPU_FEATURES) else 8
EXP_CUTOFF = -69.0  # `exp` gives 0 below this (1e-30), which keeps products clear of slow subnormal numbers

Vec = Any
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype} x {LANES})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


_SINGLE = _VectorType(types.float32)
_DOUBLE = _VectorType(types.float64)


def padded(count: int) -> int:
    """Round a count up to whole vectors."""
    return -(-count // LANES) * LANES


def aligned(count: int, dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line and fill whole vectors."""
    size = padded(count) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)


def _constant(element: ir.Type, values: Any) -> ir.Constant:
    values = list(values) if isinstance(values, range | list) else [values] * LANES
    return ir.Constant(ir.VectorType(element, len(values)), values)


def _spread(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, _constant(_I32, 0))


def _call(builder: ir.IRBuilder, name: str, *args: ir.Value) -> ir.Value:
    vector = args[0].type
    declared = f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(vector, [vector] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, declared), args)


def _lanewise(emit: Callable[..., ir.Value], *operands: types.Type) -> tuple[Any, Any]:
    """Type an operation on vectors of one kind; scalar operands are converted and spread over the lanes."""
    vector = next(operand for operand in operands if isinstance(operand, _VectorType))

    def generate(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        values = [
            arg if kind == vector else _spread(builder, context.cast(builder, arg, kind, vector.dtype))
            for arg, kind in zip(args, operands, strict=True)
        ]
        return emit(builder, *values)

    return vector(*operands), generate


def _binary(emit: Callable[..., ir.Value]) -> Callable[[Vec, Vec], Vec]:
    return intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _operator(symbol: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
    apply = _binary(emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (numba compares the two signatures)
        return (lambda a, b: apply(a, b)) if isinstance(a, _VectorType) or isinstance(b, _VectorType) else None


_operator(operator.add, ir.IRBuilder.fadd)
_operator(operator.sub, ir.IRBuilder.fsub)
_operator(operator.mul, ir.IRBuilder.fmul)
_operator(operator.truediv, ir.IRBuilder.fdiv)


def _smaller(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _every_second(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, first: int) -> ir.Value:
    return builder.shuffle_vector(a, b, _constant(_I32, range(first, 2 * LANES, 2)))


def _pairwise(combine: Callable[..., ir.Value]) -> Callable[[Vec, Vec], Vec]:
    return _binary(lambda builder, a, b: combine(builder, *(_every_second(builder, a, b, first) for first in (0, 1))))


def _across(combine: Callable[..., ir.Value]) -> Callable[[Vec], Any]:
    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        value = args[0]
        width = LANES // 2
        while width:
            halves = (builder.shuffle_vector(value, value, _constant(_I32, range(at, at + width))) for at in (0, width))
            value = combine(builder, *halves)
            width = width // 2
        return builder.extract_element(value, _I32(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), generate))


# Lane by lane. A NaN in the first operand is kept.
minimum = _binary(_smaller)
maximum = _binary(_larger)
absolute = intrinsic(lambda _, a: _lanewise(lambda builder, a: _call(builder, "fabs", a), a))
root = intrinsic(lambda _, a: _lanewise(lambda builder, a: _call(builder, "sqrt", a), a))
fma = intrinsic(lambda _, a, b, c: _lanewise(lambda builder, *args: _call(builder, "fmuladd", *args), a, b, c))


def _choose(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, if_less: ir.Value, otherwise: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)


# where_less(a, b, x, y) is x in the lanes where a < b, and y in the others, which include those with a NaN.
where_less = intrinsic(lambda _, a, b, x, y: _lanewise(_choose, a, b, x, y))

# Neighbouring lanes of the first vector, then of the second. A tree of these reduces LANES vectors to one, in order.
fold_sum = _pairwise(ir.IRBuilder.fadd)
fold_min = _pairwise(_smaller)

# All lanes to one scalar.
lane_sum = _across(ir.IRBuilder.fadd)
lane_min = _across(_smaller)
lane_max = _across(_larger)


def _filled(vector: _VectorType) -> Callable[[float], Vec]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return _spread(builder, context.cast(builder, args[0], signature.args[0], vector.dtype))

    return intrinsic(lambda _, value: (vector(value), generate))


full32 = _filled(_SINGLE)
full64 = _filled(_DOUBLE)
lane_numbers = intrinsic(lambda _: (_SINGLE(), lambda *_: _constant(ir.FloatType(), range(LANES))))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)], inbounds=True)


def _vector_address(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    vector = context.get_value_type(_VectorType(signature.args[0].dtype))
    return builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Read array[offset : offset + LANES]."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.load(_vector_address(context, builder, signature, args), align=4)

    return _VectorType(array.dtype)(array, offset), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write array[offset : offset + LANES]."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args), align=4)

    return (types.void(array, offset, vector), generate) if vector.dtype == array.dtype else None


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """Read one element, without the test for a negative index that `array[offset]` makes."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, args))

    return array.dtype(array, offset), generate


@intrinsic
def put(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one element, as `item` reads one."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args))

    return types.void(array, offset, array.dtype), generate


@intrinsic
def prefetch_to_l2(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring array[offset] into the level 2 cache."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        declared = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(declared, [address, _I32(0), _I32(2), _I32(1)])

    return types.void(array, offset), generate


@intrinsic
def short_loops(_: Any) -> Any:
    """Do as `keep_loops_rolled` does, for an `inline_leaf`. LLVM optimises one before its caller's wish applies."""
    return types.void(), lambda _context, builder, *_: builder.function.attributes.add("optsize")


@intrinsic
def pick(_: Any, array: Any, offsets: Any) -> Any:
    """Read array[offset] in each lane, or 0 for a negative offset. Offsets are whole float32 numbers, below 2²⁴."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        zeros = args[1].type(None)
        places = builder.gep(data, [builder.fptosi(args[1], ir.VectorType(_I32, LANES))], source_etype=ir.FloatType())
        places.type = ir.VectorType(data.type, LANES)  # llvmlite does not know that many offsets give many addresses
        operands = (places, _I32(4), builder.fcmp_ordered(">=", args[1], zeros), zeros)
        kind = ir.FunctionType(zeros.type, [operand.type for operand in operands])
        name = f"llvm.masked.gather.v{LANES}f32.v{LANES}p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return (_SINGLE(array, _SINGLE), generate) if array.dtype == types.float32 else None


@intrinsic
def transpose(_: Any, source: Any, starts: Any, at: Any, column: Any, target: Any, offset: Any, stride: Any) -> Any:
    """Copy a square: target[offset + c * stride + r] = source[starts[at + r] + column + c], for r and c < LANES."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        pointer = context.get_value_type(_SINGLE).as_pointer()
        data = {n: context.make_array(signature.args[n])(context, builder, args[n]).data for n in (0, 1, 4)}
        first_row = builder.gep(data[1], [args[2]])
        first_column = builder.gep(data[0], [args[3]])
        rows = (builder.gep(first_column, [builder.load(builder.gep(first_row, [_I64(r)]))]) for r in range(LANES))
        square = [builder.load(builder.bitcast(row, pointer), align=4) for row in rows]
        for _ in range(LANES.bit_length() - 1):
            pairs = list(zip(square[::2], square[1::2], strict=True))
            square = [_every_second(builder, a, b, first) for first in (0, 1) for a, b in pairs]
        for c, vector in enumerate(square):
            place = builder.gep(data[4], [builder.add(args[5], builder.mul(args[6], _I64(c)))])
            builder.store(vector, builder.bitcast(place, pointer), align=4)

    return types.void(source, starts, types.int64, types.int64, target, types.int64, types.int64), generate


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """Convert float32 lanes to float64."""
    return _DOUBLE(_SINGLE), lambda context, builder, _, args: builder.fpext(args[0], context.get_value_type(_DOUBLE))


@intrinsic
def tag(_: Any, vector: Any, first: Any) -> Any:
    """Put first | lane in the low 32 bits of float64 lanes, so that a minimum also says where it came from.

    `first` is a multiple of LANES. The values keep their sign and six digits.
    """

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        high = builder.and_(builder.bitcast(args[0], ir.VectorType(_I64, LANES)), _constant(_I64, -(1 << 32)))
        position = builder.or_(_spread(builder, args[1]), _constant(_I64, range(LANES)))
        return builder.bitcast(builder.or_(high, position), args[0].type)

    return _DOUBLE(_DOUBLE, types.int64), generate


@intrinsic
def tag_of(_: Any, value: Any) -> Any:
    """Return the position that `tag` put in a float64."""

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        return builder.and_(builder.bitcast(args[0], _I64), _I64((1 << 32) - 1))

    return types.int64(types.float64), generate


def _number(value: float) -> ir.Constant:
    return _constant(ir.FloatType(), value)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: tuple[float, ...]) -> ir.Value:
    """The coefficients start with that of the highest power."""
    return functools.reduce(lambda total, c: _call(builder, "fmuladd", total, x, c), map(_number, coefficients))


def _emit_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """eˣ = 2ⁿ 2ʳ, with n the whole number nearest x / ln 2, and a minimax polynomial in r that is off by 1e-7."""
    integers = ir.VectorType(_I32, LANES)
    scale = _number(1 / math.log(2))
    carry = _number(1.5 * 2**23)
    rounded = _call(builder, "fmuladd", x, scale, carry)  # leaves n in the low bits
    remainder = _call(builder, "fmuladd", x, scale, builder.fsub(carry, rounded))
    series = _polynomial(
        builder, remainder, (0.00132647291, 0.00967151264, 0.0555073374, 0.240222421, 0.693146978, 1.0)
    )
    exponent = builder.shl(builder.bitcast(rounded, integers), _constant(_I32, 23))
    result = builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)
    return builder.select(builder.fcmp_ordered(">", x, _number(EXP_CUTOFF)), result, _number(0.0))


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """Return eˣ for float32 lanes with x < 88, and 0 below EXP_CUTOFF."""
    return _lanewise(_emit_exp, _SINGLE)


def _emit_log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """ln x = n ln 2 + 2 artanh((r − 1) / (r + 1)), where x = 2ⁿ r and √½ ≤ r < √2."""
    bits = builder.bitcast(x, ir.VectorType(_I32, LANES))
    shift = _constant(_I32, 23)
    power = builder.ashr(builder.sub(bits, _constant(_I32, int(np.float32(0.5**0.5).view(np.int32)))), shift)
    rest = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), x.type)
    ratio = builder.fdiv(builder.fsub(rest, _number(1.0)), builder.fadd(rest, _number(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), (2 / 7, 2 / 5, 2 / 3, 2.0))
    return _call(builder, "fmuladd", builder.sitofp(power, x.type), _number(math.log(2)), builder.fmul(series, ratio))


@intrinsic
def log(_: Any, vector: Any) -> Any:
    """Return ln x for positive, finite float32 lanes. Below 1e-38 it stays near −88."""
    return _lanewise(_emit_log, _SINGLE)
