import numpy as np
import pyarrow as pa
import pytest

from swmd_spark.classify.knn_training import KNNTrainer
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress, no_update
from swmd_spark.search.distance import Distance
from swmd_spark.settings.budget import Budget, TuneOptions
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.text.lexicon import EVERY_WORD, Lexicon
from swmd_spark.training.distance import trials
from swmd_spark.training.run import Run
from swmd_spark.training.scores import brier_score
from tests.toy import topic_documents, topic_vectors


def fit(settings):
    vectors, engine = topic_vectors(), LocalEngine(Progress())
    lexicon = Lexicon(EVERY_WORD, "", "", list(vectors), np.array(list(vectors.values()), np.float32))
    labels = (np.arange(90) + (np.arange(90) % 4 == 0)) % 3  # a quarter are wrong, so that no trial is perfect
    source = of_contents(engine, topic_documents(90)["text"].to_pylist(), label=pa.array(labels))
    trained = KNNTrainer(Distance(lexicon), settings).fit(engine, source, Run())
    return trained.classifier, trained.held_out


def test_tuning_keeps_the_best_trial_and_starts_from_the_untuned_model():
    settings = TrainingSettings(steps=2, patience=0, candidates=20, epsilon=0.2)
    study = trials.tune(fit, settings, Budget(tune_trials=4), no_update)
    losses = [trial.loss for trial in study.trials]
    assert losses[0] == brier_score(*fit(settings)[1][1:3])
    assert brier_score(*study.result[1][1:3]) == min(losses) < max(losses)


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({"temperature": 10}, {"dimensions", "epsilon", "projection_rate", "weight_rate"}),
        ({"optimizer": "sgd"}, {"dimensions", "epsilon", "temperature"}),
        ({"method": "swcd"}, {"dimensions"}),
    ],
)
def test_only_settings_that_are_used_and_were_left_alone_are_tuned(settings, names):
    assert trials.open_settings(TrainingSettings(**settings)).keys() == names


def test_tuning_that_cannot_work_is_refused():
    with pytest.raises(InputError, match="no setting left"):
        trials.open_settings(TrainingSettings(method="wmd"))
    with pytest.raises(InputError, match="held-out rows"):
        trials.tune(fit, TrainingSettings(method="swcd", held_out=0), Budget(), no_update)
    with pytest.raises(InputError, match="Add that flag"):
        TuneOptions(tune_trials=3)
