"""CPU seconds on one core to come within 1e-4 of the optimal objective, beside copt and cvxpy.

python -m benchmarks.sparse_solver DATA_FOLDER [--cases NAME ...] [--peers copt cvxpy] [--limit SECONDS]

Each peer is stopped from outside once it reaches the goal, and is credited with its best setting.
ADMM stops by its own residuals, at the loosest tolerance that does.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import norm
from threadpoolctl import threadpool_limits

from benchmarks.sparse_data import read_documents
from benchmarks.sparse_peers import Task, conic, primal_dual, three_split
from swmd_spark.engine.sharding import LocalShards
from swmd_spark.progress import Progress
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse.admm import ADMMState, solve
from swmd_spark.training.sparse.block import ConsensusBlock
from swmd_spark.training.sparse.corpus import AnalysedShard
from swmd_spark.training.sparse.penalties import Strengths
from swmd_spark.training.sparse.problem import Problem
from swmd_spark.training.sparse.training import Supplied, train

GAP = 1e-4
# Sentence groups on sci.med / sci.space, at the strengths that tuning chooses.
CASES = {
    "log-tfidf": ("log-tfidf", Strengths(0.003, 0.0095, 2.4e-5)),
    "log-tfidf-small": ("log-tfidf", Strengths(0.043, 0.0095, 7.7e-5)),
    "counts": ("counts", Strengths(0.0, 0.8, 1.2e-3)),
    "counts-small": ("counts", Strengths(0.27, 0.8, 1.2e-3)),
}
PEERS = {
    "copt": {
        "three-operator splitting": (three_split, (30, 10, 100)),
        "primal-dual": (primal_dual, (1e-2, 1e-4, 1)),
    },
    "cvxpy": {
        "SCS": (partial(conic, solver="SCS"), (50,)),
        "Clarabel": (partial(conic, solver="CLARABEL"), (16,)),
    },
}


def admm(state: ADMMState, strengths: Strengths, goal: float, limit: float, tolerance: float) -> float:
    began = time.process_time()
    solution = solve(state, strengths, tolerance=tolerance, max_iterations=1000)
    return time.process_time() - began if solution.objective <= goal else np.inf


def as_task(block: ConsensusBlock, strengths: Strengths) -> Task:
    """State the problem for the peers. The intercept's column is cut to the words' length, which speeds them up."""
    features, labels = block.training
    lengths = norm(features, axis=0)
    scales = np.append(np.ones(len(lengths) - 1), min(1.0, lengths[:-1].max() / lengths[-1]))
    return Task(csr_array(features * scales), 2.0 * labels - 1, block.copies.groups, strengths)


def best(run: Callable[[float, float], float], settings: Sequence[float], limit: float) -> tuple[float, float]:
    """Return the least time and its setting. A run is cut off once it cannot win."""
    winner = (np.inf, np.nan)
    for setting in settings:
        winner = min(winner, (run(min(limit, winner[0]), setting), setting), key=lambda result: result[0])
    return winner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--limit", type=float, default=5.0)
    arguments = parser.parse_args()
    documents = read_documents(arguments.data, "science", "train")
    for case in arguments.cases:
        features, strengths = CASES[case]
        settings = SparseSettings(features=features, **strengths._asdict())
        corpus = AnalysedShard.analyse(documents, settings, seed=0)
        state = Problem.number(LocalShards((corpus,)), corpus.count(), settings).start()
        (block,) = state.blocks.values
        task = as_task(block, strengths)
        goal = solve(state, strengths, tolerance=1e-8, max_iterations=1000).objective * (1 + GAP)
        print(f"{case}: {len(block.columns) - 1:,} words, {task.groups.counts.sum():,.0f} groups, objective {goal:.2f}")
        ours, tolerance = best(partial(admm, state, strengths, goal), (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5) * 3, np.inf)
        print(f"  ADMM: {ours:.3f} s at {tolerance:g}")
        began = time.process_time()
        train(LocalShards((AnalysedShard.analyse(documents, settings, seed=0),)), settings, Supplied(), 0, Progress())
        print(f"  a whole fit, with sentence splitting, at the default tolerance: {time.process_time() - began:.2f} s")
        for peer in arguments.peers:
            limit = arguments.limit
            for name, (run, choices) in PEERS[peer].items():
                seconds, choice = best(partial(run, task, goal), choices, limit)
                reached = f"{seconds:.2f} s (setting {choice:g}), {seconds / ours:.0f}× as long"
                print(f"  {peer} {name}: {reached if seconds < np.inf else f'not there in {limit:.1f} s'}", flush=True)
                limit = min(limit, seconds)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
