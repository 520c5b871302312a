"""Choose on held-out rows which answers the quick stage may give, and calibrate the cascade as a whole."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F64
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.cascade import MAX_EXIT_NOVELTY, Cascade, ExitRule
from swmd_spark.classify.ensemble_training import TrainedEnsemble
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.classify.quick_training import FittedQuick, fit_quick
from swmd_spark.classify.trainer import calibrate
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.training.calibration import Calibrator, Decisions
from swmd_spark.training.voting import HeldOut

MAX_ADDED_ERROR = 0.003
_STANDARD_ERRORS = 1.645  # of a one-sided bound at 95%
_UNSEEN_VARIANCE = 0.5  # of the disagreements that a sample happens to lack
_LEAST_EXIT_SHARE = 0.05  # below it, the quick stage would cost about as much as it saves
MOST_EXIT_SHARE = 0.8  # where nearly all rows could leave, so could off-topic ones that are worded alike


@dataclass(frozen=True)
class CascadeReport:
    held_out_quick_share: float
    held_out_error: float  # of both stages together

    def summary(self) -> dict[str, Any]:
        return asdict(self)


class TrainedCascade(NamedTuple):
    cascade: Cascade
    report: CascadeReport


def fit_cascade(
    engine: Engine, blend: TrainedEnsemble, lexicon: Lexicon, calibrator: Calibrator
) -> TrainedCascade | None:
    """Take a blend and its calibrator. Return None if its held-out rows cannot vouch for an early exit."""
    if blend.held_out is None or MAX_ADDED_ERROR * len(blend.held_out.truth) < _upper_bounds(np.zeros(1))[0]:
        return None
    with one_blas_thread(), engine.stage("Fitting the quick stage"):
        return _join_stages(fit_quick(engine, blend, lexicon), blend.held_out, calibrator)


def _join_stages(fitted: FittedQuick, blend: HeldOut, calibrator: Calibrator) -> TrainedCascade | None:
    assert blend.novelty is not None
    form = calibrator.form
    novelty_scorer = NoveltyScorer.fit(fitted.held_out.remoteness)
    quick_novelty = novelty_scorer.novelty(fitted.held_out.remoteness)
    quick_calibrator = calibrate(fitted.held_out._replace(novelty=quick_novelty)).calibrator
    quick = _decisions(quick_calibrator, fitted.held_out)
    quick_confidence = np.where(fitted.held_out.shares.any(axis=1), quick.confidence, 0)
    quick_wrong = form.differ(quick.targets, blend.truth)

    probabilities = calibrator.calibrated(blend.shares, blend.remoteness)
    full_targets = calibrator.rule.decide(probabilities)
    full_wrong = form.differ(full_targets, blend.truth)
    regrets = form.likelihood(full_targets, probabilities) - form.likelihood(quick.targets, probabilities)
    exit_rule = choose_exit(quick_confidence, quick_novelty, regrets.clip(0), quick_wrong.astype(float) - full_wrong)
    exits = exit_rule.exits(quick_confidence, quick_novelty)
    if exits.mean() < _LEAST_EXIT_SHARE:
        return None

    full_calibrator = calibrator.adapted(blend.shares[~exits], blend.truth[~exits], blend.remoteness[~exits])
    confidence = np.where(exits, quick_confidence, _decisions(full_calibrator, blend).confidence)
    wrong = np.where(exits, quick_wrong, full_wrong)
    acceptance = AcceptancePolicy.fit(confidence, np.where(exits, quick_novelty, blend.novelty), wrong, blend.groups)
    classifier = replace(fitted.classifier, calibrator=quick_calibrator, novelty_scorer=novelty_scorer)
    report = CascadeReport(float(exits.mean()), float(wrong.mean()))
    return TrainedCascade(Cascade(classifier, exit_rule, full_calibrator, acceptance), report)


def choose_exit(confidence: F64, novelty: F64, regrets: F64, added_errors: F64) -> ExitRule:
    """Return the rule with the lowest confidence under which the held-out rows lose at most MAX_ADDED_ERROR.

    A row's `added_errors` is 1 if only the quick stage is wrong, and −1 if only the blend is. Their sum must be
    within the limit, but it is a few rows either way, and so mostly luck. A row's regret is its expected added error
    under the blend's calibrated probabilities, and varies far less. An upper bound on their sum must be within it too.

    If more than MOST_EXIT_SHARE of the rows would then leave, the most novel of them go on.
    """
    candidates = np.flatnonzero((confidence > 0) & (novelty <= MAX_EXIT_NOVELTY))
    order = candidates[np.argsort(-confidence[candidates], kind="stable")]
    limit = MAX_ADDED_ERROR * len(confidence)
    is_within = (_upper_bounds(regrets[order]) <= limit) & (np.cumsum(added_errors[order]) <= limit)
    is_last_of_equals = np.diff(confidence[order], append=-1) < 0
    allowed = order[is_within & is_last_of_equals]
    rule = ExitRule(float(confidence[allowed[-1]]) if len(allowed) else np.inf)
    leaving = np.sort(novelty[rule.exits(confidence, novelty)])
    most = int(MOST_EXIT_SHARE * len(confidence))
    return replace(rule, max_novelty=float(leaving[most - 1])) if len(leaving) > most else rule


def _upper_bounds(regrets: F64) -> F64:
    """Bound the expected value of each running sum. Nearly all regrets are 0, so their squares sum to its variance."""
    return np.cumsum(regrets) + _STANDARD_ERRORS * np.sqrt(np.cumsum(np.square(regrets)) + _UNSEEN_VARIANCE)


def _decisions(calibrator: Calibrator, held_out: HeldOut) -> Decisions:
    return calibrator.decide(calibrator.calibrated(held_out.shares, held_out.remoteness), held_out.remoteness)
