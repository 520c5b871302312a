"""The types that a kernel is compiled for ahead of its first call, read from its annotations.

An array is taken to be writable, contiguous and flat, unless it is annotated as a matrix.
"""

from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
import numpy as np

from swmd_spark.arrays import F32, F64, I64

MatrixF32 = Annotated[F32, 2]
MatrixF64 = Annotated[F64, 2]
MatrixI64 = Annotated[I64, 2]


def signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Return the numba types of a function's parameters, or of a named tuple's fields."""
    hints = get_type_hints(function, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _numba_type(hint: Any) -> Any:
    if hint in (bool, int, float):
        return numba.typeof(hint())
    if hasattr(hint, "_fields"):
        return numba.types.BaseTuple.from_types(signature(hint), hint)
    array, dimensions = get_args(hint) if get_origin(hint) is Annotated else (hint, 1)
    element = get_args(array)[-1]  # by NumPy's version, the scalar type or its dtype
    return numba.typeof(np.empty((0,) * dimensions, (get_args(element) or (element,))[0]))
