"""Train the structured-sparse linear classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.classify.linear import FlatBags, LinearClassifier, linear_outlier_scores, linear_probabilities
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.classify.trainer import Trained, calibrate
from swmd_spark.columns import spelled
from swmd_spark.documents.bags import count_classes, read_bags, rules_of, warn_of_truncation
from swmd_spark.documents.column_finder import ColumnFinder
from swmd_spark.documents.findings import TextFindings
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.reading import open_table
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.options import option_name
from swmd_spark.settings.sparse import SparseSettings, SparseTraining
from swmd_spark.text.lexicon import EVERY_WORD, TextRules
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.checkpoint_folder import run_key
from swmd_spark.training.run import Run
from swmd_spark.training.sparse.analysis import form_shards, shard_count
from swmd_spark.training.sparse.brown import read_paths
from swmd_spark.training.sparse.held_out import HeldOutFold
from swmd_spark.training.sparse.parser import load_parser
from swmd_spark.training.sparse.topics import load_sampler
from swmd_spark.training.sparse.training import Supplied, Training, train
from swmd_spark.training.voting import HeldOut

_GROUP_COLUMNS = ("group", "word")


@dataclass(frozen=True)
class LinearReport:
    training: Training
    group_kinds: list[str]
    shards: int
    resumed: bool
    settings: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        return {
            "group_kinds": self.group_kinds,
            "shards": self.shards,
            **self.training.summary(),
            "resumed": self.resumed,
        }


@dataclass(frozen=True)
class LinearTrainer:
    settings: SparseSettings
    seed: int
    rules: TextRules = EVERY_WORD
    supplied: Supplied = Supplied()  # noqa: RUF009 (it is frozen)
    shards: int | None = None

    @classmethod
    def of(
        cls,
        engine: Engine,
        options: SparseTraining,
        seed: int,
        *,
        stop_words: Iterable[str] | None = None,
        groups: Sequence[Sequence[str]] = (),
    ) -> "LinearTrainer":
        """Read the files that the options name, and check that the extras are there, before any long work.

        A caller's own `stop_words` and `groups` stand in for files.
        """
        settings = options.learning()
        kinds = settings.group_kinds | settings.pool_kinds
        warming.prepare("sparse", *{"brown"} & kinds)
        if "lda" in kinds:
            load_sampler()
        if "parse" in kinds and not options.tree_column:
            load_parser(settings.parser)
        paths = None
        if options.brown_paths and "brown" in kinds:
            lines = engine.read_text(options.brown_paths, option_name("brown_paths")).split("\n")
            paths = read_paths(lines, options.brown_paths)
        unused = {
            "brown_paths": options.brown_paths and "brown" not in kinds,
            "tree_column": options.tree_column and "parse" not in kinds,
            "group_strength": options.group_strength and not (settings.group_kinds or options.groups_table),
        }
        for name in filter(unused.get, unused):
            engine.progress.warn(f"{option_name(name)} has no effect with {option_name('groups')} {settings.groups}.")
        if options.groups_table and not groups:
            groups = _read_groups(engine, options.groups_table)
        rules = rules_of(engine, options, options.stop_words if stop_words is None else stop_words, options.max_words)
        return cls(settings, seed, replace(rules, joined=EVERY_WORD.joined), Supplied(paths, groups), options.shards)

    def fit(self, engine: Engine, source: Input, run: Run) -> Trained:
        progress = engine.progress
        settings = self.settings
        bags = read_bags(engine, source, self.rules)
        classes, shares = count_classes(bags.used, progress)
        warn_of_truncation(progress, bags.truncated, self.rules)
        row_counts = bags.row_counts.with_findings(TextFindings(bags.truncated))

        keyed = bags.used.select(
            *(name for name in ("id", "label", "key", "text_hash", "tree") if name in bags.rows.types)
        )
        checkpoint = run.checkpoint_for(
            lambda: run_key(keyed, settings, self.rules.stored(), self.supplied, self.seed, self.shards, run.budget)
        )
        wanted = self.shards or shard_count(engine, bags.words, len(classes))
        shards = checkpoint.once("shards", lambda: min(wanted, bags.row_counts.used))  # a rerun may have other cores
        with one_blas_thread():
            with engine.stage("Forming shards"):
                corpora = form_shards(engine, bags.used, shards, settings, self.rules, self.seed)
            training = train(corpora, settings, self.supplied, self.seed, progress, checkpoint, run.budget)

        calibrator = Calibrator.identity(LabelForm.of_column(bags.rows.types["label"]))
        classifier = LinearClassifier(
            training.model, self.rules, classes, shares, calibrator, language=settings.language
        )
        report = LinearReport(training, sorted(settings.group_kinds), shards, checkpoint.resumed, self.rules.settings())
        if not training.held_out:
            return Trained(classifier, row_counts, report)
        novelty_scorer, held_out = _score_folds(training.held_out)
        calibrator, acceptance, held_out = calibrate(held_out)
        classifier = replace(classifier, calibrator=calibrator, novelty_scorer=novelty_scorer, acceptance=acceptance)
        return Trained(classifier, row_counts, report, held_out)


def _score_folds(folds: Sequence[HeldOutFold]) -> tuple[NoveltyScorer, HeldOut]:
    """Score each fold's rows with the weights that were fitted without them. The rows have no ids."""
    probabilities = []
    outlier_scores = []
    for fold in folds:
        bags = FlatBags.of(fold.model, [words for words, _ in fold.bags], [counts for _, counts in fold.bags])
        probabilities.append(linear_probabilities(fold.model, bags))
        outlier_scores.append(linear_outlier_scores(fold.model, bags))
    remoteness = np.concatenate(outlier_scores)
    novelty_scorer = NoveltyScorer.fit(remoteness)
    return novelty_scorer, HeldOut(
        ids=pa.nulls(len(remoteness)),
        probabilities=np.concatenate(probabilities),
        truth=np.concatenate([fold.truth for fold in folds]),
        folds=np.repeat(np.arange(len(folds)), [len(fold.bags) for fold in folds]),
        remoteness=remoteness,
        novelty=novelty_scorer.novelty(remoteness),
        groups=np.concatenate([fold.groups for fold in folds]),
    )


def _read_groups(engine: Engine, location: str) -> list[list[str]]:
    """Collect the words of each group of the user's table."""
    finder = ColumnFinder(open_table(engine, "groups-table", location, _GROUP_COLUMNS), "groups-table")
    remedy = "It needs a group and a word on each row."
    table = finder.rows({name: finder.single(name, remedy) for name in _GROUP_COLUMNS}, spread=False).collect()
    groups: dict[str, list[str]] = {}
    for group, word, problem in zip(*(spelled(column).to_pylist() for column in table.columns), strict=True):
        if problem or group is None or word is None:
            flaw = problem or f"the row with group {group!r} and word {word!r} is incomplete"
            raise InputError(f"{option_name('groups_table')} is malformed: {flaw}. {remedy}")
        groups.setdefault(group, []).append(word)
    if not groups:
        raise InputError(f"{option_name('groups_table')} is empty. {remedy}")
    return [groups[name] for name in sorted(groups)]
