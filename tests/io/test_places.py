import random

import pytest

from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.errors import SwmdError
from swmd_spark.io.places import PIECE_BYTES, LocalPlace


@pytest.fixture(params=["local", "hadoop"])
def root(request, tmp_path, spark):
    return LocalPlace(tmp_path) if request.param == "local" else HadoopPlace(spark, f"file:{tmp_path}")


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


def test_a_large_file_passes_in_pieces(root):
    content = b"\\n\r\n\\\\\0\x85" + random.Random(0).randbytes(PIECE_BYTES)
    (root / "large").write(content)
    (root / "empty").write(b"")
    assert [len(piece) for piece in (root / "large").pieces()] == [PIECE_BYTES, 8]
    assert [(root / "large").read(limit) for limit in (-1, 0, 9)] == [content, b"", content[:9]]
    assert (root / "large").read(PIECE_BYTES + 1) == content[:-7]
    assert (root / "empty").read() == b""


def test_a_call_that_py4j_repeats_loses_no_bytes_in_silence(spark, tmp_path, monkeypatch):
    client = spark.sparkContext._gateway._gateway_client
    file, send = HadoopPlace(spark, f"file:{tmp_path}/file"), client.send_command

    def repeating(method):
        def send_command(command, *arguments, **options):
            if f"\n{method}\n" in command:
                send(command, *arguments, **options)
            return send(command, *arguments, **options)

        monkeypatch.setattr(client, "send_command", send_command)

    repeating("write")
    with pytest.raises(SwmdError, match=r"6 bytes of .* were written, and not 3"):
        file.write(b"abc")
    repeating("copyLarge")
    with pytest.raises(SwmdError, match=r"4 bytes of .* were read, and not 2"):
        file.read(2)
