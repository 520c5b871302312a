from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from swmd_spark.encoders.encoder import Encoder, encode, find_files
from swmd_spark.encoders.opening import open_source
from swmd_spark.encoders.vectors import reopen_vectors
from swmd_spark.encoders.word_cache import WordCache
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import DEFAULT_VECTORS
from swmd_spark.text.lexicon import EVERY_WORD, Lexicon
from swmd_spark.text.vector_source import Found, hash_files


@pytest.mark.download
def test_the_default_encoder_knows_meaning_and_caches_its_words(tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path))
    found = open_source(DEFAULT_VECTORS).lookup(["doctor", "physician", "banana", "swmdzzq", "\U00013000"], Progress())
    assert found.words == ["doctor", "physician", "banana", "swmdzzq"]
    unit = found.vectors / np.linalg.norm(found.vectors, axis=1, keepdims=True)
    assert unit[0] @ unit[1] > 0.5 > 0.2 > unit[0] @ unit[2]

    def refuse(*_):
        raise AssertionError("a cached word was encoded again")

    name = DEFAULT_VECTORS.removeprefix("hf:")
    np.testing.assert_array_equal(
        Encoder(name).run_by(refuse).lookup(["banana"], Progress()).vectors, found.vectors[2:3]
    )


@pytest.mark.download
def test_a_vector_does_not_depend_on_the_other_words_nor_on_where_the_encoder_lies(tmp_path):
    files = find_files(DEFAULT_VECTORS.removeprefix("hf:"))
    for path in files.paths:
        (tmp_path / path.name).symlink_to(path)
    assert open_source(f"hf:{tmp_path}").fingerprint() == open_source(DEFAULT_VECTORS).fingerprint()
    alone, together = (next(encode(files, words)).vectors[0] for words in (["cat"], ["cat", "dog", "unbelievably"]))
    np.testing.assert_array_equal(alone, together)


@pytest.fixture
def both_forms(tmp_path):
    """The default encoder as safetensors, from its publisher, and as ONNX."""
    sources = {
        DEFAULT_VECTORS.removeprefix("hf:"): ("model.safetensors", "tokenizer.json", "config.json"),
        "Xenova/all-MiniLM-L6-v2": ("onnx/model.onnx", "tokenizer.json"),
    }
    folders = [tmp_path / "safetensors", tmp_path / "onnx"]
    for folder, (repository, names) in zip(folders, sources.items(), strict=True):
        folder.mkdir()
        for name in names:
            (folder / name.removeprefix("onnx/")).symlink_to(hf_hub_download(repository, name))
    return folders


@pytest.mark.download
@pytest.mark.parametrize("exact", ["0", "1"])
def test_safetensors_weights_give_the_vectors_and_the_fingerprint_that_onnx_does(both_forms, monkeypatch, exact):
    monkeypatch.setenv("SWMD_EXACT_ENCODER", exact)
    ours, reference = (list(encode(find_files(str(each)), ["cat", "dog", "zzqswmd"])) for each in both_forms)
    for found, expected in zip(ours, reference, strict=True):
        np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-4)
    assert len({open_source(f"hf:{each}").fingerprint() for each in both_forms}) == 1


@pytest.mark.download
def test_a_fingerprint_of_the_files_in_one_form_still_matches_the_other(both_forms):
    """Format 1 stored a hash of the files, and averaged the states whatever the encoder's settings said."""
    safetensors, onnx = both_forms
    source, engine = open_source(f"hf:{onnx}").averaging(), LocalEngine(Progress())
    lexicon = Lexicon(EVERY_WORD, "hf:gone/away", hash_files(source.files))
    lexicon = lexicon.extended(lexicon.look_up(["cat", "dog"], source, Progress()))
    (safetensors / "1_Pooling").mkdir()
    (safetensors / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    reopened = reopen_vectors(engine, lexicon, "model", f"hf:{safetensors}")
    np.testing.assert_allclose(*(each.lookup(["hen"], Progress()).vectors for each in (reopened, source)), atol=1e-4)
    with pytest.raises(InputError, match="does not match"):
        reopen_vectors(engine, replace(lexicon, vectors=lexicon.vectors[::-1]), "model", f"hf:{safetensors}")


def test_a_folder_without_an_encoder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        open_source(f"hf:{tmp_path}")


def test_a_damaged_cache_starts_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path))
    found = Found(["it's"], np.ones((1, 2), np.float32))
    with WordCache("f") as cache:
        cache.write(found)
        assert list(cache.read(["it's", "other"])) == ["it's"]
    (tmp_path / "words" / "f.sqlite").write_bytes(b"not a database" * 100)
    with WordCache("f") as cache:
        cache.write(found)
        assert cache.read(["it's"]) == {}
    with WordCache("f") as cache:
        cache.write(found)
        assert list(cache.read(["it's"])) == ["it's"]
