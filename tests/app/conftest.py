import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors

from swmd_spark.app import cli
from swmd_spark.text.words import tokenize
from tests.commands import flags
from tests.toy import SKY, write_topics, write_vectors


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def sky(data):
    return write_vectors(data / "sky.vec", SKY)


@pytest.fixture(scope="session")
def training_set(data):
    return write_topics(data / "train.parquet", 150)


@pytest.fixture(scope="session")
def test_set(data):
    return write_topics(data / "test.parquet", 30, seed=1)


@pytest.fixture(scope="session")
def model(data, vectors, training_set):
    """A model whose weights and projection have both been moved by steps."""
    options = flags(input=training_set, vectors=vectors, output=data / "model", steps=10, patience=0, temperature=3)
    assert cli.run(["train", *options]) == 0
    return data / "model"


@pytest.fixture(scope="session")
def sparse_model(data, training_set):
    options = flags(input=training_set, output=data / "sparse-model", l1=0.05, group_strength=0.001)
    assert cli.run(["train-sparse", *options]) == 0
    return data / "sparse-model"


@pytest.fixture(scope="session")
def blend(data, vectors, training_set):
    assert cli.run(["train", *flags(input=training_set, vectors=vectors, output=data / "blend", method="blend")]) == 0
    return data / "blend"


@pytest.fixture(scope="session")
def reuters(sample_data):
    """A word2vec file, gensim's reading of it, and the known tokens of 200 real texts."""
    path = sample_data / "corpora" / "formats" / "word2vec_pre_kv_c"
    vectors = KeyedVectors.load_word2vec_format(path)
    texts = pq.read_table(sample_data / "corpora" / "r8.parquet")["text"][:200].to_pylist()
    return path, vectors, [[word for word in tokenize(text) if word in vectors] for text in texts]
