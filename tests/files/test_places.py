import pytest

from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.files.places import LocalPlace


@pytest.fixture(params=["local", "hadoop"])
def root(request, tmp_path, spark):
    return LocalPlace(tmp_path) if request.param == "local" else HadoopPlace(spark.sparkContext, f"file:{tmp_path}")


def test_files_are_written_listed_and_read(root):
    for name in ("a/one.txt", "a/b/two.txt", "a/.hidden"):
        (root / name).write(name.encode())
    assert [(name, entry.size) for name, entry in (root / "a").files()] == [("b/two.txt", 11), ("one.txt", 9)]
    assert [entry.place.read(3) for entry in (root / "*/*.txt").matches()] == [b"a/o"]
    assert root.holds(root / "a/b")
    assert not (root / "a").holds(root / "ab")


def test_a_move_never_replaces_or_enters_an_existing_folder(root):
    (root / "a/x").write(b"a")
    (root / "b/x").write(b"b")
    assert not (root / "a").move(root / "b")
    assert (root / "a").move(root / "c")
    assert {name: entry.place.read() for name, entry in root.files()} == {"b/x": b"b", "c/x": b"a"}
