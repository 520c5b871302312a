"""Training that is resumed from any checkpoint ends with the same model, bit for bit."""

import pickle

import numpy as np
import pytest

from swmd_spark.settings.budget import Budget
from swmd_spark.training.checkpoint import Checkpoint
from tests.sparse_examples import reviews, trained
from tests.training.distance.test_trainer import fit


class Recorder(Checkpoint):
    """Saves at every chance, and keeps each."""

    def __init__(self, saved=None):
        self.values, self.saved = pickle.loads(saved) if saved else {}, []

    def get(self, name):
        return self.values.get(name)

    def put(self, name, value):
        self.values[name] = value
        self.saved.append(pickle.dumps(self.values))

    def drop(self, name):
        self.values.pop(name, None)


@pytest.mark.parametrize("settings", [{"steps": 60, "patience": 1}, {"steps": 12, "patience": 0, "optimizer": "sgd"}])
def test_the_distance(settings):
    whole = Recorder()
    expected = fit(shards=2, checkpoint=whole, batch_size=20, **settings)
    for at in sorted({0, 1, len(whole.saved) // 2, len(whole.saved) - 1}):
        resumed = Recorder(whole.saved[at])
        got = fit(shards=2, checkpoint=resumed, batch_size=20, **settings)
        assert got.convergence == expected.convergence
        np.testing.assert_array_equal(got.fit.parameters.projection, expected.fit.parameters.projection)
        np.testing.assert_array_equal(got.fit.parameters.weights, expected.fit.parameters.weights)
        assert len(resumed.saved) <= len(whole.saved) - at


@pytest.mark.parametrize(
    "settings",
    [
        {"groups": "sentence", "budget": Budget(tune_trials=3)},
        pytest.param({"groups": "brown", "brown_clusters": 4, "keep_words": 0.3}, marks=pytest.mark.slow),
    ],
)
def test_the_sparse_classifier(settings):
    rows, whole = reviews(60, ("bad", "fair", "good")), Recorder()
    expected = trained(rows, checkpoint=whole, **settings)
    names = [tuple(pickle.loads(saved)) for saved in whole.saved]
    moments = {at for stage in set(names) for at in (names.index(stage), len(names) - 1 - names[::-1].index(stage))}
    assert {"search", "tuning", "iterations"} <= {name for stage in names for name in stage}
    for at in sorted(moments | {3}):
        resumed = Recorder(whole.saved[at])
        got = trained(rows, checkpoint=resumed, **settings)
        assert got.summary() == expected.summary()
        np.testing.assert_array_equal(got.model.weights, expected.model.weights)
        assert len(resumed.saved) <= len(whole.saved) - at
