import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import DEFAULT_VECTORS
from swmd_spark.text.vectors.encoder import Encoder, encode, find_files
from swmd_spark.text.vectors.opening import open_source
from swmd_spark.text.vectors.source import Found
from swmd_spark.text.vectors.word_cache import WordCache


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
    (tmp_path / "model.onnx").symlink_to(files[0])
    (tmp_path / "tokenizer.json").symlink_to(files[1])
    assert open_source(f"hf:{tmp_path}").fingerprint() == open_source(DEFAULT_VECTORS).fingerprint()
    alone, together = (next(encode(files, words)).vectors[0] for words in (["cat"], ["cat", "dog", "unbelievably"]))
    np.testing.assert_allclose(alone, together, atol=1e-6)


@pytest.mark.download
def test_safetensors_weights_give_what_onnx_does(tmp_path):
    name = DEFAULT_VECTORS.removeprefix("hf:")
    for file in ("model.safetensors", "tokenizer.json", "config.json"):
        (tmp_path / file).symlink_to(hf_hub_download(name, file))
    ours, reference = (list(encode(find_files(each), ["cat", "dog", "zzqswmd"])) for each in (str(tmp_path), name))
    for found, expected in zip(ours, reference, strict=True):
        np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-4)


def test_a_folder_without_an_encoder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"tokenizer\.json"):
        open_source(f"hf:{tmp_path}")


def test_a_damaged_cache_is_only_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path))
    found = Found(["it's"], np.ones((1, 2), np.float32))
    with WordCache("f") as cache:
        cache.write(found)
        assert list(cache.read(["it's", "other"])) == ["it's"]
    (tmp_path / "words" / "f.sqlite").write_bytes(b"not a database" * 100)
    with WordCache("f") as cache:
        cache.write(found)
        assert cache.read(["it's"]) == {}
