"""The part of a model that has a weight for each word and class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import StandaloneClassifier
from swmd_spark.columns import DOUBLE, DOUBLES, INT, TEXT, Batch, Columns, Types, matrix_to_lists, positions
from swmd_spark.documents.bags import bags_of, reject_unknown
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.targets import exploded
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, read_summary
from swmd_spark.text.contents import Content, contents_of
from swmd_spark.text.lexicon import TextRules
from swmd_spark.training.calibration import Trust
from swmd_spark.training.sparse.attribution import sentence_ratios, word_contributions
from swmd_spark.training.sparse.model import SparseModel

_DOCUMENTS_A_BATCH = 500  # of explanations, which have a row for each word
_SECONDS_A_DOCUMENT, _DOCUMENTS_A_TASK = 2e-3, 50_000  # rough, for sizing their tasks


@dataclass(frozen=True, eq=False)
class LinearClassifier(StandaloneClassifier):
    name = "sparse"

    weights: SparseModel
    text_rules: TextRules
    classes: pa.Array  # those of `weights`, in the labels' own type
    class_shares: F64  # in training
    language: str = SparseSettings.language  # in which texts are split into sentences
    trust: Trust = field(default_factory=Trust)

    @property
    def rules(self) -> TextRules:
        return self.text_rules

    def score(self, engine: Engine, source: Input) -> tuple[Self, Input]:
        shared = engine.share(self)

        def work(batch: Batch) -> Columns:
            part = shared.get()
            bags = bags_of(batch, part.rules, cap=True)
            answers = part.weights.answers(zip(words := bags.pop("words"), bags.pop("counts"), strict=True))
            reject_unknown(bags, np.flatnonzero(~answers.any(axis=1)), "never seen", words.__getitem__)
            return bags | {part.name: matrix_to_lists(answers)}

        return self, replace(source, rows=source.rows.add(work, truncated=INT, **{self.name: DOUBLES}))

    def prior(self, engine: Engine) -> F64:
        return self.class_shares

    def sentences(self, content: Content, chosen: int) -> dict[str, Sequence]:
        """Return how much each sentence of a text speaks for the class of that number."""
        found = sentence_ratios(self.weights, self.rules, content, chosen, self.language)
        return {
            "position": range(1, len(found.sentences) + 1),
            "sentence": found.sentences,
            "ratio": found.values.tolist(),
        }

    def contributions(self, content: Content, chosen: int) -> dict[str, Sequence]:
        """Return how much each word of a text speaks for the class of that number, and against which."""
        found = word_contributions(self.weights, self.rules, content, chosen)
        columns = {"word": found.words, "count": found.counts.tolist(), "contribution": found.values.tolist()}
        against = None if found.against is None else self.weights.classes[found.against]
        return {**columns, "against": [against] * len(found.words)}

    def explain(self, engine: Engine, rows: Rows, count: int) -> Iterator[tuple[str, Rows]]:
        shared, tasks = (
            engine.share(self),
            engine.tasks_for(count * _SECONDS_A_DOCUMENT, count, count // _DOCUMENTS_A_TASK),
        )
        keys = {"id": rows.types["id"]} | ({"label": self.classes.type} if self.weights.several else {})
        rows = rows.map(
            _by_predicted_label, {name: rows.types[name] for name in ("id", "content")} | {"label": self.classes.type}
        )
        rows = rows.where("label", None, equal=False).sorted(list(keys), tasks).keep()

        def table(rows_of: Callable[[LinearClassifier, Content, int], dict[str, Sequence]], types: Types) -> Rows:
            def work(whole: Batch) -> Iterator[Columns]:
                part = shared.get()
                for batch in (whole[at : at + _DOCUMENTS_A_BATCH] for at in range(0, len(whole), _DOCUMENTS_A_BATCH)):
                    cases = zip(contents_of(batch["content"]), positions(batch["label"], part.classes), strict=True)
                    found = [rows_of(part, *case) for case in cases]
                    owners = np.repeat(np.arange(len(found)), [len(next(iter(each.values()))) for each in found])
                    columns = {name: list(chain.from_iterable(each[name] for each in found)) for name in types}
                    yield {name: batch[name].take(owners) for name in keys} | columns

            return rows.map(work, keys | types)

        yield "sentences", table(LinearClassifier.sentences, {"position": INT, "sentence": TEXT, "ratio": DOUBLE})
        by_word = {"word": TEXT, "count": INT, "contribution": DOUBLE, "against": self.classes.type}
        yield "contributions", table(LinearClassifier.contributions, by_word)

    def write(self, draft: Draft) -> dict[str, Any]:
        model = self.weights
        words, (size, outputs) = pa.array(model.words, TEXT), model.weights.shape
        favoured = self.classes[-outputs:]  # of two classes, only the second has weights
        weights = {
            "word": words.take(np.repeat(np.arange(size), outputs)),
            "weight": model.weights.ravel(),
            "label": favoured.take(np.tile(np.arange(outputs), size)),
        }
        draft.write_table("word_weights", pa.table(weights))
        draft.write_table("intercepts", pa.table({"label": favoured, "intercept": model.intercepts}))
        draft.write_table("vocabulary", pa.table({"word": words, "idf": model.idf}))
        details: dict[str, Any] = {"features": model.features, "text": self.rules.stored(), "language": self.language}
        details |= {"several_labels": True} if model.several else {}
        return details | {"prior": self.class_shares.tolist(), "trust": asdict(self.trust)}

    @classmethod
    def read(cls, engine: Engine, saved: SavedFolder, classes: pa.Array) -> Self:
        details, vocabulary = saved.details, saved.table("vocabulary")
        model = SparseModel(
            classes.to_pylist(),
            vocabulary["word"].to_pylist(),
            details["features"],
            np.array(vocabulary["idf"]),
            np.array(saved.table("word_weights")["weight"]).reshape(len(vocabulary), -1),
            np.array(saved.table("intercepts")["intercept"]),
            details.get("several_labels", False),
        )
        if "prior" not in details:  # format 1 has no class sizes, and answers with the intercepts alone
            language = read_summary(saved.place).get("settings", {}).get("language", SparseSettings.language)
            details = details | {"prior": model.probabilities(model.count([([], [])]))[0], "language": language}
        rules, trust = TextRules.read(details["text"]), Trust.read(details.get("trust"))
        return cls(model, rules, classes, np.array(details["prior"]), details["language"], trust)


def _by_predicted_label(batch: Batch) -> Iterator[Columns]:
    owners, labels, _ = exploded(batch["prediction"])
    yield {"id": batch["id"].take(owners), "content": batch["content"].take(owners), "label": labels}
