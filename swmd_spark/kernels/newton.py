"""Entropic transport in the log domain and float64, for the pairs that float32 scaling cannot solve.

It maximises the semi-dual ⟨f, a⟩ + ⟨g(f), b⟩, where gⱼ = −ε log Σᵢ aᵢ exp((fᵢ − Cⱼᵢ) / ε), while ε falls in stages
from the size of the costs. Sinkhorn steps alone need thousands of iterations at small ε, so each is followed by a
damped Newton step (Brauer et al., 2017).
"""

import math

import numpy as np

from swmd_spark.arrays import F32, F64
from swmd_spark.kernels.compiler import kernel
from swmd_spark.kernels.pair import Pair

_STAGE_RATIO = 4.0
_STAGE_TOLERANCE = 1e-4
_FINAL_TOLERANCE = 1e-9
_STEPS = 100  # in one stage


@kernel
def _respond(cost: F64, a: F64, f: F64, epsilon: float, shares: F64, g: F64) -> None:
    """Write g(f), and in `shares` how each row divides its mass among the columns."""
    m, n = cost.shape
    for j in range(m):
        top = -np.inf
        total = 0.0
        for i in range(n):
            top = max(top, f[i] - cost[j, i])
        for i in range(n):
            exponent = (f[i] - cost[j, i] - top) / epsilon
            shares[j, i] = a[i] * math.exp(exponent) if exponent > -200 else 0.0
            total += shares[j, i]
        for i in range(n):
            shares[j, i] /= total
        g[j] = -top - epsilon * math.log(total)


@kernel
def _newton_direction(shares: F64, a: F64, b: F64, marginal: F64, damping: float) -> np.ndarray:
    """Solve (diag(marginal + damping a) − Sᵀ diag(b) S) x = a − marginal."""
    weighted = shares.copy()
    for j in range(b.size):
        for i in range(a.size):
            weighted[j, i] *= -b[j]
    hessian = np.dot(weighted.T, shares)
    for i in range(a.size):
        hessian[i, i] += marginal[i] + damping * a[i]
    return np.linalg.solve(hessian, a - marginal)


@kernel
def _stage(cost: F64, a: F64, b: F64, epsilon: float, tolerance: float, f: F64, g: F64, shares: F64) -> float:
    """Improve f in place at one ε, and return the L1 error of its marginal."""
    _respond(cost, a, f, epsilon, shares, g)
    caution = 0.1  # falls after each whole step, because mass that must cross a gap of many ε needs long ones
    for _ in range(_STEPS):
        f += epsilon * np.log(a / np.maximum(np.dot(b, shares), 1e-100))
        _respond(cost, a, f, epsilon, shares, g)
        marginal = np.dot(b, shares)
        error = np.abs(a - marginal).sum()
        if not error > tolerance:
            return error
        step = epsilon * _newton_direction(shares, a, b, marginal, max(caution * error, 1e-13))
        floor = np.dot(f, a) + np.dot(g, b) - 1e-15 * np.abs(f).max()
        caution /= 4
        for _ in range(40):
            _respond(cost, a, f + step, epsilon, shares, g)
            if np.dot(f + step, a) + np.dot(g, b) >= floor:
                break
            step *= 0.25
            caution = min(1.0, 4 * caution)
        f += step
    return np.abs(a - np.dot(b, shares)).sum()


@kernel
def solve(table: F32, pair: Pair, a: F64, b: F64, epsilon: float, tolerance: float) -> float:
    """Return ⟨T, C⟩, or NaN if the marginals miss `tolerance`. Leave in `pair` the potentials of the plan,

    Tⱼᵢ = aᵢ bⱼ exp((fᵢ + gⱼ − Cⱼᵢ) / ε).
    """
    cost = np.empty((b.size, a.size))
    for j in range(b.size):
        for i in range(a.size):
            cost[j, i] = table[pair.rows[j] + i]
    f_out = pair.f
    g_out = pair.g
    if b.size < a.size:  # the Newton system is on the shorter side
        cost = cost.T.copy()
        a, b = b, a
        f_out, g_out = g_out, f_out
    f = np.zeros(a.size)
    g = np.zeros(b.size)
    shares = np.empty_like(cost)
    stage = cost.max() / _STAGE_RATIO**2
    while stage > epsilon:
        _stage(cost, a, b, stage, _STAGE_TOLERANCE, f, g, shares)
        stage /= _STAGE_RATIO
    error = _stage(cost, a, b, epsilon, min(tolerance, _FINAL_TOLERANCE), f, g, shares)
    value = 0.0
    for i in range(a.size):
        f_out[i] = f[i]
    for j in range(b.size):
        g_out[j] = g[j]
        value += b[j] * np.dot(shares[j], cost[j])
    return value if error <= tolerance else math.nan
