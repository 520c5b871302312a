import pytest

from swmd_spark.documents.inputs import read_documents
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.progress import Progress
from swmd_spark.settings.inputs import ReadSettings


@pytest.fixture(params=["local", "spark"])
def engine(request):
    spark = request.param == "spark" and request.getfixturevalue("spark")
    with SparkEngine(Progress(), spark) if spark else LocalEngine(Progress()) as engine:
        yield engine


@pytest.fixture
def read(engine):
    def rows(location, *columns, where=None, **settings):
        found = read_documents(engine, "input", str(location), where, ReadSettings(**settings)).rows
        table = found.select(*columns or ("id", "label", "content")).collect()
        return sorted(zip(*table.to_pydict().values(), strict=True), key=str)

    return rows
