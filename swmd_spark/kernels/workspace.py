"""The scratch arrays that one thread's transport kernels work in."""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.kernels.pair import Pair, new_pair
from swmd_spark.kernels.simd import aligned, padded
from swmd_spark.kernels.simplex import Tree, new_tree


class Workspace(NamedTuple):
    pair: Pair
    packed: Pair  # the same arrays, with rows that address `gibbs`
    gibbs: F32  # one pair's own kernel
    tree: Tree


def new_workspace(longest: int) -> Workspace:
    """Allocate for documents of up to `longest` words. Pages that a job never reaches cost no memory."""
    pair = new_pair(longest)
    packed = pair._replace(rows=pair.rows.copy())
    return Workspace(pair, packed, aligned(padded(longest) ** 2, np.float32), new_tree(longest))
