"""With many classes, probabilities are computed a few rows at a time, and never kept."""

import pandas as pd
import pytest

from swmd_spark.classify import classifier
from swmd_spark.classify.model_folder import read_model
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.storage.manifest import SavedFolder


@pytest.mark.slow_on_spark
def test_the_answers_are_those_of_few_classes(swmd, locally, monkeypatch, tmp_path, blend, test_set):
    expected = locally("predict", model=blend, input=test_set, output=tmp_path / "few")
    monkeypatch.setattr("swmd_spark.classify.model._MOST_CACHED_CLASSES", 2)
    monkeypatch.setattr(classifier, "_CELLS_AT_ONCE", 20)
    found = swmd("predict", model=blend, input=test_set)
    pd.testing.assert_frame_equal(found.table("predictions").to_pandas(), expected.table("predictions").to_pandas())

    with LocalEngine(Progress()) as engine:
        model = read_model(engine, SavedFolder(engine.locate(str(blend)), "model"))
        result = model.classify(engine, of_contents(engine, ["art1 art2"] * 20))
        assert "probabilities" not in result.rows.types
        assert max(map(len, result.answers(engine).collect().to_batches())) == 20 // 3
