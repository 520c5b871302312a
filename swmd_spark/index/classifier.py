"""An index as a model: its labelled documents vote, so examples and classes come and go with no training."""

from typing import Any

from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.model import Model
from swmd_spark.documents.labels import class_sizes
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.index.index import StoredIndex
from swmd_spark.kernels import warming
from swmd_spark.options import option_name
from swmd_spark.search.corpus import Corpus
from swmd_spark.settings.limits import MOST_CLASSES
from swmd_spark.storage.manifest import SavedFolder


def voting_of(model: SavedFolder) -> dict[str, Any]:
    """Return what an index keeps of its model's vote. A shortlist is not among it: it was chosen for other rows."""
    return {name: model.details[name] for name in ("vote", "trust") if model.details.get(name)}


def vote_among(engine: Engine, index: StoredIndex) -> Model:
    warming.prepare("search")
    corpus = index.corpus(engine)
    classes, _, _ = class_sizes(corpus.rows(engine))
    if not len(classes):
        raise InputError(
            f"The index has no labelled document to vote. Index rows that have a label, or give {option_name('model')}."
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(f"The index has more than {MOST_CLASSES:,} labels, which is the limit. Use `swmd neighbors`.")
    unlabelled = corpus.rows(engine).select("id", "label").where("label", None)
    if len(unlabelled.first(1, ["id"])):
        corpus = Corpus.measure(corpus.rows(engine).where("label", None, equal=False).cache(), labelled=True)
    classifier = KNNClassifier.of(index.distance, index.voting, classes, corpus)
    return Model((classifier,), text_columns=index.text_columns).measured(engine)
