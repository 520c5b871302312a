import os
import shlex
import subprocess

import pytest

from swmd_spark.engine.spark import java

pytestmark = pytest.mark.skipif("sharing" not in java._banner(java._java()), reason="this Java cannot archive classes")
RECORD, USE = "-XX:ArchiveClassesAtExit", "-XX:SharedArchiveFile"


@pytest.fixture
def jars(tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path / "a cache"))
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / "spark.jar").touch()
    return tmp_path / "jars"


def run(jars, may_record=True):
    """Start a JVM as Spark would, and return what it was asked to do."""
    with java.class_archive(jars, may_record=may_record) as options:
        subprocess.run([java._java(), *shlex.split(options), "--list-modules"], capture_output=True, check=True)
    return options and shlex.split(options)[0].partition("=")[0]


def cached(jars, pattern):
    (path,) = jars.parent.rglob(pattern)
    path.chmod(0o644)
    return path


def test_the_second_run_records_and_later_ones_use_the_archive(jars):
    assert [run(jars), run(jars, may_record=False), run(jars)] == ["", "", RECORD]
    assert [run(jars, may_record=False), run(jars)] == [USE, USE]


def test_new_jars_get_a_new_archive_in_place_of_the_old(jars):
    assert [run(jars) for _ in range(3)] == ["", RECORD, USE]
    os.utime(jars / "spark.jar", (1, 1))
    assert [run(jars) for _ in range(3)] == ["", RECORD, USE]
    assert cached(jars, "*.jsa")


def test_a_cut_archive_is_not_used_and_is_made_again_later(jars):
    assert [run(jars) for _ in range(3)] == ["", RECORD, USE]
    os.truncate(cached(jars, "*.jsa"), 5000)
    assert run(jars) == ""
    os.utime(cached(jars, "*.due"), (1, 1))
    assert [run(jars), run(jars)] == [RECORD, USE]


def test_a_draft_without_its_header_is_not_used(jars):
    assert [run(jars), run(jars)] == ["", RECORD]
    cached(jars, "*.draft").write_bytes(bytes(5000))
    assert run(jars) == ""


def test_a_draft_is_left_alone_while_its_process_lives(jars):
    run(jars)
    with java.class_archive(jars, may_record=True) as options:
        subprocess.run([java._java(), *shlex.split(options), "--list-modules"], check=True)
        lingering = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with lingering:
        assert run(jars) == ""
    assert run(jars) == USE
