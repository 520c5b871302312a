"""The estimators keep their released parameters and, but for `method`, their defaults. More may be added."""

import pytest

import swmd_spark
from swmd_spark import local

# Each Param's default, and another value that it takes.
COLUMNS = {
    "idCol": (None, "key"),
    "textCol": ("text", "body"),
    "labelCol": (None, "queue"),
    "tokensCol": (None, "tokens"),
    "predictionCol": ("prediction", "answer"),
    "probabilityCol": ("probability", "shares"),
    "reasonCol": ("rejectReason", "why"),
}
DISTANCE = COLUMNS | {
    "batchSize": (32, 16),
    "candidates": (200, 50),
    "dimensions": (64, 8),
    "epsilon": (0.1, 0.5),
    "gradients": ("auto", "driver"),
    "heldOut": (0.15, 0.25),
    "k": (None, 3),
    "maxWords": (None, 100),
    "method": ("blend", "swmd"),
    "noNormalize": (False, True),
    "optimizer": ("adam", "sgd"),
    "patience": (2, 0),
    "projectionRate": (0.04, 0.01),
    "seed": (0, 7),
    "steps": (200, 5),
    "stopWords": (None, "none"),
    "temperature": (30.0, 3.0),
    "vectors": (None, "words.vec"),
    "weightRate": (0.03, 0.02),
}
SPARSE = COLUMNS | {
    "addFeatures": ("none", "brown"),
    "brownClusters": (1000, 50),
    "brownPaths": (None, "paths"),
    "features": ("log-tfidf", "counts"),
    "groupStrength": (None, 0.02),
    "groups": (None, "sentence"),
    "groupsTable": (None, "groups.csv"),
    "keepWords": (None, 0.05),
    "l1": (None, 0.5),
    "l2": (None, 0.1),
    "language": ("en", "de"),
    "maxIterations": (500, 20),
    "maxWords": (10000, 100),
    "minDocuments": (1, 2),
    "parser": ("en_core_web_sm", "de_core_news_sm"),
    "seed": (0, 7),
    "shards": (None, 4),
    "stopWords": ("none", "english"),
    "tolerance": (1e-5, 1e-3),
    "topics": (1000, 10),
    "treeCol": (None, "parse"),
}
STAGES = {
    "SupervisedWMD": DISTANCE,
    "SupervisedWMDModel": DISTANCE,
    "GroupLassoClassifier": SPARSE,
    "GroupLassoModel": SPARSE,
}
LOCAL_DEFAULTS = {
    "SupervisedWMD": {
        "batch_size": 32,
        "candidates": 200,
        "dimensions": 64,
        "epsilon": 0.1,
        "held_out": 0.15,
        "k": None,
        "max_words": None,
        "method": "blend",
        "n_jobs": -1,
        "no_normalize": False,
        "optimizer": "adam",
        "patience": 2,
        "projection_rate": 0.04,
        "seed": 0,
        "steps": 200,
        "stop_words": None,
        "temperature": 30.0,
        "vectors": None,
        "weight_rate": 0.03,
    },
    "GroupLassoClassifier": {
        "add_features": "none",
        "brown_clusters": 1000,
        "brown_paths": None,
        "features": "log-tfidf",
        "group_strength": None,
        "groups": None,
        "keep_words": None,
        "l1": None,
        "l2": None,
        "language": "en",
        "max_iterations": 500,
        "max_words": 10000,
        "min_documents": 1,
        "parser": "en_core_web_sm",
        "seed": 0,
        "stop_words": "none",
        "tolerance": 1e-5,
        "topics": 1000,
        "word_groups": None,
    },
}


def typed(value):
    return type(value), value


@pytest.mark.parametrize("kind", STAGES)
def test_each_param_has_its_default_a_getter_and_a_setter(kind):
    stage = getattr(swmd_spark, kind)()
    for name, (default, other) in STAGES[kind].items():
        getter, setter = (getattr(stage, f"{verb}{name[0].upper()}{name[1:]}") for verb in ("get", "set"))
        assert typed(getter()) == typed(default), name
        assert not stage.isSet(name)
        assert setter(other) is stage
        assert typed(getter()) == typed(stage.getOrDefault(getattr(stage, name))) == typed(other), name

    others = {name: other for name, (_, other) in STAGES[kind].items()}
    for each in (stage, type(stage)(**others), type(stage)().setParams(**others)):
        assert {name: each.getOrDefault(name) for name in others} == others


@pytest.mark.parametrize("kind", LOCAL_DEFAULTS)
def test_the_defaults_of_scikit_learns_estimators(kind):
    found = getattr(local, kind)().get_params()
    for name, default in LOCAL_DEFAULTS[kind].items():
        assert typed(found[name]) == typed(default), name
