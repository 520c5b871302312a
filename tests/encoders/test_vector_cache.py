import numpy as np
import pytest

from swmd_spark.encoders.opening import open_source
from swmd_spark.encoders.vector_cache import VectorCache
from tests.encoders.test_hub import write_encoder

WORDS = [f"confidential{number}" for number in range(3000)]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 256)).astype(np.float32)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("SWMD_CACHE_DIR", str(tmp_path))
    return tmp_path / "vectors" / "words.sqlite"


def test_the_cache_is_private_holds_no_text_and_keeps_encoders_apart(path):
    VectorCache("words", "one", np.float32).write(WORDS, VECTORS)
    assert b"confidential" not in path.read_bytes()
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    found = VectorCache("words", "one", np.float32).read([*WORDS, "other"])
    np.testing.assert_array_equal([found.pop(word) for word in WORDS], VECTORS)
    assert found == VectorCache("words", "another", np.float32).read(WORDS) == {}


@pytest.mark.parametrize("seed", range(12))
def test_damage_anywhere_never_gives_a_wrong_vector_and_heals(path, seed):
    cache = VectorCache("words", "one", np.float32)
    words = WORDS[:200]
    cache.write(words, VECTORS[:200])
    content = np.fromfile(path, np.uint8)
    random = np.random.default_rng(seed)
    content[random.integers(len(content), size=3**seed // 20 + 5)] ^= 0x10
    content.tofile(path)
    found = cache.read(words)
    assert len(found) < 200
    assert all((vector == VECTORS[WORDS.index(word)]).all() for word, vector in found.items())
    for _ in range(2):  # the first may only find that the file must go
        cache.write(words, VECTORS[:200])
        found = cache.read(words)
    assert len(found) == 200


def test_the_oldest_entries_make_room(path, monkeypatch):
    monkeypatch.setenv("SWMD_VECTOR_CACHE_MB", "1")
    cache = VectorCache("words", "one", np.float32)
    for first in range(0, len(WORDS), 100):
        cache.write(WORDS[first : first + 100], VECTORS[first : first + 100])
    assert path.stat().st_size < 1.2 * 2**20
    assert set(WORDS[-600:]) < cache.read(WORDS).keys() < set(WORDS[-1024:])


def test_the_readable_cache_of_earlier_releases_is_removed(path, tmp_path):
    (tmp_path / "words").mkdir()
    (tmp_path / "words" / f"{'0a' * 16}.sqlite").write_text("confidential")
    open_source(f"hf:{write_encoder(tmp_path / 'encoder')}")
    assert not (tmp_path / "words").exists()
