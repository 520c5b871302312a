"""Choose on held-out rows which answers the quick stage may give, and calibrate the cascade as a whole."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F64, Mask
from swmd_spark.classify.acceptance import MAX_NOVELTY, AcceptancePolicy
from swmd_spark.classify.cascade.quick_training import FittedQuick, fit_quick
from swmd_spark.classify.cascade.routing import Cascade, ExitRule
from swmd_spark.classify.classifier import QUICK
from swmd_spark.classify.ensemble_training import TrainedEnsemble
from swmd_spark.classify.feature_training import TrainedFeatures
from swmd_spark.classify.features import FeatureModel
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.classify.trainer import calibrate
from swmd_spark.documents.targets import Targets
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.voting import HeldOut

MAX_ADDED_ERROR = 0.003
_STANDARD_ERRORS = 1.645  # of a one-sided bound at 95%
_UNSEEN_VARIANCE = 0.5  # of the disagreements that a sample happens to lack
_LEAST_EXIT_SHARE = 0.05  # below it, the quick stage would cost about as much as it saves
# Where rows are accepted. If nearly all could leave, so could off-topic ones that are worded alike.
_ACCEPTING_NOVELTY = 0.9
_ACCEPTING_EXIT_SHARE = 0.8


@dataclass(frozen=True)
class CascadeReport:
    held_out_quick_share: float
    held_out_error: float  # of both stages together

    def summary(self) -> dict[str, Any]:
        return asdict(self)


class HeldOutAnswers(NamedTuple):
    targets: Targets
    confidence: F64  # 0 for a row that has no answer
    novelty: F64

    @classmethod
    def of(cls, held_out: HeldOut, calibrator: Calibrator) -> "HeldOutAnswers":
        """Take probabilities that are not yet calibrated."""
        assert held_out.novelty is not None
        probabilities = calibrator.calibrated(held_out.probabilities, held_out.remoteness)
        targets, confidence = calibrator.decide(probabilities, held_out.remoteness)
        return cls(targets, np.where(held_out.probabilities.any(axis=1), confidence, 0), held_out.novelty)

    def exits(self, rule: ExitRule) -> Mask:
        return rule.exits(self.confidence, self.novelty)

    def followed_by(self, full: "HeldOutAnswers", rule: ExitRule) -> "HeldOutAnswers":
        """Return the answers of a cascade in which these are the quick stage's."""
        exits = self.exits(rule)
        targets = full.targets.copy()
        targets[exits] = self.targets[exits]
        confidence = np.where(exits, self.confidence, full.confidence)
        return HeldOutAnswers(targets, confidence, np.where(exits, self.novelty, full.novelty))


class TrainedCascade(NamedTuple):
    cascade: Cascade
    report: CascadeReport
    answers: HeldOutAnswers  # under the cascade's `exit_rule`
    accepting_answers: HeldOutAnswers  # under its `accepting_rule`
    features: FeatureModel | None = None  # now with the weights of both stages


def fit_cascade(
    engine: Engine,
    blend: TrainedEnsemble,
    lexicon: Lexicon,
    calibrator: Calibrator,
    features: TrainedFeatures | None = None,
) -> TrainedCascade | None:
    """Take a blend and its calibrator. Return None if its held-out rows cannot vouch for an early exit."""
    if blend.held_out is None or MAX_ADDED_ERROR * len(blend.held_out.truth) < _upper_bounds(np.zeros(1))[0]:
        return None
    with one_blas_thread(), engine.stage("Fitting the quick stage"):
        quick = fit_quick(engine, blend, lexicon)
        if features is None:
            return _join_stages(quick, blend.held_out, calibrator)
        features, held_out = features.weighed(QUICK, quick.held_out)
        joined = _join_stages(quick._replace(held_out=held_out or quick.held_out), blend.held_out, calibrator)
        return joined and joined._replace(features=features.model)


def _join_stages(fitted: FittedQuick, blend: HeldOut, calibrator: Calibrator) -> TrainedCascade | None:
    form = calibrator.form
    novelty_scorer = NoveltyScorer.fit(fitted.held_out.remoteness)
    quick_held_out = fitted.held_out._replace(novelty=novelty_scorer.novelty(fitted.held_out.remoteness))
    quick_calibrator = calibrate(quick_held_out).calibrator
    quick = HeldOutAnswers.of(quick_held_out, quick_calibrator)

    probabilities = calibrator.calibrated(blend.probabilities, blend.remoteness)
    full_targets = calibrator.rule.decide(probabilities)
    regrets = form.likelihood(full_targets, probabilities) - form.likelihood(quick.targets, probabilities)
    added_errors = form.differ(quick.targets, blend.truth).astype(float) - form.differ(full_targets, blend.truth)
    exit_rule = choose_exit(quick.confidence, quick.novelty, regrets.clip(0), added_errors)
    quick_share = float(quick.exits(exit_rule).mean())
    if quick_share < _LEAST_EXIT_SHARE:
        return None

    accepting_rule = for_accepting(exit_rule, quick.confidence, quick.novelty)
    sent_on = ~quick.exits(accepting_rule)
    full_calibrator = calibrator.adapted(blend.probabilities[sent_on], blend.truth[sent_on], blend.remoteness[sent_on])
    full = HeldOutAnswers.of(blend, full_calibrator)
    answers = quick.followed_by(full, exit_rule)
    accepting = quick.followed_by(full, accepting_rule)
    wrong = form.differ(accepting.targets, blend.truth)
    acceptance = AcceptancePolicy.fit(accepting.confidence, accepting.novelty, wrong, blend.groups)

    classifier = replace(fitted.classifier, calibrator=quick_calibrator, novelty_scorer=novelty_scorer)
    cascade = Cascade(classifier, exit_rule, full_calibrator, acceptance, accepting_rule)
    report = CascadeReport(quick_share, float(form.differ(answers.targets, blend.truth).mean()))
    return TrainedCascade(cascade, report, answers, accepting)


def choose_exit(confidence: F64, novelty: F64, regrets: F64, added_errors: F64) -> ExitRule:
    """Return the rule with the lowest confidence under which the held-out rows lose at most MAX_ADDED_ERROR.

    A row's `added_errors` is 1 if only the quick stage is wrong, and −1 if only the blend is. Their sum must be
    within the limit, but it is a few rows either way, and so mostly luck. A row's regret is its expected added error
    under the blend's calibrated probabilities, and varies far less. An upper bound on their sum must be within it too.
    """
    candidates = np.flatnonzero((confidence > 0) & (novelty <= MAX_NOVELTY))
    order = candidates[np.argsort(-confidence[candidates], kind="stable")]
    limit = MAX_ADDED_ERROR * len(confidence)
    is_within = (_upper_bounds(regrets[order]) <= limit) & (np.cumsum(added_errors[order]) <= limit)
    is_last_of_equals = np.diff(confidence[order], append=-1) < 0
    allowed = order[is_within & is_last_of_equals]
    return ExitRule(float(confidence[allowed[-1]]) if len(allowed) else np.inf, MAX_NOVELTY)


def for_accepting(rule: ExitRule, confidence: F64, novelty: F64) -> ExitRule:
    """Lower a rule's limit on novelty, and further if too many of the held-out rows would still leave."""
    rule = replace(rule, max_novelty=_ACCEPTING_NOVELTY)
    leaving = np.sort(novelty[rule.exits(confidence, novelty)])
    most = int(_ACCEPTING_EXIT_SHARE * len(confidence))
    return replace(rule, max_novelty=float(leaving[most - 1])) if len(leaving) > most else rule


def _upper_bounds(regrets: F64) -> F64:
    """Bound the expected value of each running sum. Nearly all regrets are 0, so their squares sum to its variance."""
    return np.cumsum(regrets) + _STANDARD_ERRORS * np.sqrt(np.cumsum(np.square(regrets)) + _UNSEEN_VARIANCE)
