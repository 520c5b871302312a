from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from swmd_spark.engine.sharding import in_process
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.text.words import count_words
from swmd_spark.training.checkpoint import NO_CHECKPOINT
from swmd_spark.training.distance.descent import descend
from swmd_spark.training.distance.fold import LearningTask
from swmd_spark.training.distance.shard import LabelledShard
from swmd_spark.training.distance.trainer import learn
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import nearest
from tests.toy import topic_documents, topic_vectors

NUMBERS = {word: number for number, word in enumerate(topic_vectors())}
VECTORS = np.array(list(topic_vectors().values()), np.float32)


def documents(count, seed):
    bags = [count_words(text.split(), frozenset()) for text in topic_documents(count, seed)["text"].to_pylist()]
    return Documents.from_lists(
        [[NUMBERS[word] for word in words] for words, _ in bags], [counts for _, counts in bags]
    )


def fit(shards=1, threads=2, scale=1.0, checkpoint=NO_CHECKPOINT, **settings):
    parts = {
        n: LabelledShard(documents(120, n), np.arange(120) % 3, np.arange(120) // 100 - 1, VECTORS * scale)
        for n in range(shards)
    }
    with ThreadPoolExecutor(threads) as pool:
        return learn(
            in_process(parts, pool),
            list(parts),
            LearningTask(len(VECTORS), 3),
            TrainingSettings(**{"method": "swmd", "steps": 25} | settings),
            Progress(),
            checkpoint,
        )


def error(metric):
    found = nearest(metric, documents(150, 99), documents(120, 0), SearchSettings(k=1))
    return np.mean(found.neighbor % 3 != found.query % 3)


@pytest.mark.parametrize(("shards", "scale"), [(1, 1.0), (3, 1.0), (1, 500.0)])
def test_learning_beats_plain_wmd(shards, scale):
    assert error(Metric(VECTORS)) > 0.1
    assert error(Metric.learned(VECTORS * scale, fit(shards, scale=scale).fit.parameters)) < 0.03


@pytest.mark.parametrize("rule", [{}, {"optimizer": "sgd", "projection_rate": 1.0, "weight_rate": 10.0}])
def test_steps_lower_the_loss_and_favour_telling_words(rule):
    learned = fit(patience=0, temperature=1.0, **rule)
    losses, weights = learned.convergence["batch_loss"], learned.fit.parameters.weights
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    assert (
        weights[[NUMBERS[f"filler{n}"] for n in range(20)]].mean()
        < weights[[NUMBERS[f"art{n}"] for n in range(20)]].mean()
    )


def test_the_seed_alone_decides_the_model(monkeypatch):
    monkeypatch.setattr("swmd_spark.training.distance.objective.BLEND_WORDS", 3)
    one, again, other = (
        fit(threads=threads, seed=seed, method="blend", patience=0).fit.parameters
        for threads, seed in ((1, 0), (3, 0), (1, 1))
    )
    np.testing.assert_array_equal(one.projection, again.projection)
    np.testing.assert_array_equal(one.weights, again.weights)
    assert not np.array_equal(one.weights, other.weights)


def test_a_runaway_step_size_is_refused():
    with pytest.raises(InputError, match="--projection-rate"):
        fit(optimizer="sgd", projection_rate=1e12, temperature=1.0)


def test_descent_keeps_the_best_and_stops_after_its_patience():
    result = descend(0, lambda step: step, lambda value: abs(value - 20), steps=1000, every=10, patience=2)
    assert (result.parameters, result.steps, result.stopped_early) == (20, 40, True)
