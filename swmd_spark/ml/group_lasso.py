"""The structured-sparse classifier as a Spark ML estimator and model."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from swmd_spark.classify.linear_training import LinearTrainer
from swmd_spark.classify.record import Recorded
from swmd_spark.ml.model import ClassifierModel
from swmd_spark.ml.params import Stage, with_params
from swmd_spark.options import options_of
from swmd_spark.settings.commands import JobOptions
from swmd_spark.settings.sparse import SparseTraining


@with_params([*options_of(SparseTraining), *(each for each in options_of(JobOptions) if each.name == "seed")])
class _SparseParams(Stage):
    pass


class GroupLassoClassifier(
    _SparseParams, Estimator["GroupLassoModel"], DefaultParamsWritable, DefaultParamsReadable[Any]
):
    """Logistic regression on words with a group lasso. Its Params are the options of `swmd train-sparse`.

    model = GroupLassoClassifier(textCol="review", keepWords=0.05).fit(reviews)
    """

    __module__ = "swmd_spark"  # the name under which pipelines save it

    def _fit(self, dataset: DataFrame) -> "GroupLassoModel":
        with self._engine(dataset) as engine:
            options = self._settings(SparseTraining)
            source = self._training_documents(engine, dataset, needs_labels=True, tree_column=options.trees)
            trainer = LinearTrainer.of(engine, options, self.getOrDefault("seed"))
            return GroupLassoModel._fitted_by(self, Recorded.fit(engine, source, trainer, self._values()))


class GroupLassoModel(_SparseParams, ClassifierModel):
    """A weight for each word and class. `transform` is lazy, and also takes a streaming DataFrame."""

    __module__ = "swmd_spark"
    _has_distance = False
