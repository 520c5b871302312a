"""Other libraries' solvers, set up to be as fast as they can be."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import ot

from benchmarks.harness import Problem
from swmd_spark.arrays import F32, F64

EPSILON, TOLERANCE = 0.1, 1e-3  # POT measures the error in the L2 norm, which is the easier one to meet
Batch = tuple[F32, F32, F32]


def emd2_loop(problems: Sequence[tuple[F64, F64, F64]]) -> F64:
    return np.array([ot.emd2(a, b, costs, check_marginals=False, center_dual=False) for a, b, costs in problems])


def sinkhorn2_loop(problems: Sequence[tuple[F64, F64, F64]], tolerance: float = TOLERANCE) -> F64:
    with warnings.catch_warnings(action="ignore"):
        return np.array([ot.sinkhorn2(a, b, costs, EPSILON, stopThr=tolerance) for a, b, costs in problems])


def padded_batches(rows: Sequence[list[Problem]], buckets: int) -> list[Batch]:
    """Cut each query's problems, which are in order of length, into float32 batches padded with nearly no mass."""
    batches = []
    for row in rows:
        for numbers in np.array_split(np.arange(len(row)), buckets):
            some = [row[number] for number in numbers]
            n, m = len(some[0][0]), max(len(b) for _, b, _ in some)
            b_all, costs_all = np.full((len(some), m), 1e-12, np.float32), np.ones((len(some), n, m), np.float32)
            for at, (_, b, costs) in enumerate(some):
                b_all[at, : len(b)], costs_all[at, :, : len(b)] = b, costs
            batches.append((np.tile(some[0][0].astype(np.float32), (len(some), 1)), b_all, costs_all))
    return batches


def pot_batched(batches: Sequence[Batch]) -> Callable[[], F64]:
    options = {"reg": EPSILON, "tol": TOLERANCE, "method": "sinkhorn", "grad": "detach"}
    return lambda: np.concatenate([ot.solve_batch(costs, a=a, b=b, **options).value_linear for a, b, costs in batches])


def ott_batched(batches: Sequence[Batch], iterations_a_check: int) -> Callable[[], F64]:
    """Return a run of OTT-JAX under `vmap`, in its faster kernel mode. It is compiled before this returns."""
    import jax
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.sinkhorn import Sinkhorn

    solver = Sinkhorn(
        lse_mode=False, threshold=TOLERANCE, norm_error=1, inner_iterations=iterations_a_check, max_iterations=500
    )

    def one(a: jax.Array, b: jax.Array, costs: jax.Array) -> jax.Array:
        return (solver(LinearProblem(Geometry(cost_matrix=costs, epsilon=EPSILON), a, b)).matrix * costs).sum()

    solve, on_device = jax.jit(jax.vmap(one)), jax.device_put(list(batches))

    def run() -> F64:
        return np.concatenate([solve(*batch) for batch in on_device])

    run()
    return run
