import numpy as np
import pytest

from swmd_spark.encoders import encoding
from swmd_spark.encoders.encoder import encode, find_files
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import DEFAULT_VECTORS


def by_word(parts):
    return {word: vector for part in parts for word, vector in zip(part.words, part.vectors, strict=True)}


@pytest.mark.download
def test_executors_encode_as_the_driver_does(spark, monkeypatch):
    monkeypatch.setattr(SparkEngine, "in_process", False)
    monkeypatch.setattr(encoding, "_WORDS_A_TASK", 2)
    files, words = find_files(DEFAULT_VECTORS.removeprefix("hf:")), [f"word{number}" for number in range(20)]
    here, there = (
        by_word(encode(files, words)),
        by_word(encoding.encode_on(SparkEngine(Progress(), spark), files, words)),
    )
    assert sorted(there) == sorted(words)
    np.testing.assert_allclose([there[word] for word in words], [here[word] for word in words], atol=1e-5)
