"""The tables that say which sentences, words and features speak for each prediction."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from swmd_spark.classify.classifier import FULL, slices
from swmd_spark.classify.features import NOTE_TYPES, FeatureModel
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.columns import DOUBLE, INT, TEXT, Batch, Columns, Types, positions
from swmd_spark.documents.features import FEATURES
from swmd_spark.documents.targets import exploded
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import Content, contents_of

_DOCUMENTS_A_BATCH = 500  # of explanations, which have a row for each word
_SECONDS_A_DOCUMENT = 2e-3  # rough, for sizing their tasks
_DOCUMENTS_A_TASK = 50_000
_SENTENCE_TYPES = {"position": INT, "sentence": TEXT, "ratio": DOUBLE}

_Explain = Callable[[LinearClassifier, Content, int], dict[str, Sequence]]


def explain_linear(
    engine: Engine, explainers: Mapping[str, LinearClassifier], rows: Rows, count: int
) -> Iterator[tuple[str, Rows]]:
    """Yield `sentences` and `contributions` for each predicted class of `count` rows, by the explainer of its stage."""
    shared = engine.share(explainers)
    classes = explainers[FULL].classes
    keys = {"id": rows.types["id"]}
    if explainers[FULL].calibrator.form.multilabel:
        keys["label"] = classes.type
    types = {name: rows.types[name] for name in ("id", "content", "stage")} | {"label": classes.type}
    tasks = engine.tasks_for(count * _SECONDS_A_DOCUMENT, count, count // _DOCUMENTS_A_TASK)
    rows = rows.map(_by_predicted_label, types).where("label", None, equal=False).sorted(list(keys), tasks).cache()

    def table(explain: _Explain, types: Types) -> Rows:
        def work(whole: Batch) -> Iterator[Columns]:
            by_stage = shared.get()
            for first in range(0, len(whole), _DOCUMENTS_A_BATCH):
                batch = whole.slice(first, _DOCUMENTS_A_BATCH)
                chosen = positions(batch["label"], classes)
                cases = zip(batch["stage"].to_pylist(), contents_of(batch["content"]), chosen, strict=True)
                found = [explain(by_stage[stage], content, number) for stage, content, number in cases]
                owners = np.repeat(np.arange(len(found)), [len(next(iter(each.values()))) for each in found])
                columns = {name: list(chain.from_iterable(each[name] for each in found)) for name in types}
                yield {name: batch[name].take(owners) for name in keys} | columns

        return rows.map(work, keys | types)

    yield "sentences", table(LinearClassifier.sentences, _SENTENCE_TYPES)
    word_types = {"word": TEXT, "count": INT, "contribution": DOUBLE, "against": classes.type}
    yield "contributions", table(LinearClassifier.contributions, word_types)


def explain_features(engine: Engine, features: FeatureModel, classes: pa.Array, rows: Rows, count: int) -> Rows:
    """Return `feature_contributions`, for each predicted class of `count` rows."""
    shared = engine.share(features)
    keys = {"id": rows.types["id"]}
    if features.form.multilabel:
        keys["label"] = classes.type

    def work(whole: Batch) -> Iterator[Columns]:
        for some in slices(whole, len(classes) * (1 + len(shared.get().effects))):
            predicted, labels, _ = exploded(some["prediction"])
            batch = some.take(predicted).append_column("label", labels).filter(labels.is_valid())
            if len(batch):
                chosen = positions(batch["label"], classes)
                owners, columns = shared.get().contributions(batch, chosen, classes)
                yield {name: batch[name].take(owners) for name in keys} | columns

    needed = rows.select("id", "prediction", "stage", FEATURES, *NOTE_TYPES)
    ordered = needed.in_files(count * len(features.columns), ["id"])
    return ordered.map(work, keys | features.contribution_types(classes))


def _by_predicted_label(batch: Batch) -> Iterator[Columns]:
    owners, labels, _ = exploded(batch["prediction"])
    yield {name: batch[name].take(owners) for name in ("id", "content", "stage")} | {"label": labels}
