"""The context term λ ‖za − zb‖², where z is a text's embedding at unit length.

z is held as a *code*: a byte for each component. Gaps between codes are whole numbers under 2²⁴, so a float32 product
gives them exactly. Equal texts therefore cost 0, and a pair has the same bits in whichever product it stands.
"""

import hashlib

import numpy as np

from swmd_spark.arrays import F32, F64, I8

_TYPICAL = 25  # a code's root mean square, which leaves room for components of five times that


def squared_length(width: int) -> float:
    """Return that of a code, before rounding."""
    return float(max(_TYPICAL**2 * width, 127**2))


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)


def as_codes(embeddings: F32 | F64) -> I8:
    scaled = _evened(unit_rows(embeddings.astype(np.float64))) * squared_length(embeddings.shape[1]) ** 0.5
    return np.rint(scaled).clip(-127, 127).astype(np.int8)


def _evened(rows: F64) -> F64:
    """Turn all rows by one rotation that looks random: fixed signs, and then Hartley's transform.

    Gaps stay as they were. The few huge components that some encoders have, which a byte would cut, are spread out.
    """
    bytes_ = np.frombuffer(hashlib.shake_128().digest(rows.shape[1]), np.uint8)
    spectra = np.fft.fft(np.where(bytes_ & 1, rows, -rows), norm="ortho")
    return spectra.real - spectra.imag


def squared_gaps(left: I8, right: I8) -> F32:
    """Return a matrix, from each left code to each right one."""
    one = left.astype(np.float32)
    other = right.astype(np.float32)
    gaps = one @ other.T
    gaps *= -2
    gaps += np.einsum("ij,ij->i", one, one)[:, None]
    gaps += np.einsum("ij,ij->i", other, other)
    return gaps


def paired_gaps(left: I8, right: I8) -> F32:
    """Return the squared gap between the codes of each row. One side may be a single row."""
    differences = np.subtract(left, right, dtype=np.float32)
    return np.einsum("ij,ij->i", differences, differences)
