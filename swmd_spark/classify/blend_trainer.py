"""From the options of `swmd train` to what is trained. The command and both kinds of estimator start here."""

from collections.abc import Iterable

from swmd_spark.classify.dense import EmbeddingTrainer
from swmd_spark.classify.fine_tuning import FineTuner
from swmd_spark.classify.fitting import BlendTrainer
from swmd_spark.classify.knn_training import KNNTrainer
from swmd_spark.classify.members import MemberTrainer
from swmd_spark.classify.trainer import Trainer
from swmd_spark.engine.base import Engine
from swmd_spark.settings.commands import DistanceTraining


def trainer_for(
    engine: Engine, options: DistanceTraining, stop_words: Iterable[str] | None = None
) -> Trainer | BlendTrainer:
    """Open the word vectors. A caller's own `stop_words` stand in for a file."""
    if options.method != "blend":
        return KNNTrainer.of(engine, options, stop_words)
    members = member_trainers(options)
    cascades = not (options.no_cascade or options.exact)
    vote = KNNTrainer.of(engine, options, stop_words)
    return BlendTrainer(vote, members, cascades, FineTuner.of(vote) if options.fine_tune else None)


def member_trainers(options: DistanceTraining) -> tuple[MemberTrainer, ...]:
    """Return what may join the vote and the classifier on words, in the order in which it is tried."""
    members: list[MemberTrainer] = [EmbeddingTrainer()]
    return tuple(members)
