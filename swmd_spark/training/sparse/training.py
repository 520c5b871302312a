"""Train a classifier on analysed shards: make the groups, tune the strengths, and fit on all rows."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from swmd_spark.engine.sharding import Shards
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.progress import Progress
from swmd_spark.settings.budget import Budget
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.text import first_rules, spelling
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.training.sparse import brown
from swmd_spark.training.sparse.admm import ADMMState, Solution, solve
from swmd_spark.training.sparse.corpus import AnalysedShard
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.held_out import HeldOutFold, held_out_folds
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.sparse.penalties import Strengths
from swmd_spark.training.sparse.problem import Problem
from swmd_spark.training.sparse.strengths import Tuning, fit_folds, tune
from swmd_spark.training.sparse.topics import learn_topics

# A corpus with no more entries than this (12 MB) is tuned in this process: its many small fits would be all overhead.
SMALL_CORPUS = 1_500_000
_EXAMPLE_GROUPS = 8
_EXAMPLE_WORDS = 12


@dataclass(frozen=True)
class Supplied:
    """The user's own Brown hierarchy (word → bit string) and groups."""

    paths: Mapping[str, str] | None = None
    groups: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Training:
    """A model, and the record of how it was reached."""

    model: SparseModel
    strengths: Strengths
    tuning: Tuning
    solution: Solution
    word_groups: Groups  # those of the vocabulary: clusters, topics and the user's own
    held_out: list[HeldOutFold]  # empty if no row can be held out

    def summary(self) -> dict[str, Any]:
        """Return the record in plain types, for JSON."""
        solution = self.solution
        model = self.model
        tuning = self.tuning
        groups = int(solution.assessment.groups)
        groups_kept = int(solution.assessment.groups_kept)
        path = [{**point.strengths._asdict(), **point._asdict()} for point in tuning.path]
        for point in path:
            del point["strengths"]
        return {
            "strengths": self.strengths._asdict(),
            "objective": solution.objective,
            "words": _kept(model.words_kept, len(model.words)),
            "groups": _kept(groups_kept, groups) | {"examples": _group_examples(self.word_groups, model)},
            "tuning": {
                "tuned": list(tuning.tuned),
                "held_out_rows": tuning.held_out_rows,
                "held_out_error": tuning.chosen and tuning.chosen.error,
                "path": path,
                **(tuning.study.summary() if tuning.study else {}),
            },
            "convergence": {
                "converged": solution.converged,
                "iterations": len(solution.history),
                "history": [iteration._asdict() for iteration in solution.history],
            },
        }


def train(
    corpora: Shards[AnalysedShard],
    settings: SparseSettings,
    supplied: Supplied,
    seed: int,
    progress: Progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    budget: Budget | None = None,
) -> Training:
    with progress.stage("Numbering words"):
        corpus_counts = corpora.total(methodcaller("count"))
        problem = Problem.number(corpora, corpus_counts, settings)
    problem = _with_word_groups(problem, settings, supplied, seed, progress, checkpoint)
    with progress.stage("Choosing the strengths") as update:
        search = partial(tune, problem, settings, in_process=corpus_counts.entries <= SMALL_CORPUS, update=update)
        tuning = checkpoint.once("tuning", partial(search, checkpoint=checkpoint, budget=budget, seed=seed))
    with progress.stage("Fitting") as update:
        run = partial(solve, tolerance=settings.tolerance, max_iterations=settings.max_iterations, update=update)

        def fit(state: ADMMState, strengths: Strengths) -> Solution:
            return checkpoint.once(f"fit {tuple(strengths)}", partial(run, state, strengths, checkpoint=checkpoint))

        trial = fit_folds(problem, [None], [problem.start()], tuning.strengths, fit, settings.keep_words)
    (solution,) = trial.solutions
    held_out = held_out_folds(problem, tuning.fold_weights)
    training = Training(problem.model(solution.weights), trial.strengths, tuning, solution, problem.shared, held_out)
    if budget and not tuning.study:
        progress.warn(f"{option_name('tune')} has no effect: no strength is left open, or no row can be held out.")
    for concern in _concerns(training, settings):
        progress.warn(concern)
    return training


def _with_word_groups(
    problem: Problem,
    settings: SparseSettings,
    supplied: Supplied,
    seed: int,
    progress: Progress,
    checkpoint: Checkpoint,
) -> Problem:
    """Add the groups, and the features, that are made of the vocabulary and not of any one document."""
    kinds = settings.group_kinds | settings.pool_kinds
    groups: dict[str, list[list[int]]] = {}
    pools: dict[str, list[list[int]]] = {}
    if "brown" in kinds:
        with progress.stage("Making the Brown hierarchy"):
            if supplied.paths is None:
                paths = checkpoint.once("brown", partial(brown.learn_paths, problem, settings.brown_clusters))
            else:
                paths = brown.number_paths(
                    supplied.paths, _finder(problem, supplied.paths, option_name("brown_paths"), progress)
                )
            groups["brown"] = brown.nodes(paths)
            pools["brown"] = list(brown.leaves(paths).values())
    if "lda" in kinds:
        with progress.stage("Learning topics") as update:
            learn = partial(learn_topics, problem, settings.topics, seed, update)
            groups["lda"] = pools["lda"] = checkpoint.once("topics", learn)
    shared = [group for kind in groups if kind in settings.group_kinds for group in groups[kind]]
    if supplied.groups:
        find = _finder(
            problem, {word for group in supplied.groups for word in group}, option_name("groups_table"), progress
        )
        shared += [[number for number in map(find, group) if number is not None] for group in supplied.groups]
    pooled = Groups.from_lists([pool for kind in pools if kind in settings.pool_kinds for pool in pools[kind]])
    return replace(problem, shared=Groups.from_lists(shared), pooling=pooled.pooling(len(problem.words)))


def _finder(problem: Problem, words: Collection[str], option: str, progress: Progress) -> Callable[[str], int | None]:
    """Return a look-up of the user's words, as they are spelt or else folded. Say how many are unknown."""
    numbers = {word: number for number, word in enumerate(problem.words)}
    forms = {word: (word, first_rules.fold(word), spelling.entry_form(word)) for word in words}
    found = {word: next((numbers[form] for form in own if form in numbers), None) for word, own in forms.items()}
    unknown = sorted(word for word, number in found.items() if number is None)
    if len(unknown) == len(found):
        raise InputError(f"No word of {option}, such as {unknown[0]!r}, is in the training documents. Check the file.")
    if unknown:
        progress.warn(
            f"{len(unknown):,} of the {len(found):,} words of {option}, such as {unknown[0]!r}, are not in the "
            "training vocabulary, and are left out of their groups."
        )
    return found.get


def _concerns(training: Training, settings: SparseSettings) -> Iterator[str]:
    strengths = training.strengths
    solution = training.solution
    if training.tuning.tuned and not training.tuning.path:
        yield f"There are too few rows to hold any out, so the strengths are untuned guesses: {strengths}."
    if strengths.l1 == strengths.l2 == 0:
        yield (
            f"{option_name('l1')} and {option_name('l2')} are both 0, so the model is free to memorise rare words. "
            "Leave one of them out to have it tuned."
        )
    if not solution.converged:
        yield (
            f"ADMM stopped at {option_name('max_iterations')} {settings.max_iterations} with a residual of "
            f"{solution.history[-1].residual:.1e}; {option_name('tolerance')} is {settings.tolerance:g}. "
            "The weights are not optimal."
        )
    if not training.model.words_kept:
        yield "Every weight is zero, so the model always predicts the most frequent class. Lower the strengths."


def _group_examples(groups: Groups, model: SparseModel) -> dict[str, list[list[str]]] | None:
    """Return words of the strongest groups, by ‖w_g‖₂ / √|g|, and of the largest that were dropped."""
    if not len(groups.counts):
        return None
    strengths = groups.norms(model.weights) / np.sqrt(groups.sizes)
    order = np.lexsort((-groups.sizes, -strengths))

    def words_of(group: int) -> list[str]:
        members = groups.members[groups.starts[group] : groups.starts[group + 1]]
        ranked = np.lexsort((model.idf[members], -np.square(model.weights[members]).sum(axis=1)))
        return [model.words[word] for word in members[ranked[:_EXAMPLE_WORDS]]]

    halves = {"kept": order[strengths[order] > 0], "dropped": order[strengths[order] == 0]}
    return {name: list(map(words_of, some[:_EXAMPLE_GROUPS])) for name, some in halves.items()}


def _kept(kept: int, total: int) -> dict[str, Any]:
    return {"total": total, "kept": kept, "share_kept": kept / total if total else None}
