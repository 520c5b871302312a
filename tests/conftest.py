import os
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from swmd_spark.app import cli
from swmd_spark.text.words import tokenize
from tests.commands import OnBothEngines, OnOneEngine, flags
from tests.toy import SKY, topic_vectors, write_topics, write_vectors

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime before the package does

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--both-engines", action="store_true", help="also run on Spark the tests marked slow_on_spark")


def pytest_collection_modifyitems(items):
    """Start the files with slow tests first, so that two workers end at about the same time."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def _one_thread_a_library():
    """OpenMP's threads spin, and would take the other worker's core."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def sample_data():
    """The folder of public sample files, with `corpora/` and `oracles/` in it."""
    folder = Path(os.environ.get("SWMD_TEST_DATA") or Path(__file__).parents[2] / "shared")
    if not (folder / "corpora").is_dir():
        pytest.skip("the public sample files are absent; set SWMD_TEST_DATA to a folder that has corpora/")
    return folder


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("vectors") / "topics.vec", topic_vectors())


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One embedded Spark, which does not retry tasks. Commands that run in this process use it too."""
    from swmd_spark.engine.spark.session import start_session

    conf = {
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.codegen.wholeStage": "false",  # on a few rows, compiling costs more than it saves
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.constraintPropagation.enabled": "false",
        "spark.broadcast.compress": "false",
    }
    session = start_session("tests", "local[2]", conf, verbose=False)
    yield session
    session.stop()


@pytest.fixture
def swmd(request, capsys, tmp_path, tmp_path_factory):
    """Run a command on both engines, which must agree: `swmd("train", input=path, no_normalize=True)`."""
    if request.node.get_closest_marker("slow_on_spark") and not request.config.getoption("--both-engines"):
        return request.getfixturevalue("locally")
    request.getfixturevalue("spark")
    return OnBothEngines(capsys, tmp_path, tmp_path_factory.mktemp("twins"))


@pytest.fixture
def locally(capsys, tmp_path):
    """Run a command on the local engine alone, where no step that the engines run is at stake."""
    return OnOneEngine("local", capsys, tmp_path)


@pytest.fixture
def on_spark(spark, capsys, tmp_path):
    return OnOneEngine("spark", capsys, tmp_path)


@pytest.fixture(params=["locally", "on_spark"])
def on_each(request):
    """Run the test once for each engine."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def browser():
    from tests.browser import chromium

    with chromium() as started:
        yield started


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
    assert cli.run(["train", "--method", "swmd", *options]) == 0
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
    from gensim.models import KeyedVectors

    path = sample_data / "corpora" / "formats" / "word2vec_pre_kv_c"
    vectors = KeyedVectors.load_word2vec_format(path)
    texts = pq.read_table(sample_data / "corpora" / "r8.parquet")["text"][:200].to_pylist()
    return path, vectors, [[word for word in tokenize(text) if word in vectors] for text in texts]
