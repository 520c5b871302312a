"""An encoder as a source of word vectors, and finding it again for a saved folder."""

from dataclasses import replace

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from swmd_spark.encoders.encoder import EncoderVectors, precision_of
from swmd_spark.encoders.inference import encode
from swmd_spark.encoders.opening import open_source
from swmd_spark.encoders.vectors import reopen_vectors
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import DEFAULT_VECTORS
from swmd_spark.text.lexicon import EVERY_WORD, Lexicon
from swmd_spark.text.vector_source import hash_files
from tests.encoders.test_bert import write_bert
from tests.encoders.test_hub import STATES, write_encoder

FORMAT_2_FINGERPRINT = "46c92c7f94be6331c6f28914129cc8d4fc83afb8aa8ac7251b0197de7a5617b6"  # of the default encoder


def reopen(lexicon, moved=None):
    with LocalEngine(Progress()) as engine:
        return reopen_vectors(engine, lexicon, "model", moved)


def lexicon_of(source, fingerprint):
    lexicon = Lexicon(EVERY_WORD, source.spec, fingerprint)
    return lexicon.extended(lexicon.look_up(["cat", "dog"], source, Progress()))


@pytest.mark.download
def test_the_default_encoder_knows_meaning_and_a_word_does_not_depend_on_the_others():
    source = open_source(DEFAULT_VECTORS)
    found = source.lookup(["doctor", "physician", "banana", "swmdzzq", "\U00013000"], Progress())
    assert found.words == ["doctor", "physician", "banana", "swmdzzq"]
    unit = found.vectors / np.linalg.norm(found.vectors, axis=1, keepdims=True)
    assert unit[0] @ unit[1] > 0.5 > 0.2 > unit[0] @ unit[2]
    np.testing.assert_array_equal(source.lookup(["swmdzzq"], Progress()).vectors[0], found.vectors[3])


@pytest.mark.download
def test_a_folder_of_format_2_finds_the_default_encoder_in_float32():
    encoder = next(EncoderVectors.candidates(DEFAULT_VECTORS, FORMAT_2_FINGERPRINT))
    assert encoder.fingerprint() == FORMAT_2_FINGERPRINT
    assert encoder.encoder_files.precision == "float32"


def test_words_are_made_of_their_tokens_and_each_token_is_encoded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path / "cache"))
    folder = write_encoder(tmp_path / "encoder")
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "cat": 1, "k": 2, "##1": 3, "##22": 4}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    encoded = []
    source = open_source(f"hf:{folder}").run_by(lambda files, rows: encoded.extend(rows) or encode(files, rows))
    for _ in range(2):
        found = source.lookup(["k122", "k221", "dog", "k"], Progress())
    assert sorted(encoded) == [(2,), (3,), (4,)]
    assert found.words == ["k122", "k221", "k"]
    weights = np.array([[1, 2**-0.5, 2 * 3**-0.5], [1, 3**-0.5, 2 * 2**-0.5], [1, 0, 0]])
    expected = weights @ STATES[2:] / weights.sum(axis=1, keepdims=True) - STATES[1]  # cat is the only reference word
    np.testing.assert_allclose(found.vectors, expected, atol=1e-6)

    monkeypatch.setattr("swmd_spark.encoders.encoder._LARGEST_MONOLINGUAL_VOCABULARY", 4)
    whole = source.lookup(["k122"], Progress())
    assert encoded[3:] == [(2, 3, 4)]
    np.testing.assert_allclose(whole.vectors[0], STATES[2:].mean(axis=0) - STATES[1], atol=1e-6)


@pytest.mark.parametrize(("asked", "precision"), [("auto", "int8"), ("float32", "float32")])
def test_a_saved_folder_keeps_its_precision_wherever_the_encoder_lies(tmp_path, asked, precision):
    source = open_source(f"hf:{write_bert(tmp_path / 'first')}", asked)
    lexicon = lexicon_of(source, source.fingerprint())
    assert precision_of(lexicon.fingerprint) == precision
    moved = (tmp_path / "first").rename(tmp_path / "second")
    assert reopen(lexicon) is None
    assert reopen(lexicon, f"hf:{moved}").encoder_files.precision == precision
    with pytest.raises(InputError, match="does not match"):
        reopen(lexicon, f"hf:{write_encoder(tmp_path / 'other')}")


def test_format_1_averaged_whatever_the_settings_said_and_is_matched_by_its_vectors(tmp_path):
    source = open_source(f"hf:{write_encoder(tmp_path / 'plain')}")
    lexicon = lexicon_of(source, hash_files(source.files))
    moved = f"hf:{write_encoder(tmp_path / 'moved', pooling_mode_max_tokens=True)}"
    found = reopen(lexicon, moved).lookup(["query"], Progress())
    np.testing.assert_allclose(found.vectors[0], (STATES[2] - STATES[2:].mean(axis=0)) / 2, atol=1e-6)
    with pytest.raises(InputError, match="does not match"):
        reopen(replace(lexicon, vectors=lexicon.vectors[::-1]), moved)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_cut_file_is_named(tmp_path, name):
    path = write_bert(tmp_path) / name
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match=f"{name} cannot be used.*get it again"):
        open_source(f"hf:{tmp_path}").lookup(["cat"], Progress())
