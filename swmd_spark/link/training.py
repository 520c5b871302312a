"""Learn the weights of the comparisons from the candidates of the two tables, with or without known pairs.

It is expectation maximization. From weights that suit any table, the pairs are scored and compete for their rows.
A logistic regression then learns those probabilities from the comparisons alone, and so finds what sets a row's best
partner apart from its rivals. Known pairs keep their labels. The other candidates stay in, so the scores are
calibrated for whole tables, and not for the list that someone chose to label.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.special import expit

from swmd_spark.arrays import F32, F64, I64, Mask
from swmd_spark.link.comparisons import comparisons_of
from swmd_spark.link.model import LinkModel
from swmd_spark.link.records import LinkColumns
from swmd_spark.link.rivals import Competition, Rivals, TableMatches, Tolerance
from swmd_spark.link.trees import fit_trees

# The weights that learning starts from, and is drawn back to. Those of a column are divided among the columns.
_ROW_PRIOR = {
    "cosine": 6,
    "least_covered": 2,
    "most_covered": 4,
    "shared_code": 3,
    "code_conflict": 3,
    "number_conflict": 2,
}
_COLUMN_PRIOR = {
    "similarity": 2,
    "left_covered": 2,
    "right_covered": 2,
    "one_edit": 2,
    "rare_and_equal": 3,
    "differs": 3,
    "same_size": 1,
    "other_date": 10,
}
_PRIOR_INTERCEPT = -9.0
# The penalty on the square of a weight's distance from its prior grows with the matches. The model has labelled them
# itself, so they repeat its mistakes: left alone, it comes to trust nothing but the column that agrees most often.
_PENALTY_A_MATCH = 0.002
_PENALTY_RANGE = (0.5, 2.0)
_INTERCEPT_PENALTY = 0.2
_LOWEST_INTERCEPT = -200.0

_AMPLE_MATCH_RATE = 1 / 3  # from which a round counts in full
_LEAST_WORTH = 0.2  # of a round
_LABEL_WEIGHT = 5.0  # of a known pair, against one that the model has labelled itself
_FEWEST_FOR_TREES = 100  # known matches, and known non-matches
_LEAST_KEPT = 0.03  # the share of the hopeless pairs that stand for them all


class _Phase(NamedTuple):
    rounds: int
    least_tolerance: float
    tolerance_gain: float  # for each share of the matches that are a row's second or later

    def tolerance(self, table: TableMatches, other: TableMatches) -> float:
        """If the other table's rows have many matches each, this one's are taken to have one."""
        return min(1.0, self.least_tolerance + self.tolerance_gain * table.extra_share * other.exclusiveness)


# Rivals first exclude one another, which shows what tells relatives and product variants from true matches. Then a
# row may have several matches, as far as the tables seem to have them.
_PHASES = (
    _Phase(rounds=8, least_tolerance=0.05, tolerance_gain=1),
    _Phase(rounds=12, least_tolerance=0.25, tolerance_gain=10),
)


@dataclass(frozen=True, eq=False)
class TrainingPairs:
    """The candidates and the known pairs of some left rows, and their right rows' best other candidates."""

    values: F32  # pairs × comparisons
    labels: F64  # NaN if unknown
    is_own: Mask  # false for the pairs that are here only as rivals
    rivals: Rivals


def train(examples: TrainingPairs, columns: LinkColumns, seed: int) -> LinkModel:
    prior = _prior(columns)
    coefficients = prior
    competition = Competition(0.0, _PHASES[0].least_tolerance, _PHASES[0].least_tolerance)
    draws = np.random.default_rng(seed).random(len(examples.labels))
    for phase in _PHASES:
        progress = 0.0
        while progress < phase.rounds:
            scores = coefficients[0] + examples.values @ coefficients[1:].astype(np.float32)
            targets = examples.rivals.probabilities(scores, examples.labels, competition)
            left, right = examples.rivals.matches(targets, examples.is_own)
            tolerance = Tolerance(phase.tolerance(left, right), phase.tolerance(right, left))
            competition = Competition.of(left, right, tolerance)
            chosen, weights = _thinned(examples, np.maximum(targets, expit(scores)), draws)
            penalty = float(np.clip(_PENALTY_A_MATCH * left.matches, *_PENALTY_RANGE))
            coefficients = _newton_step(examples.values[chosen], targets[chosen], weights, prior, penalty, coefficients)
            match_rate = (left.matched_rows + 1) / (left.rows + 2)
            progress += _worth_of_round(left, right)
    model = LinkModel(columns, float(coefficients[0]), coefficients[1:], [], tolerance, match_rate)
    if min(np.count_nonzero(examples.labels == label) for label in (0, 1)) < _FEWEST_FOR_TREES:
        return model
    values = examples.values[chosen]
    trees = fit_trees(values, model.score(values)[0], targets[chosen], weights / _LABEL_WEIGHT, seed)
    return replace(model, trees=trees)


def _worth_of_round(left: TableMatches, right: TableMatches) -> float:
    """Only a row that has a match shows its rivals to be wrong. The other rows' pairs hold the weights where they are.

    So learning is slow where few rows match, and takes more rounds to go as far.
    """
    rate = max(table.matched_rows / max(table.rows, 1) for table in (left, right))
    return float(np.clip(rate / _AMPLE_MATCH_RATE, _LEAST_WORTH, 1))


def _prior(columns: LinkColumns) -> F64:
    """Return the intercept, and then the weights."""
    weights = [
        _ROW_PRIOR.get(name, 0) if column is None else _COLUMN_PRIOR.get(name, 0) / len(columns.names)
        for column, name in comparisons_of(columns)
    ]
    return np.array([_PRIOR_INTERCEPT, *weights])


def _thinned(examples: TrainingPairs, probabilities: F64, draws: F64) -> tuple[I64, F64]:
    """Choose the known pairs, the plausible ones and a few of the rest. Return their places and weights."""
    is_known = ~np.isnan(examples.labels)
    chances = np.clip(20 * probabilities, _LEAST_KEPT, 1)
    chosen = np.flatnonzero(is_known | (examples.is_own & (draws < chances)))
    return chosen, np.where(is_known, _LABEL_WEIGHT, 1 / chances)[chosen]


def _newton_step(values: F32, targets: F64, weights: F64, prior: F64, penalty: float, coefficients: F64) -> F64:
    """Lower the penalized logistic loss. No weight goes below 0, so that agreement never counts against a match."""
    design = np.column_stack([np.ones(len(values)), values])
    penalties = np.append(_INTERCEPT_PENALTY, np.full(values.shape[1], penalty))
    lowest = np.append(_LOWEST_INTERCEPT, np.zeros(values.shape[1]))

    def loss(trial: F64) -> float:
        scores = design @ trial
        return float(weights @ (np.logaddexp(0, scores) - targets * scores) + penalties @ (trial - prior) ** 2 / 2)

    probabilities = expit(design @ coefficients)
    gradient = (weights * (probabilities - targets)) @ design + penalties * (coefficients - prior)
    hessian = (design.T * (weights * probabilities * (1 - probabilities))) @ design + np.diag(penalties)
    # The quadratic model of the loss is a least-squares problem in the Hessian's Cholesky factor.
    factor = cholesky(hessian)
    wanted = factor @ (coefficients - lowest) - solve_triangular(factor, gradient, trans="T")
    step = nnls(factor, wanted, maxiter=50 * len(wanted))[0] + lowest - coefficients
    before = loss(coefficients)
    trials = (coefficients + step / 2**halvings for halvings in range(20))
    return next((trial for trial in trials if loss(trial) <= before), coefficients)
