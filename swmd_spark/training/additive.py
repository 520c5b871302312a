"""A generalized additive model of the label, given a row's categories, numbers and dates.

    margins = prior + Σ effects,    each of one column or of a pair (Lou et al., 2013)

An effect is fitted only if a score test finds it, so a useless column has none. It is a sum of terms at several
resolutions, and the data choose each term's L2 penalty (MacKay, 1992), and with that how smooth the effect is.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from swmd_spark.arrays import F64, Mask
from swmd_spark.documents.cell_values import CATEGORY, DATE
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.training.bases import CYCLES, VALUE, ColumnValues, Curve, Levels, Term, design, spare_cells
from swmd_spark.training.logistic_loss import logistic_loss

_SEGMENTS = (1, 4, 16, 64)
_PAIR_RESOLUTIONS = (4, 16)  # the segments of a curve; categories have twice as many levels
_MOST_WEIGHTS = 300_000  # of one column's levels
_MOST_PAIRS = 10
_PAIRED_ROWS = 20_000  # on which all pairs of columns are tested
_LEAST_SCORE = 3.0  # standard deviations
_LEAST_PAIR_SCORE = 6.0  # as there are many more of them
_PENALTY_ROUNDS = 4
_PENALTY_RANGE = (0.003, 1e4)
_FEWEST_IN_SPARE_CELL = 3
_CENTRING_ROWS = 3000
_CENTRING_ROUNDS = 20
_FEWEST_SERIAL_STEPS = 10
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


@dataclass(frozen=True, eq=False)
class Effect:
    """Its margins are a log likelihood ratio, log p(values | class) − log p(values).

    They are all 0 for a value that is unlike any in training, such as the first NULL.
    """

    terms: tuple[Term, ...]
    weights: tuple[F64, ...] = ()  # of each term: (cells, classes)

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(basis.column for basis in self.terms[0])

    def margins(self, columns: Sequence[ColumnValues]) -> F64:
        return np.sum([design(term, columns) @ own for term, own in zip(self.terms, self.weights, strict=True)], axis=0)


class Examples(NamedTuple):
    """Labelled rows, in a random order."""

    names: Sequence[str]
    columns: Sequence[ColumnValues]
    targets: Targets
    class_count: int

    @property
    def form(self) -> LabelForm:
        return LabelForm.of_targets(self.targets)

    @property
    def indicators(self) -> Mask:
        return self.form.indicators(self.targets, self.class_count)

    @property
    def prior(self) -> F64:
        return (self.indicators.sum(axis=0) + 0.5) / (len(self.targets) + 1)

    @property
    def free_share(self) -> float:
        """The share of a cell's weights that matter: a softmax ignores their mean."""
        return 1.0 if self.form.multilabel else 1 - 1 / max(2, self.class_count)

    def subset(self, rows: np.ndarray) -> "Examples":
        columns = [ColumnValues(each.kind, each.texts.take(rows)) for each in self.columns]
        return self._replace(columns=columns, targets=self.targets[rows])


class AdditiveFit(NamedTuple):
    effects: tuple[Effect, ...]
    penalties: F64  # of all their terms


def as_margins(probabilities: F64, form: LabelForm) -> F64:
    """Invert `LabelForm.probabilities`."""
    margins = np.log(probabilities.clip(1e-12))
    return margins - np.log((1 - probabilities).clip(1e-12)) if form.multilabel else margins


def select_effects(examples: Examples) -> AdditiveFit:
    """Fit the columns that tell something of the label, and then the pairs and other columns that add to those."""
    singles = [_of_column(examples, column) for column in range(len(examples.columns))]
    probabilities = np.tile(examples.prior, (len(examples.targets), 1))
    chosen = _significant(singles, examples, probabilities, _LEAST_SCORE)
    first = _fit_with_penalties(chosen, examples)

    margins = sum((effect.margins(examples.columns) for effect in first.effects), np.zeros_like(probabilities))
    probabilities = examples.form.probabilities(margins + as_margins(examples.prior, examples.form))
    more = _significant([each for each in singles if each not in chosen], examples, probabilities, _LEAST_SCORE)
    few = examples.subset(np.arange(min(len(examples.targets), _PAIRED_ROWS)))
    more += _significant(_of_pairs(examples), few, probabilities[:_PAIRED_ROWS], _LEAST_PAIR_SCORE)[:_MOST_PAIRS]
    return _fit_with_penalties(chosen + more, examples) if more else first


def refit(fitted: AdditiveFit, examples: Examples) -> tuple[Effect, ...]:
    """Fit the same terms to other rows, with the same penalties."""
    if not fitted.effects:
        return ()
    problem = _Problem(fitted.effects, examples)
    return problem.as_effects(problem.solve(fitted.penalties))


# Choosing effects


def _is_ordered(name: str, values: ColumnValues) -> bool:
    """The size of an id says where a row stood in its file, which is often sorted by label, and nothing of new rows.

    An id is known by its name, or by numbers that often follow one another and hardly ever repeat.
    """
    if values.kind == CATEGORY:
        return False
    steps = np.diff(np.sort(values.sizes[~np.isnan(values.sizes)]))
    is_serial = np.count_nonzero(steps == 1) >= _FEWEST_SERIAL_STEPS * max(1, int(np.sum(steps < 1)))
    return values.kind == DATE or not (is_serial or _ID_NAME.search(name))


def _of_column(examples: Examples, column: int) -> Effect:
    values = examples.columns[column]
    parts = (VALUE, *CYCLES) if values.kind == DATE else (VALUE,)
    terms: list[Term] = [(Levels.of(column, values, part, _MOST_WEIGHTS // examples.class_count),) for part in parts]
    if _is_ordered(examples.names[column], values):
        terms += [(Curve.of(column, values, segments),) for segments in _SEGMENTS]
    return Effect(tuple(dict.fromkeys(terms)))


def _of_pairs(examples: Examples) -> list[Effect]:
    bases: list[list[Levels | Curve]] = []
    for column, values in enumerate(examples.columns):
        if _is_ordered(examples.names[column], values):
            bases.append([Curve.of(column, values, size) for size in _PAIR_RESOLUTIONS])
        elif (levels := [Levels.of(column, values, VALUE, 2 * size) for size in _PAIR_RESOLUTIONS])[0].levels:
            bases.append([*levels])
    pairs = itertools.combinations(bases, 2)
    return [Effect(tuple(dict.fromkeys(zip(one, other, strict=True)))) for one, other in pairs]


def _significant(effects: Sequence[Effect], examples: Examples, probabilities: F64, least: float) -> list[Effect]:
    """Return the effects that have a term which explains some residuals, the clearest first."""
    residuals = examples.indicators - probabilities
    variances = probabilities * (1 - probabilities)

    def score(term: Term) -> float:
        """Sum the products of the residuals of different rows in one cell. If the term is useless, their mean is 0."""
        matrix = design(term, examples.columns)
        squares = matrix.multiply(matrix).T
        products = np.square(matrix.T @ residuals) - squares @ np.square(residuals)
        spreads = squares @ variances
        variance = 2 * np.square(spreads / (spreads + 1)).sum() / examples.free_share
        return float((products / (spreads + 1)).sum() / np.sqrt(variance + 1))

    scores = [max(map(score, effect.terms)) for effect in effects]
    return [effects[at] for at in np.argsort(scores, kind="stable")[::-1] if scores[at] >= least]


# Fitting


def _fit_with_penalties(effects: Sequence[Effect], examples: Examples) -> AdditiveFit:
    if not effects:
        return AdditiveFit((), np.empty(0))
    problem = _Problem(effects, examples)
    penalties = np.ones(len(problem.terms))
    weights = problem.solve(penalties)
    for _ in range(_PENALTY_ROUNDS):
        penalties = problem.likeliest_penalties(weights, penalties)
        weights = problem.solve(penalties, weights)
    return AdditiveFit(problem.as_effects(weights), penalties)


class _Problem:
    """Logistic regression on the cells of all terms. The cells of a term sum to 1, and so stand in for intercepts."""

    def __init__(self, effects: Sequence[Effect], examples: Examples) -> None:
        self._effects = effects
        self._examples = examples
        self.terms = [term for effect in effects for term in effect.terms]
        self._designs = [design(term, examples.columns) for term in self.terms]
        self._matrix = sparse.hstack(self._designs, format="csr")
        self._widths = np.array([each.shape[1] for each in self._designs])
        self._prior = as_margins(examples.prior, examples.form)

    def solve(self, penalties: F64, start: F64 | None = None) -> F64:
        """Each weight is scaled by its curvature, since a cell may have two rows or all of them."""
        from scipy.optimize import minimize  # slow to import, and scoring has no use for it

        shape = (self._matrix.shape[1], self._examples.class_count)
        start = np.zeros(shape) if start is None else start
        of_cells = np.repeat(penalties, self._widths)[:, None]
        scales = (self._curvatures(start) + of_cells) ** -0.5

        def objective(scaled: F64) -> tuple[float, F64]:
            weights = scaled.reshape(shape) * scales
            loss = logistic_loss(self._matrix @ weights + self._prior, self._examples.targets)
            gradient = self._matrix.T @ loss.slopes + of_cells * weights
            return loss.total + float((of_cells * np.square(weights)).sum()) / 2, (gradient * scales).ravel()

        limits = {"maxiter": 100, "ftol": 1e-5}
        found = minimize(objective, (start / scales).ravel(), jac=True, method="L-BFGS-B", options=limits)
        return found.x.reshape(shape) * scales

    def likeliest_penalties(self, weights: F64, penalties: F64) -> F64:
        """Divide the number of each term's weights that the data determine by the sum of their squares."""
        free_share = self._examples.free_share
        curvatures = self._curvatures(weights) / free_share
        determined = free_share * curvatures / (curvatures + np.repeat(penalties, self._widths)[:, None])
        starts = np.cumsum(self._widths) - self._widths
        counts = np.add.reduceat(determined.sum(axis=1), starts)
        squares = np.add.reduceat(np.square(weights).sum(axis=1), starts)
        return np.clip(counts / np.maximum(squares, 1e-12), *_PENALTY_RANGE)

    def as_effects(self, weights: F64) -> tuple[Effect, ...]:
        """Move constants between the effects, until each by itself leaves the classes' shares as they are."""
        of_terms = np.split(weights, np.cumsum(self._widths)[:-1])
        owners = np.repeat(np.arange(len(self._effects)), [len(effect.terms) for effect in self._effects])
        places = [np.flatnonzero(owners == number).tolist() for number in range(len(self._effects))]
        offsets = np.array([self._offset(own, of_terms) for own in places])
        offsets -= offsets.mean(axis=0)  # so that their sum stays as it was fitted
        return tuple(
            replace(effect, weights=tuple(self._where_seen(at, of_terms[at] - offset / len(own)) for at in own))
            for effect, own, offset in zip(self._effects, places, offsets, strict=True)
        )

    def _curvatures(self, weights: F64) -> F64:
        probabilities = self._examples.form.probabilities(self._matrix @ weights + self._prior)
        return self._matrix.multiply(self._matrix).T @ (probabilities * (1 - probabilities))

    def _offset(self, terms: Sequence[int], weights: Sequence[F64]) -> F64:
        """Find by iterative scaling what to take from some terms' margins, for their mean answer to be the prior."""
        form = self._examples.form
        margins = self._prior + np.sum([self._designs[at][:_CENTRING_ROWS] @ weights[at] for at in terms], axis=0)
        offset = np.zeros(len(self._prior))
        for _ in range(_CENTRING_ROUNDS):
            offset += as_margins(form.probabilities(margins - offset).mean(axis=0), form) - self._prior
        return offset

    def _where_seen(self, term: int, weights: F64) -> F64:
        """Missing and new values have weights only if training had some."""
        is_unseen = spare_cells(self.terms[term]) & (self._designs[term].sum(axis=0) < _FEWEST_IN_SPARE_CELL)
        return np.where(is_unseen[:, None], 0, weights)
