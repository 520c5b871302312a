"""Short codes whose gaps bound the cosines of long ones, for a fraction of the work.

A code's *sketch* is its first principal components, and the length of the rest. That map brings no two points further
apart, and neither does clipping. Rounding moves a pair by at most e = √width steps. So if the squared gap of two
sketches is g, that of their codes is at least (√g − e)² ≥ (1 − ε) g − e² / ε squared steps, which is linear in g.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I8, I64
from swmd_spark.kernels import codes, passages
from swmd_spark.kernels.codes import Codes
from swmd_spark.transport.context import squared_length

WIDTH = 128
_STEPS = 256  # in the length of a code
_EPSILON = 0.03
_ROWS = 1 << 13  # that the components are found from, and that are sketched at a time
_GAP_CELLS = 1 << 24  # that are computed together: 64 MiB

COSINE_A_GAP = (1 - _EPSILON) / (2 * _STEPS**2)  # what the bound falls by for each unit of g


class SketchedCodes(NamedTuple):
    whole: I8
    sketches: Codes
    centre: F32
    components: F32  # orthonormal rows

    @classmethod
    def of(cls, rows: I8) -> "SketchedCodes":
        if not rows.size:
            return cls(rows, Codes.of(rows), np.empty(0, np.float32), np.empty((0, 0), np.float32))
        sample = rows[:: 1 + len(rows) // _ROWS].astype(np.float64)
        centre = sample.mean(axis=0).astype(np.float32)
        sample -= centre
        components = np.linalg.eigh(sample.T @ sample).eigenvectors.T[::-1][: WIDTH - 1].astype(np.float32, order="C")
        sketches = [_sketched(rows[first : first + _ROWS], centre, components) for first in range(0, len(rows), _ROWS)]
        return cls(rows, Codes.of(np.concatenate(sketches)), centre, components)

    @property
    def highest_bound(self) -> float:
        """A cosine is at most this, less COSINE_A_GAP × g. One more step allows for the arithmetic."""
        error = (len(self.components) + 1) ** 0.5 + 1
        return 1 + error**2 / _EPSILON / (2 * _STEPS**2)

    def sketch_gaps(self, queries: I8, rows: I64) -> Iterator[F32]:
        """Yield g from each query to some rows. Each result may overwrite the last."""
        if not len(rows) or not queries.size:
            yield from np.empty((len(queries), 0), np.float32)
            return
        width = codes.gap_width(len(rows))
        at_once = min(len(queries), max(1, _GAP_CELLS // width))
        room = np.empty(at_once * width, np.float32)
        for first in range(0, len(queries), at_once):
            sketches = _sketched(queries[first : first + at_once], self.centre, self.components)
            yield from codes.squared_gaps(sketches, self.sketches, rows, room)

    def cosines(self, query: I8, rows: I64) -> F64:
        """Return 1 − gap² / 2 at unit length, from one code to some rows."""
        gaps = np.empty(len(rows))
        passages.row_gaps(query, self.whole, rows, gaps)
        return 1 - gaps / (2 * squared_length(len(query)))


def _sketched(rows: I8, centre: F32, components: F32) -> I8:
    centred = (rows - centre) * np.float32(_STEPS / squared_length(rows.shape[1]) ** 0.5)
    leading = centred @ components.T
    rest = np.sqrt((np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", leading, leading)).clip(0))
    return np.rint(np.column_stack([leading, rest - 127])).clip(-127, 127).astype(np.int8)
