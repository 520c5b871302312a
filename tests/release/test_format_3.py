"""The saved samples of format 3 open, and give the answers that they gave when they were made.

They name the tiny encoder beside them by a relative path. The tests of `link` and `search` open the other two.
"""

import shutil
from itertools import permutations
from pathlib import Path

import pytest

from swmd_spark import local
from tests.commands import write_parquet

SAMPLES = Path(__file__).parents[1] / "samples" / "format-3"
TEXTS = ["my red coat hat", "old rice big sock", "the new bus taxi"]


def about(*values):
    """int8 rounds differently on other kinds of processor."""
    return pytest.approx(list(values), abs=0.04)


@pytest.fixture
def queries(tmp_path, monkeypatch):
    monkeypatch.chdir(SAMPLES)
    features = {"place": ["shop", "shop", "cafe"], "amount": [31, 20, 9]}
    return write_parquet(tmp_path / "queries.parquet", id=[1, 2, 3], text=TEXTS, **features)


def predictions(locally, model, queries, **options):
    return locally("predict", model=model, input=queries, **options).table("predictions").to_pydict()


def test_a_cascade_with_feature_columns(locally, queries):
    found = predictions(locally, "features-model", queries, max_error=0.05)
    assert found["prediction"] == ["shirt", "shirt", "lunch"]
    assert found["stage"] == ["quick", "full", "full"]
    assert found["confidence"] == about(1, 0.951, 0.995)
    assert found["novelty"] == about(0.426, 0.246, 0.857)
    assert found["accepted"] == [True, True, True]


def test_a_tuned_encoder(locally, queries, tmp_path):
    marked = write_parquet(tmp_path / "marked.parquet", id=[1, 2], text=["my red coat ?", "my red coat !"])
    found = predictions(locally, "tuned-model", marked)
    assert found["prediction"] == ["asks", "shouts"]
    assert found["confidence"] == about(1, 1)
    assert found["novelty"] == about(0.519, 0.607)


def test_a_model_from_descriptions_alone(locally, queries):
    found = predictions(locally, "first-model", queries)
    assert found["prediction"] == ["shirt", "lunch", "train"]
    assert found["confidence"] == about(1, 0.948, 0.937)
    assert found["calibrated"] == [False, False, False]


def test_a_class_with_no_rows(locally, queries):
    found = predictions(locally, "new-class-model", queries)
    assert found["prediction"] == ["shirt", "lunch", "train"]
    assert found["confidence"] == about(0.999, 0.925, 0.776)
    assert found["novelty"] == about(0.506, 0.636, 1)


def test_a_calibrated_sparse_model(locally, queries):
    found = predictions(locally, "sparse-model", queries)
    assert found["prediction"] == ["shirt", "lunch", "shirt"]
    assert found["confidence"] == about(0.966, 0.684, 0.666)
    assert found["novelty"] == about(0.283, 0.942, 0.836)


@pytest.mark.parametrize("model", ["features-model", "sparse-model"])
def test_the_record_of_ordinary_rows_shows_drift(locally, queries, tmp_path, model):
    names = ["".join(letters) for letters in permutations("vwxyz")][:60]
    texts = [f"zebra soup {name}a {name}b {name}c" for name in names]
    batch = write_parquet(tmp_path / "batch.parquet", text=texts, place=["cafe"] * 60, amount=[9] * 60)
    moved = locally("predict", model=model, input=batch).summary["drift"]["moved"]
    assert {"unseen_words", "surging_words"} <= {each["signal"] for each in moved}


@pytest.mark.parametrize("model", ["features-model", "tuned-model", "first-model", "new-class-model"])
def test_a_model_that_is_saved_again_has_all_its_tables(queries, tmp_path, model):
    local.SupervisedWMD.load(model).save(tmp_path / "again")
    assert {path.name for path in Path(model).iterdir()} <= {path.name for path in (tmp_path / "again").iterdir()}


def test_an_index_with_an_addition_and_a_deletion_is_searched_and_compacted(locally, queries, tmp_path):
    index = shutil.copytree("index", tmp_path / "index")
    assert len(local.Index.open(index)) == 81
    before = locally("neighbors", index=index, queries=queries, k=1).table("neighbors").to_pydict()
    assert before["neighbor_id"] == [2, 78, 19]
    assert before["neighbor_place"] == ["shop", "cafe", "shop"]
    assert before["distance"] == about(0.607, 1.067, 1.195)
    locally("index", output=index, compact=True)
    assert locally("neighbors", index=index, queries=queries, k=1).table("neighbors").to_pydict() == before
