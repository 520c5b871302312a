"""The overlapping group lasso for two classes, stated for other solvers: cvxpy, and two splitting methods of copt."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import copt
import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from swmd_spark.arrays import F64
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.penalties import Strengths


@dataclass(frozen=True)
class Task:
    """The last column of `features` is constant, and its weight has no penalty. `signs` are ±1."""

    features: csr_array
    signs: F64
    groups: Groups
    strengths: Strengths

    @cached_property
    def limits(self) -> F64:
        return self.strengths.group_strength * self.groups.multipliers

    def smooth(self, w: F64, return_gradient: bool = True) -> Any:
        margins = self.signs * (self.features @ w)
        value = np.logaddexp(0, -margins).sum() + self.strengths.l2 / 2 * w[:-1] @ w[:-1]
        if not return_gradient:
            return value
        gradient = self.features.T @ (-self.signs * expit(-margins))
        gradient[:-1] += self.strengths.l2 * w[:-1]
        return value, gradient

    def norms(self, copies: F64) -> F64:
        return np.sqrt(np.add.reduceat(copies * copies, self.groups.starts[:-1]))

    def objective(self, w: F64) -> float:
        lasso = self.strengths.l1 * np.abs(w[:-1]).sum()
        return self.smooth(w, False) + lasso + self.limits @ self.norms(w[self.groups.members])

    def shrink_words(self, w: F64, step: float) -> F64:
        limit = step * self.strengths.l1
        return np.append(w[:-1] - np.clip(w[:-1], -limit, limit), w[-1])

    def shrink_groups(self, copies: F64, step: float) -> F64:
        factors = np.maximum(1 - step * self.limits / np.maximum(self.norms(copies), 1e-300), 0)
        return copies * np.repeat(factors, self.groups.sizes)


class Stopwatch:
    """A copt callback that stops at the goal or the time limit. Its own work is not timed."""

    def __init__(self, objective: Callable[[F64], float], goal: float, limit: float) -> None:
        self._objective, self._goal, self._limit = objective, goal, limit
        self._spent, self._calls, self._resumed = 0.0, 0, time.process_time()
        self.seconds = np.inf

    def __call__(self, variables: dict[str, Any]) -> bool:
        self._spent += time.process_time() - self._resumed
        self._calls += 1
        if self._calls % 5 == 0 and self._objective(variables["x"]) <= self._goal:
            self.seconds = self._spent
        self._resumed = time.process_time()
        return bool(self.seconds == np.inf and self._spent < self._limit)


def three_split(task: Task, goal: float, limit: float, scale: float) -> float:
    """Time adaptive three-operator splitting on the weights and a copy of them for each group.

    One proximal step shrinks the copies, and the other makes them agree. The weights are stored times `scale`.
    """
    size, members = task.features.shape[1], task.groups.members
    shares = scale**2 + np.bincount(members, minlength=size)

    def average(x: F64) -> F64:
        return (scale * x[:size] + np.bincount(members, x[size:], size)) / shares

    def spread(w: F64) -> F64:
        return np.concatenate([scale * w, w[members]])

    def smooth(x: F64, return_gradient: bool = True) -> Any:
        if not return_gradient:
            return task.smooth(average(x), False)
        value, gradient = task.smooth(average(x))
        return value, spread(gradient / shares)

    def shrink(x: F64, step: float) -> F64:
        return np.concatenate([task.shrink_words(x[:size], step / scale), task.shrink_groups(x[size:], step)])

    watch = Stopwatch(lambda x: task.objective(average(x)), goal, limit)
    start, agree = spread(np.zeros(size)), lambda x, _: spread(average(x))
    copt.minimize_three_split(smooth, start, shrink, agree, tol=0, max_iter=10**9, callback=watch, h_Lipschitz=0)
    return watch.seconds


def primal_dual(task: Task, goal: float, limit: float, ratio: float) -> float:
    """Time the Condat-Vũ primal-dual method with a line search. `ratio` is that of its two step sizes."""
    size, members = task.features.shape[1], task.groups.members
    copy = csr_array((np.ones(len(members)), members, np.arange(len(members) + 1)), shape=(len(members), size))
    watch = Stopwatch(task.objective, goal, limit)
    arguments = (task.smooth, np.zeros(size), task.shrink_words, task.shrink_groups, copy)
    copt.minimize_primal_dual(
        *arguments, tol=0, max_iter=10**9, callback=watch, step_size=1e-2, step_size2=1e-2 * ratio
    )
    return watch.seconds


def conic(task: Task, goal: float, limit: float, iterations: int, solver: str) -> float:
    """Time cvxpy's solver, without cvxpy's own set-up, doubling its `iterations` until it reaches the goal."""
    (l1, l2, _), groups, w = task.strengths, task.groups, cp.Variable(task.features.shape[1])
    objective = cp.sum(cp.logistic(cp.multiply(-task.signs, task.features @ w))) + l2 / 2 * cp.sum_squares(w[:-1])
    if l1:
        objective += l1 * cp.norm1(w[:-1])
    for size in np.unique(groups.sizes):  # groups of one size are stated as one matrix
        chosen = groups.sizes == size
        members = groups.members[groups.starts[:-1][chosen, None] + np.arange(size)]
        objective += task.limits[chosen] @ cp.norm(cp.reshape(w[members.ravel()], members.shape, order="C"), axis=1)
    data, chain, inverse = (problem := cp.Problem(cp.Minimize(objective))).get_problem_data(solver, solver_opts={})
    while True:
        options = (
            {"max_iters": iterations, "eps": 1e-9} if solver == "SCS" else {"max_iter": iterations, "time_limit": limit}
        )
        with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
            began = time.process_time()
            solved = chain.solve_via_data(problem, data, solver_opts=options)
            seconds = time.process_time() - began
            problem.unpack_results(solved, chain, inverse)
        if w.value is not None and task.objective(w.value) <= goal:
            return seconds
        if seconds > limit:
            return np.inf
        iterations *= 2
