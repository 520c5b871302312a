"""The network simplex for dense transport problems.

Nodes 0..n−1 are the query's words, and the candidate's follow from the table's width on. The basis is a spanning
tree, kept as an array in preorder, so that a subtree is one run of it. Masses are integers with Orden's perturbation:
no basis is degenerate, so the method cannot cycle, and flows carry no rounding error. Potentials are float64.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf
from swmd_spark.kernels.pair import FAR, Pair, width_of
from swmd_spark.kernels.simd import LANES, aligned, full64, item, lane_min, load, minimum, padded, tag, tag_of, widen

_TOTAL = 1 << 45  # units of mass in a document
_SHIFT = 16  # bits under a unit, for the perturbation; also the bits of a word's number in a tag
_PRICED = 1024  # cells priced for one pivot

U32 = NDArray[np.uint32]  # unsigned, so that numba does not test each index for a negative value


class Tree(NamedTuple):
    """A basis. Each node but the root holds the edge to its parent."""

    parent: U32
    size: U32  # of the node's subtree
    order: U32  # the nodes in preorder
    position: U32  # of each node in `order`
    scratch: U32
    flow: I64
    potential: F64  # f for the query's words and −g for the candidate's, so that a subtree shifts as one


def new_tree(longest: int) -> Tree:
    """Allocate a basis for documents of up to `longest` words."""
    nodes = 2 * padded(longest)
    return Tree(
        parent=aligned(nodes, np.uint32),
        size=aligned(nodes, np.uint32),
        order=aligned(nodes, np.uint32),
        position=aligned(nodes, np.uint32),
        scratch=aligned(nodes, np.uint32),
        flow=aligned(nodes, np.int64),
        potential=aligned(nodes, np.float64),
    )


@inline_leaf
def _quantise(mass: F64, units: I64, first: int) -> None:
    total = 0
    heaviest = 0
    for at in range(mass.size):
        whole = max(1, int(mass[at] * _TOTAL + 0.5))
        units[first + at] = whole << _SHIFT
        total += whole
        heaviest = at if mass[at] > mass[heaviest] else heaviest
    units[first + heaviest] += (_TOTAL - total) << _SHIFT


@inline_leaf
def _edge_cost(table: F32, pair: Pair, width: int, node: int, other: int) -> float:
    return np.float64(item(table, item(pair.rows, max(node, other) - width) + min(node, other)))


@inline_leaf
def _cheapest(table: F32, pair: Pair, potential: F64, width: int, first: int, stop: int) -> float:
    """Return the least reduced cost in rows first..stop−1, tagged with its row and column."""
    least = full64(FAR)
    for j in range(first, stop):
        start = item(pair.rows, j)
        offset = item(potential, width + j)
        i = 0
        while i < width:
            reduced = widen(load(table, start + i)) - load(potential, i) + offset
            least = minimum(least, tag(reduced, (j << _SHIFT) + i))
            i += LANES
    return lane_min(least)


@inline_leaf
def _fill_greedily(table: F32, pair: Pair, tree: Tree, n: int, m: int) -> None:
    """Let each row in turn fill its cheapest open columns, at the prices pair.f.

    Every shipment exhausts one node, which becomes the child of the other. `scratch` lists the nodes as they close.
    """
    width = width_of(n)
    closed = 0
    for i in range(width):
        tree.potential[i] = pair.f[i] if i < n else -FAR
    for j in range(m):
        row = width + j
        tree.potential[row] = 0.0
        while closed < n + m - 1:
            column = tag_of(_cheapest(table, pair, tree.potential, width, j, j + 1)) & ((1 << _SHIFT) - 1)
            child, parent = (column, row) if tree.flow[column] < tree.flow[row] else (row, column)
            tree.flow[parent] -= tree.flow[child]
            tree.parent[child] = parent
            tree.scratch[closed] = child
            tree.scratch[closed + 1] = parent
            tree.size[parent] += tree.size[child]
            closed += 1
            if child == row:
                break
            tree.potential[column] = -FAR


@leaf
def _first_basis(table: F32, pair: Pair, tree: Tree, a: F64, b: F64) -> None:
    keep_loops_rolled()
    n = a.size
    m = b.size
    width = width_of(a.size)
    _quantise(a, tree.flow, np.int64(0))  # for a literal, numba would compile it again
    _quantise(b, tree.flow, width)
    tree.flow[n - 1] += m
    for j in range(m):
        tree.flow[width + j] += 1
    for node in range(width + m):
        tree.size[node] = 1
    _fill_greedily(table, pair, tree, n, m)
    # From the root down, children take their runs from the end of the parent's; `order` holds each run's free end.
    root = tree.scratch[n + m - 1]
    tree.parent[root] = root
    tree.position[root] = 0
    tree.order[root] = n + m
    tree.potential[root] = 0.0
    for at in range(n + m - 2, -1, -1):
        node = tree.scratch[at]
        parent = tree.parent[node]
        tree.order[node] = tree.order[parent]
        tree.order[parent] -= tree.size[node]
        tree.position[node] = tree.order[parent]
        cost = _edge_cost(table, pair, width, np.int64(node), np.int64(parent))
        tree.potential[node] = tree.potential[parent] + (cost if node < width else -cost)
    for at in range(n + m):
        tree.order[tree.position[tree.scratch[at]]] = tree.scratch[at]


@inline_leaf
def _bottleneck(tree: Tree, node: int, other: int) -> tuple[int, int, int]:
    """Climb from one end of the entering edge to the first ancestor of the other end.

    Every second edge loses flow, starting with the first. Returns that ancestor, and the node and flow of the
    losing edge that empties first.
    """
    target = np.int64(tree.position[other])
    leaving = node
    least = 1 << 62
    loses = True
    while np.uint64(target - np.int64(tree.position[node])) >= tree.size[node]:
        tighter = loses & (tree.flow[node] < least)
        leaving = node if tighter else leaving
        least = tree.flow[node] if tighter else least
        node = tree.parent[node]
        loses = not loses
    return node, leaving, least


@inline_leaf
def _push(tree: Tree, node: int, top: int, amount: int, growth: int) -> None:
    """Move flow round one side of the cycle, and add `growth` to the sizes on the way."""
    while node != top:
        tree.flow[node] -= amount
        tree.size[node] += growth
        node = tree.parent[node]
        amount = -amount


@inline_leaf
def _copy_run(tree: Tree, first: int, stop: int, to: int) -> int:
    while first < stop:
        tree.scratch[np.uint64(to)] = item(tree.order, first)
        first = first + 1
        to = to + 1
    return to


@inline_leaf
def _reroot(tree: Tree, node: int, leaving: int, parent: int, amount: int) -> tuple[int, int]:
    """Hang the subtree of `leaving` from `parent` by `node`, and list it in its new preorder in `scratch`.

    Returns the old parent of `leaving`, and the change that `_push` must go on with from there.
    """
    count = np.int64(tree.size[leaving])
    flow = amount
    inner_first = inner_stop = np.int64(tree.position[node])
    while True:
        first = np.int64(tree.position[node])
        stop = first + tree.size[node]
        inner = inner_stop - inner_first
        _copy_run(tree, inner_stop, stop, _copy_run(tree, first, inner_first, inner))
        above = tree.parent[node]
        old_flow = tree.flow[node]
        tree.parent[node] = parent
        tree.flow[node] = flow
        tree.size[node] = count - inner
        if node == leaving:
            return above, -amount
        parent = node
        node = above
        flow = old_flow - amount
        amount = -amount
        inner_first = first
        inner_stop = stop


@inline_leaf
def _place(tree: Tree, node: int, at: int) -> None:
    tree.order[np.uint64(at)] = node
    tree.position[node] = at


@inline_leaf
def _pivot(tree: Tree, column: int, row: int, reduced: float) -> None:
    top, leaving, amount = _bottleneck(tree, column, row)
    _, other_leaving, other_amount = _bottleneck(tree, row, column)
    moved = column
    anchor = row
    if other_amount < amount:
        moved = row
        anchor = column
        leaving = other_leaving
        amount = other_amount
        reduced = -reduced
    first = np.int64(tree.position[leaving])
    count = np.int64(tree.size[leaving])
    above, change = _reroot(tree, moved, leaving, anchor, amount)
    _push(tree, above, top, change, -count)
    _push(tree, anchor, top, amount, count)
    # Slide the gap that the subtree left until it follows the anchor, then fill it.
    after = np.int64(tree.position[anchor]) + 1
    while first > after:
        first -= 1
        _place(tree, item(tree.order, first), first + count)
    while first + count < after:
        _place(tree, item(tree.order, first + count), first)
        first += 1
    for at in range(count):
        node = item(tree.scratch, at)
        _place(tree, node, first + at)
        tree.potential[node] += reduced


@inline_leaf
def shipped(tree: Tree, node: int) -> float:
    """Return the mass on the edge from a node to its parent, without the perturbation."""
    return ((tree.flow[node] + (1 << (_SHIFT - 1))) >> _SHIFT) / _TOTAL


@inline_leaf
def _plan_cost(table: F32, pair: Pair, tree: Tree, n: int, m: int) -> float:
    total = 0.0
    for at in range(1, n + m):
        node = tree.order[at]
        total += shipped(tree, node) * _edge_cost(table, pair, width_of(n), np.int64(node), np.int64(tree.parent[node]))
    return total


@inline_leaf
def _dual_bound(table: F32, pair: Pair, tree: Tree, n: int, b: F64) -> float:
    """Return the plan's cost less what each row could gain at today's prices, which no plan can beat."""
    gain = 0.0
    for j in range(b.size):
        gain += b[j] * min(0.0, _cheapest(table, pair, tree.potential, width_of(n), j, j + 1))
    return _plan_cost(table, pair, tree, n, b.size) * (1 - 1e-8) + gain * (1 + 1e-5)


@leaf
def solve(table: F32, pair: Pair, tree: Tree, a: F64, b: F64, limit: float) -> float:
    """Return the least ⟨T, C⟩, or infinity once it is certain to pass `limit`. The closer pair.f is, the faster.

    The value is rounded to 32 bits, far under the costs' own error, so that equal distances compare equal.
    """
    keep_loops_rolled()
    n = a.size
    m = b.size
    width = width_of(a.size)
    _first_basis(table, pair, tree, a, b)
    slack = 0.0
    for at in range(n + m):
        slack = max(slack, 1e-13 * abs(tree.potential[tree.order[at]]))
    block = max(1, _PRICED // width)
    j = 0
    clean = 0
    until_check = m
    while clean < m:
        stop = min(m, j + block)
        least = _cheapest(table, pair, tree.potential, width, np.int64(j), stop)
        clean = clean + stop - j
        j = stop if stop < m else 0
        if least < -slack - 1e-300:
            column = tag_of(least) & ((1 << _SHIFT) - 1)
            row = width + (tag_of(least) >> _SHIFT)
            reduced = _edge_cost(table, pair, width, column, row) - tree.potential[column] + tree.potential[row]
            _pivot(tree, np.uint32(column), np.uint32(row), reduced)
            clean = 0
            until_check = until_check - 1
            slack = max(slack, -1e-13 * reduced)
            if until_check == 0 and limit < np.inf:
                if _dual_bound(table, pair, tree, n, b) > limit:
                    return np.inf
                until_check = m // 2 + 1
    total = _plan_cost(table, pair, tree, n, m)
    grid = total * (2.0**21 + 1)  # Veltkamp's split
    return grid - (grid - total) if math.isfinite(total) else math.nan
