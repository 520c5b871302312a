"""The saved samples of format 2 open, with the text rules that they were built with."""

from pathlib import Path

import numpy as np
import pytest

from swmd_spark import local
from tests.commands import write_parquet
from tests.encoders.test_hub import write_encoder
from tests.toy import write_vectors

SAMPLES = Path(__file__).parents[1] / "samples" / "format-2"
# The samples hold `T-shirt` (a), `shirt` (b) and `lunch` (c). The index has had 😍 (d) added.
SHOP = {"shirt": (0, 7), "t-shirt": (0, 9), "not": (0, 0), "😍": (3, 4), "2.5": (6, 8), "lunch": (4, 0)}


@pytest.fixture
def shop(tmp_path):
    return write_vectors(tmp_path / "moved.vec", SHOP)


def write_shop_encoder(folder):
    pieces = ["[UNK]", "[CLS]", "shirt", "t", "lunch", "not"]
    return write_encoder(folder, np.sin(np.arange(6 * 64).reshape(6, 64) ** 2).astype(np.float32), pieces)


@pytest.fixture
def at_home(tmp_path, monkeypatch):
    """The samples with context name their vectors and their encoder by relative paths."""
    monkeypatch.chdir(tmp_path)
    write_vectors(Path("shop.vec"), SHOP)
    write_shop_encoder(Path("encoder"))
    return write_parquet(tmp_path / "queries.parquet", id=[1, 2], text=["shirt lunch shirt", "lunch not 2.5"])


def test_the_index(swmd, shop, tmp_path):
    queries = write_parquet(tmp_path / "queries.parquet", id=["q"], text=["isn't"])
    found = swmd("neighbors", index=SAMPLES / "index", queries=queries, moved_vectors=shop)
    assert found.rows("neighbors", "neighbor_id", "distance") == [("a", 9), ("b", 7), ("c", 4), ("d", 5)]


def test_the_blend_and_its_sparse_part(shop):
    blend = local.SupervisedWMD.load(SAMPLES / "blend-model", moved_vectors=shop)
    sparse = local.GroupLassoClassifier.load(SAMPLES / "blend-model/sparse")
    assert list(sparse.words_) == ["lunch", "shirt", "t", "t-shirt"]
    assert blend.distance("t-shirt", "shirt") == pytest.approx(0.0679656, rel=1e-5)
    assert list(blend.predict_proba(["a t-shirt for 2.5", "lunch 😍"])[:, 0]) == pytest.approx(
        [0.990316, 0.0145209], rel=1e-4
    )


def test_a_blend_with_context_and_its_record_of_held_out_rows(locally, at_home):
    found = locally("predict", model=SAMPLES / "context-model", input=at_home, max_error=0.1)
    assert found.rows("predictions", "id", "prediction", "accepted", "confidence", "novelty") == [
        (1, "wear", True, pytest.approx(0.98676, abs=1e-3), pytest.approx(0.9217, abs=5e-3)),
        (2, "eat", True, pytest.approx(1, abs=1e-3), pytest.approx(0.5696, abs=5e-3)),
    ]


def test_a_mapped_index_with_context_a_kept_column_and_deleted_rows(locally, at_home):
    found = locally("neighbors", index=SAMPLES / "changed-index", queries=at_home, k=1)
    assert found.rows("neighbors", "neighbor_id", "neighbor_shop", "distance") == [
        (54, "north", pytest.approx(0.29237, abs=1e-3)),
        (72, "north", pytest.approx(0.17318, abs=1e-3)),
    ]


def test_a_model_of_several_labels_and_one_of_none(locally, at_home):
    tagged = locally("predict", model=SAMPLES / "tags-model", input=at_home)
    assert tagged.rows("predictions", "id", "prediction") == [(1, ["lunch", "shirt"]), (2, ["lunch"])]
    found = locally("distances", model=SAMPLES / "idf-model", input=at_home)
    assert found.rows("distances", "distance") == [(pytest.approx(30.34254, rel=1e-5),)]


def test_a_model_of_pairs_and_its_threshold(locally, at_home, tmp_path):
    pairs = write_parquet(
        tmp_path / "pairs.parquet",
        left_text=["shirt lunch shirt", "shirt lunch shirt"],
        right_text=["t-shirt lunch shirt", "lunch not 2.5"],
        label=[True, False],
    )
    found = locally("evaluate", model=SAMPLES / "pairs-model", pairs=pairs)
    distances = sorted(distance for (distance,) in found.rows("distances", "distance"))
    assert distances == pytest.approx([0.03831835, 0.82377772], rel=1e-5)
    assert found.summary["metrics"]["threshold"] == pytest.approx(0.67765253)
