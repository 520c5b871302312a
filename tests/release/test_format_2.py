"""The saved samples of format 2 open, with the text rules that they were built with."""

from pathlib import Path

import pytest

from swmd_spark import local
from tests.commands import write_parquet
from tests.toy import write_vectors

SAMPLES = Path(__file__).parents[1] / "samples" / "format-2"
# The samples hold `T-shirt` (a), `shirt` (b) and `lunch` (c). The index has had 😍 (d) added.
SHOP = {"shirt": (0, 7), "t-shirt": (0, 9), "not": (0, 0), "😍": (3, 4), "2.5": (6, 8), "lunch": (4, 0)}


@pytest.fixture
def shop(tmp_path):
    return write_vectors(tmp_path / "moved.vec", SHOP)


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
