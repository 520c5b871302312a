"""The neighbourhood loss (Goldberger et al., 2004) that both stages of training minimise.

For a query a, p_ab ∝ exp(−τ D_ab) over its candidates b, and the loss is −log Σ p_ab over those with a's label.
With several labels a row, each b counts by the share of their labels that a and b have in common.
"""

import numpy as np

from swmd_spark.arrays import F64
from swmd_spark.training.logistic_loss import bounded_exp

_TEMPERATURES = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)  # relative to τ
_FLOOR = 0.01  # under a probability, so that a few hopeless documents do not decide when to stop


def loss_and_slopes(energies: np.ndarray, same: np.ndarray) -> tuple[F64, np.ndarray]:
    """Return each row's loss, and its derivative q − p by the energies τ D, where q is p among the same label.

    Every row must have a candidate with its label. A huge energy leaves a candidate out.
    """
    logits = energies.min(axis=-1, keepdims=True) - energies
    own = np.where(same, logits, -np.inf)
    if same.dtype != bool:
        own += np.log(np.where(same, same, 1))
    top = own.max(axis=-1, keepdims=True)
    p = bounded_exp(logits)
    q = bounded_exp(own - top)
    p_total = p.sum(axis=-1, keepdims=True)
    q_total = q.sum(axis=-1, keepdims=True)
    return (np.log(p_total / q_total) - top)[..., 0], q / q_total - p / p_total


def held_out_losses(energies: np.ndarray, same: np.ndarray) -> F64:
    """Return the rows' summed loss at several temperatures, along a new last axis.

    The best of them measures how the distance ranks documents, and not how confident its scale happens to make it.
    """
    logits = energies.min(axis=-1, keepdims=True) - energies
    losses = []
    for scale in _TEMPERATURES:
        p = bounded_exp(scale * logits)
        right = (p * same).sum(axis=-1) / p.sum(axis=-1)
        losses.append(-np.log((right + _FLOOR) / (1 + _FLOOR)).sum(axis=-1))
    return np.stack(losses, axis=-1).astype(np.float64)
