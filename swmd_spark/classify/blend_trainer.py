"""From the options of `swmd train` to what is trained. The command and both kinds of estimator start here."""

from collections.abc import Iterable

from swmd_spark.classify.described_training import DescribedTrainer
from swmd_spark.classify.fine_tuning import FineTuner
from swmd_spark.classify.fitting import BlendTrainer
from swmd_spark.classify.knn_training import KNNTrainer
from swmd_spark.classify.trainer import Trainer
from swmd_spark.documents.class_table import ClassTable
from swmd_spark.engine.base import Engine
from swmd_spark.settings.commands import DistanceTraining


def trainer_for(
    engine: Engine, options: DistanceTraining, stop_words: Iterable[str] | None = None, table: ClassTable | None = None
) -> Trainer | BlendTrainer:
    """Open the word vectors. A caller's own `stop_words` stand in for a file. The `table` is that of `classes`."""
    vote = KNNTrainer.of(engine, options, stop_words)
    if options.method != "blend":
        return vote
    cascades = not (options.no_cascade or options.exact)
    fine_tuner = FineTuner.of(vote) if options.fine_tune else None
    if table:
        return DescribedTrainer(vote, cascades=cascades, fine_tuner=fine_tuner, table=table)
    return BlendTrainer(vote, cascades=cascades, fine_tuner=fine_tuner)
