"""The mapped files of an index are derived data: no damage to them may change a result."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from swmd_spark.engine.local import LocalEngine
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace
from swmd_spark.local import Index
from swmd_spark.progress import Progress
from swmd_spark.search.segment import Segment
from swmd_spark.storage import manifest, mapped
from swmd_spark.transport import lists
from tests.toy import topic_documents

QUERIES = ["art1 sea2 seanew", "law3 filler4 filler4"]


@pytest.fixture
def folder(tmp_path, vectors, monkeypatch):
    """An index with inverted lists, whose files are treated as large ones."""
    monkeypatch.setattr(lists, "FEWEST_DOCUMENTS", 10)
    monkeypatch.setattr(mapped, "_LEAST_MAPPED", 1)
    monkeypatch.setattr(mapped, "_LARGE_BYTES", 1)
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path / "cache"))
    texts = topic_documents(60, 0)["text"].to_pylist()
    Index.create(tmp_path / "index", texts, range(60), columns={"n": range(60)}, vectors=vectors)
    return tmp_path / "index"


def answers(folder):
    return Index.open(folder).search(QUERIES, 5, where="n > 3")


def flip(file, position):
    content = bytearray(file.read_bytes())
    content[position] ^= 0x40
    file.unlink()
    file.write_bytes(content)


def as_format_2(folder):
    """Take away every checksum of the blocks, as a large index of format 2 has none."""
    content = json.loads((folder / "manifest.json").read_text())
    content["details"]["checksums"] = False
    words = "words/part-00000.bin"
    content["files"][words]["sha256"] = manifest._file_digest(LocalPlace(folder / words))
    (folder / "manifest.json").write_text(
        json.dumps(manifest.manifest_of("index", content["details"], content["files"]))
    )


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("table", ["blocks", "words"])
@pytest.mark.filterwarnings("ignore:The search arrays")
def test_a_damaged_byte_changes_no_answer_and_compaction_mends_it(folder, tmp_path, table, has_checksums, recwarn):
    if not has_checksums:
        as_format_2(folder)
    expected = answers(folder)
    assert not recwarn
    size = (folder / table / "part-00000.bin").stat().st_size
    for position in [0, 9, 30, *np.random.default_rng(0).integers(size, size=5)]:
        copy = shutil.copytree(folder, tmp_path / f"copy-{position}")
        flip(copy / table / "part-00000.bin", position)
        assert answers(copy) == expected
    Index.open(copy).compact()
    recwarn.clear()
    assert answers(copy) == expected
    assert not recwarn


@pytest.mark.parametrize("harm", [lambda file: flip(file, 2000), lambda file: os.truncate(file, 100), os.remove])
def test_the_commands_warn_and_a_compacted_index_is_compacted_again(folder, locally, test_set, harm):
    locally("index", compact=True, output=folder)
    sound = locally("neighbors", queries=test_set, index=folder)
    harm(folder / "appends/000001/blocks/part-00000.bin")
    damaged = locally("neighbors", queries=test_set, index=folder)
    locally("index", compact=True, output=folder)
    mended = locally("neighbors", queries=test_set, index=folder)
    assert sound.table("neighbors") == damaged.table("neighbors") == mended.table("neighbors")
    warned = ["--compact" in str(result.summary["warnings"]) for result in (sound, damaged, mended)]
    assert warned == [False, True, False]


def test_a_released_block_with_context_equals_one_that_is_built_again():
    sample = Path(__file__).parents[1] / "samples/format-2/changed-index"
    index = StoredIndex.open(LocalPlace(sample))
    segment = index.segments[0]
    block = mapped.MappedFile.open(segment.saved.parts("blocks")[0])
    assert segment._equals_rebuilt(index.distance.metric, index.types(LocalEngine(Progress())), 0, block)


def test_a_large_file_is_checked_once_a_day(folder, tmp_path, monkeypatch):
    as_format_2(folder)
    answers(folder)
    monkeypatch.setattr(Segment, "_equals_rebuilt", lambda *_: pytest.fail("the block was built again"))
    monkeypatch.setattr(mapped.MappedFile, "_checksum", b"as if the disk had changed a bit")
    answers(folder)
    for record in (tmp_path / "cache/checked").iterdir():
        os.utime(record, (0, 0))
    with pytest.warns(UserWarning, match="damaged"):
        answers(folder)
