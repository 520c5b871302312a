import contextlib
import gzip
import hashlib
import json
import os
import sys
import unicodedata

import msgpack
import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given, settings
from hypothesis import strategies as st

from swmd_spark.encoders.opening import open_source
from swmd_spark.encoders.spacy import string_key
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text import vector_source as source
from swmd_spark.text.lexicon import Lexicon, TextRules
from tests.commands import write_parquet

TEXT = "2 3\ncat 1 2.5 -3e-1\nnaïve 4 5 6\n"
VALUES = np.array([[1, 2.5, -0.3], [4, 5, 6]], np.float32)
BINARY = b"2 3\ncat " + VALUES[0].tobytes() + "\nnaïve ".encode() + VALUES[1].tobytes()


def read(tmp_path, content, words=("cat", "dog", "naïve"), progress=None):
    path = tmp_path / "vectors"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_source(str(path)).lookup(words, progress or Progress())


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT[4:],
        TEXT.rstrip(),
        TEXT.replace("\n", " \r\n") + "\r\n",
        TEXT.replace(" ", "\t"),
        TEXT.replace(" ", "  "),
        TEXT[4:] + ". . . 7 8 9\n",
        TEXT.replace("cat", "CAT"),
        unicodedata.normalize("NFD", TEXT),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        gzip.compress(TEXT.encode()),
        BINARY,
        BINARY + b"\n",
        BINARY.replace(b"\nna", b"na"),
        gzip.compress(BINARY),
    ],
    ids=lambda _: "",
)
def test_every_spelling_of_a_file_gives_the_same_vectors(tmp_path, content):
    found = read(tmp_path, content)
    assert found.words == ["cat", "naïve"]
    np.testing.assert_array_equal(found.vectors, VALUES)


def test_an_exact_spelling_beats_an_earlier_one_in_another_case(tmp_path):
    found = read(tmp_path, "Apple 1 1\napple 2 2\napple 3 3\nparis 4 4\n", ["apple", "Apple", "Paris"])
    assert found.vectors[:, 0].tolist() == [2, 1, 4]


def test_words_that_are_not_utf8_are_read_and_counted(tmp_path):
    progress = Progress()
    assert read(tmp_path, TEXT.encode("cp1252"), progress=progress).words == ["cat", "naïve"]
    assert progress.warnings[0].startswith("1 words")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("2 3", "5 3"), "claims 5 words on line 1, but has 2 and ends at line 3"),
        (TEXT.replace("2 3", "1 3"), "claims 1 words"),
        (TEXT.replace(" 6", ""), "2 numbers on line 3"),
        (TEXT.replace(" 2.5", ""), "2 numbers on line 2"),
        (TEXT.replace(" 6", " 6 7"), "4 numbers on line 3"),
        (TEXT[4:] + "unwanted 1 x 3\n", "not a finite number on line 3"),
        (TEXT.replace("2.5", "nan"), "not a finite number on line 2"),
        (TEXT.replace("2.5", "1e99"), "not a finite number on line 2"),
        (BINARY[:-3], "record 2"),
        (gzip.compress(TEXT.encode())[:-12], "cannot be read"),
        ("9 999999999\n", "dimensions"),
        ("id,text\n1,hello there\n", "not a vector file"),
        ("", "not a vector file"),
        (b"\xba\x16\x4f\x2f\x0c\x00\x00\x00", r"\.vec"),
        (b"PAR1 and no more", "cannot be read"),
    ],
    ids=lambda _: "",
)
def test_a_damaged_file_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@settings(max_examples=300)
@given(st.sampled_from([TEXT.encode(), BINARY]), st.integers(0, 40), st.integers(0, 6), st.binary(max_size=6))
def test_any_corruption_gives_finite_vectors_or_a_refusal(tmp_path, content, at, removed, inserted):
    with contextlib.suppress(InputError):
        found = read(tmp_path, content[:at] + inserted + content[at + removed :])
        assert np.isfinite(found.vectors).all()
        assert len(found.words) == len(found.vectors)


def test_parquet_vectors(tmp_path):
    path = write_parquet(tmp_path / "v", Word=["cat", "naïve"], VECTOR=VALUES.tolist())
    np.testing.assert_array_equal(open_source(str(path)).lookup(["cat", "naïve", "x"], Progress()).vectors, VALUES)
    with pytest.raises(InputError, match="row 2"):
        open_source(str(write_parquet(path, word=["a", "b"], vector=[[1.0, 2.0], [1.0]]))).lookup(["a"], Progress())
    with pytest.raises(InputError, match="need the columns"):
        open_source(str(write_parquet(path, word=["a"], values=[[1.0]]))).lookup(["a"], Progress())


def test_a_spacy_model_as_a_folder_or_an_installed_package(tmp_path, monkeypatch):
    assert string_key("coffee") == 3197928453018144401  # the example in spaCy's documentation
    vocabulary = tmp_path / "xx_toy" / "xx_toy-1.0" / "vocab"
    vocabulary.mkdir(parents=True)
    (tmp_path / "xx_toy" / "__init__.py").touch()
    with (vocabulary / "vectors").open("wb") as file:
        np.save(file, VALUES)
    (vocabulary / "key2row").write_bytes(msgpack.packb({string_key("iPhone"): 1, 432: 0}))
    (vocabulary / "strings.json").write_text(json.dumps(["iPhone", "other"]))
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    for spec in ("xx_toy", str(tmp_path / "xx_toy"), str(vocabulary.parent)):
        found = open_source(spec).lookup(["number", "iphone", "other"], Progress())
        assert found.words == ["number", "iphone"]
        np.testing.assert_array_equal(found.vectors, VALUES)


def test_a_zero_vector_is_unknown_only_when_lengths_are_normalised(tmp_path):
    (tmp_path / "v").write_text("sun 0 0\nmoon 3 4\n")
    source = open_source(str(tmp_path / "v"))
    unit, raw = (
        Lexicon(TextRules(frozenset(), 9, normalize), "", "").look_up(["moon", "sun"], source, Progress())
        for normalize in (True, False)
    )
    assert (unit.words, raw.words) == (["moon"], ["moon", "sun"])
    np.testing.assert_allclose(unit.vectors, [[0.6, 0.8]])


def test_public_samples_equal_gensim(sample_data):
    refused = {"pretrained.vec": "claims 3 words", "cp852_fasttext.bin": r"\.vec"}
    for path in sorted((sample_data / "corpora" / "formats").iterdir()):
        if path.name in refused:
            with pytest.raises(InputError, match=refused[path.name]):
                open_source(str(path)).lookup(["a"], Progress())
            continue
        expected = KeyedVectors.load_word2vec_format(
            path, binary=path.suffix == ".bin", no_header="glove" in path.name, unicode_errors="replace"
        )
        words = [word for word in expected.index_to_key if word and "\ufffd" not in word]
        found = open_source(str(path)).lookup(words, Progress())
        assert found.words == words, path.name
        np.testing.assert_array_equal(found.vectors, expected[words])


def test_a_large_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_SLOW_TO_HASH", 0)
    (path := tmp_path / "vectors").write_bytes(b"one")
    first = source.hash_files([path])
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert source.hash_files([path]) == first
    path.write_bytes(b"two")
    os.utime(path, ns=(0, 0))
    assert source.hash_files([path]) == hashlib.sha256(hashlib.sha256(b"two").digest()).hexdigest() != first
