"""Intrinsics for search: picking a few lanes out of many, reading ahead, and products of bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from swmd_spark.kernels.compiler import CONFIG, intrinsic
from swmd_spark.kernels.simd import LANES

_FEATURES = get_host_cpu_features() if CONFIG.CPU_FEATURES is None else CONFIG.CPU_FEATURES
_HAS_VNNI = ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES
_I16, _I32, _I64 = map(ir.IntType, (16, 32, 64))
_WHOLES = ir.VectorType(_I32, LANES)
_HALVES = ir.VectorType(_I16, 2 * LANES)


@intrinsic
def lanes_above(_: Any, left: Any, right: Any) -> Any:
    """Return a whole number with a bit for each lane in which the left vector is the larger."""

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(LANES)), _I64)

    return types.int64(left, right), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""
    return types.int64(types.int64), lambda _context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element of a flat array to be brought into the cache. The offset may be past the end."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.int64), generate


def _spread(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.Constant(_WHOLES, ir.Undefined), whole, _I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(_WHOLES, [0] * LANES))


def _sum_of_pairs(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """Multiply 16-bit lanes and add neighbours, in the form that LLVM makes one instruction of."""
    wide = ir.VectorType(_I32, 2 * LANES)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    picks = (ir.Constant(_WHOLES, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))


def _emit_products(builder: ir.IRBuilder, total: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    if _HAS_VNNI:
        kind = ir.FunctionType(_WHOLES, [_WHOLES] * 3)  # LLVM converts this older signature to its own
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}")
        return builder.call(function, [total, unsigned, signed])
    eight = ir.Constant(_HALVES, [8] * 2 * LANES)
    left = builder.bitcast(unsigned, _HALVES)
    right = builder.bitcast(signed, _HALVES)
    for one, other in ((left, right), (builder.shl(left, eight), builder.shl(right, eight))):
        total = builder.add(total, _sum_of_pairs(builder, builder.lshr(one, eight), builder.ashr(other, eight)))
    return total


@intrinsic
def add_products(_: Any, total: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each lane the product of its four `unsigned` bytes with the four bytes of the int32 `signed`.

    Both vectors only travel as float32: `total` holds the bits of int32 lanes.
    """

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        sums, left = (builder.bitcast(arg, _WHOLES) for arg in args[:2])
        return builder.bitcast(_emit_products(builder, sums, left, _spread(builder, args[2])), args[0].type)

    return total(total, unsigned, types.int32), generate


@intrinsic
def less_twice(_: Any, total: Any, whole: Any) -> Any:
    """Return whole − 2 × total as float32 lanes, for a `total` from `add_products`."""

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        sums = builder.bitcast(args[0], _WHOLES)
        return builder.sitofp(builder.sub(_spread(builder, args[1]), builder.add(sums, sums)), args[0].type)

    return total(total, types.int32), generate
