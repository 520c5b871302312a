"""The product of two blocks of a matrix, on the processor's matrix unit (AMX) or on its vectors.

An *operand* is a flat array of float32, or of bfloat16 held as uint16. Its type decides which instructions are
emitted, and bfloat16 needs `has_tiles()`. Sums are float32 either way, and each row's are made in the same order.

The left operand is row-major. The right one is a *panel* of SIDE columns: row-major too for float32, and with each
two rows interleaved for bfloat16.
"""

import ctypes
import functools
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from swmd_spark.kernels.compiler import CONFIG, intrinsic
from swmd_spark.kernels.simd import LANES

SIDE = 32  # of a block
_TILE = 16  # rows; each has 16 sums or 32 bfloat16
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18
# Palette 1, and then the bytes in a row and the rows of each of the eight tiles.
_LAYOUT = bytes([1] + [0] * 15 + [64, 0] * 8 + [0] * 16 + [_TILE] * 8 + [0] * 8)
_I8, _I16, _I32, _I64, _FLOATS = *map(ir.IntType, (8, 16, 32, 64)), ir.VectorType(ir.FloatType(), LANES)


@functools.cache
def has_tiles() -> bool:
    """Tell whether bfloat16 can be multiplied here. Linux lets a process use the matrix unit once it has asked."""
    features = get_host_cpu_features() if CONFIG.CPU_FEATURES is None else CONFIG.CPU_FEATURES
    if sys.platform != "linux" or "+amx-bf16" not in features:
        return False
    return ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))) == 0


def _is_rounded(operand: Any) -> bool:
    return operand.dtype == types.uint16


def _places(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> list[ir.Value]:
    """Return the address of each array among the arguments, at the offset that follows it."""
    return [
        builder.gep(context.make_array(kind)(context, builder, args[n]).data, [args[n + 1]])
        for n, kind in enumerate(signature.args)
        if isinstance(kind, types.Array)
    ]


def _at(builder: ir.IRBuilder, start: ir.Value, row: Any, stride: Any, column: Any = 0) -> ir.Value:
    row, stride, column = (_I64(each) if isinstance(each, int) else each for each in (row, stride, column))
    return builder.gep(start, [builder.add(builder.mul(row, stride), column)])


def _read(builder: ir.IRBuilder, place: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=2)


def _write(builder: ir.IRBuilder, place: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=2)


def _shuffled(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _x86(builder: ir.IRBuilder, name: str, *args: Any) -> None:
    """Emit an instruction. Whole numbers name tiles."""
    values = [_I8(arg) if isinstance(arg, int) else arg for arg in args]
    values = [builder.bitcast(each, _I8.as_pointer()) if each.type.is_pointer else each for each in values]
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}"), values)


@intrinsic
def begin(_: Any, operand: Any) -> Any:
    """Make this thread ready to `multiply` such operands."""

    def generate(context: Any, builder: ir.IRBuilder, *_: Any) -> None:
        if _is_rounded(operand):
            _x86(builder, "ldtilecfg", context.insert_const_bytes(builder.module, _LAYOUT))

    return types.void(operand), generate


@intrinsic
def end(_: Any, operand: Any) -> Any:
    """Undo `begin`, so that a switch of threads need not save the tiles."""

    def generate(_context: Any, builder: ir.IRBuilder, *_: Any) -> None:
        if _is_rounded(operand):
            _x86(builder, "tilerelease")

    return types.void(operand), generate


def _on_tiles(builder: ir.IRBuilder, left: Any, stride: Any, panel: Any, depth: Any, out: Any, width: Any) -> None:
    """Tiles 0 to 3 are the quarters of the block, 4 and 5 the left's halves, and 6 and 7 the panel's."""
    quarters = [(0, 0), (0, 1), (1, 0), (1, 1)]
    for tile in range(4):
        _x86(builder, "tilezero", tile)
    with cgutils.for_range_slice(builder, _I64(0), depth, _I64(SIDE)) as (k, _):
        for tile, (row, column) in enumerate(quarters):
            if column == 0:
                place = _at(builder, left, row * _TILE, stride, k)
                _x86(builder, "tileloaddt164", 4 + row, place, builder.mul(stride, _I64(2)))
            if row == 0:
                _x86(builder, "tileloadd64", 6 + column, _at(builder, panel, k, SIDE, column * SIDE), _I64(4 * SIDE))
            _x86(builder, "tdpbf16ps", tile, 4 + row, 6 + column)
    for tile, (row, column) in enumerate(quarters):
        place = _at(builder, out, row * _TILE, width, column * _TILE)
        _x86(builder, "tilestored64", tile, place, builder.mul(width, _I64(4)))


def _on_vectors(builder: ir.IRBuilder, left: Any, stride: Any, panel: Any, depth: Any, out: Any, width: Any) -> None:
    """Sum a few rows by two vectors at a time, in half of the registers."""
    rows, kind = LANES // 2, ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    fma = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    with (
        cgutils.for_range_slice(builder, _I64(0), _I64(SIDE), _I64(rows)) as (top, _),
        cgutils.for_range_slice(builder, _I64(0), _I64(SIDE), _I64(2 * LANES)) as (first, _),
    ):
        own, columns = _at(builder, left, top, stride), _at(builder, panel, first, 1)
        sums = [[cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(2)] for _ in range(rows)]
        with cgutils.for_range(builder, depth) as k:
            halves = [_read(builder, _at(builder, columns, k.index, SIDE, at), _FLOATS) for at in (0, LANES)]
            for row in range(rows):
                one = _read(builder, _at(builder, own, row, stride, k.index), ir.VectorType(ir.FloatType(), 1))
                spread = _shuffled(builder, one, one, [0] * LANES)
                for total, half in zip(sums[row], halves, strict=True):
                    builder.store(builder.call(fma, [spread, half, builder.load(total)]), total)
        corner = _at(builder, out, top, width, first)
        for row in range(rows):
            for total, at in zip(sums[row], (0, LANES), strict=True):
                _write(builder, _at(builder, corner, row, width, at), builder.load(total))


@intrinsic
def multiply(
    _: Any, left: Any, at: Any, stride: Any, panel: Any, start: Any, depth: Any, out: Any, corner: Any, width: Any
) -> Any:
    """Set a block of `out` to SIDE rows of `left` times `depth` rows of a panel, which are a multiple of SIDE."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        rows, columns, block = _places(context, builder, signature, args)
        (_on_tiles if _is_rounded(left) else _on_vectors)(builder, rows, args[2], columns, args[5], block, args[8])

    whole = types.int64
    return types.void(left, whole, whole, panel, whole, whole, out, whole, whole), generate


@intrinsic
def put(_: Any, operand: Any, offset: Any, vector: Any) -> Any:
    """Write float32 lanes to an operand, rounded to the nearest number that it can hold."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        value, bits = args[2], ir.VectorType(_I32, LANES)
        if _is_rounded(operand):
            raised = builder.add(builder.bitcast(value, bits), bits([0x8000] * LANES))
            halves = builder.bitcast(raised, ir.VectorType(_I16, 2 * LANES))
            value = _shuffled(builder, halves, halves, list(range(1, 2 * LANES, 2)))
        _write(builder, _places(context, builder, signature, args)[0], value)

    return types.void(operand, types.int64, vector), generate


@intrinsic
def pack_two_rows(_: Any, source: Any, at: Any, stride: Any, panel: Any, start: Any) -> Any:
    """Copy SIDE columns of two rows into a panel."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        rows, target = _places(context, builder, signature, args)
        kind = ir.VectorType(context.get_value_type(source.dtype), SIDE)
        order = sorted(range(2 * SIDE), key=lambda n: n % SIDE if _is_rounded(source) else n)
        upper, lower = (_read(builder, _at(builder, rows, row, args[2]), kind) for row in (0, 1))
        _write(builder, target, _shuffled(builder, upper, lower, order))

    return types.void(source, types.int64, types.int64, panel, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring a line into the second cache. The offset may be past the end."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        place = builder.bitcast(*_places(context, builder, signature, args), _I8.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [place.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _I32(0), _I32(2), _I32(1)])

    return types.void(array, types.int64), generate
