"""A sentence encoder as a source of word vectors, and of texts' embeddings."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.distilled import distil
from swmd_spark.encoders.hub import DISTILLED, find_files, forms_of
from swmd_spark.encoders.inference import encode, load, map_chunks
from swmd_spark.encoders.pieces import Pieces, read_tokenizer, sample_words
from swmd_spark.encoders.pipeline import Role
from swmd_spark.encoders.protocol import EncoderFiles, Tokens
from swmd_spark.encoders.tokens import Encode, cached_vector, mean_vector, vectors_of
from swmd_spark.encoders.vector_cache import remove_readable_cache
from swmd_spark.progress import Progress
from swmd_spark.text.vector_source import Found, VectorSource, hash_files

__all__ = ["EncoderVectors", "embed", "find_files", "precision_of"]

_LARGEST_MONOLINGUAL_VOCABULARY = 65_536
_PROBES = ("water", "Water", "unbelievably", "naïve", "2026", "北京", "मानव", "qzxj")


def embed(files: EncoderFiles, texts: Sequence[str], threads: int = 1, role: Role = None) -> F32:
    """Return each text's embedding, at unit length. Nothing is cached."""
    encoder = distil(files) if files.distilled else load(files)
    prompt = files.pipeline.prompt(role)
    distinct = sorted(dict.fromkeys(texts), key=len, reverse=True)
    vectors = np.vstack(list(map_chunks(lambda chunk: encoder.encode_texts(chunk, prompt), distinct or [""], threads)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)
    numbers = {text: number for number, text in enumerate(distinct)}
    return vectors[[numbers[text] for text in texts]]


def precision_of(fingerprint: str) -> str:
    """Return the precision in an encoder's fingerprint, PRECISION:HASH. Formats 1 and 2 stored only a hash."""
    return fingerprint.rpartition(":")[0] or "float32"


class EncoderVectors(VectorSource):
    """A word's vector is a weighted mean of its tokens' own vectors, less the encoder's `mean_vector`.

    So it does not depend on the job's other words, and a corpus of any size needs at most one pass for each token.
    A multilingual encoder reads each word whole instead.
    """

    knows_every_word = True

    def __init__(self, name: str, files: EncoderFiles) -> None:
        self._suffix = DISTILLED if files.distilled else ""
        name = name.removesuffix(DISTILLED)
        super().__init__(f"hf:{name if files.origin else Path(name).expanduser().resolve()}{self._suffix}", files.paths)
        self._encoder_files = files
        self._run: Encode = encode
        remove_readable_cache()

    @classmethod
    def open(cls, spec: str, precision: str = "auto") -> Self:
        name = spec.removeprefix("hf:")
        return cls(name, find_files(name, precision))

    @classmethod
    def candidates(cls, spec: str, fingerprint: str) -> Iterator[Self]:
        """Open an encoder in each of the ways that could have given a stored fingerprint."""
        name = spec.removeprefix("hf:")
        for files in forms_of(name, precision_of(fingerprint), legacy=":" not in fingerprint):
            yield cls(name, files)

    @property
    def origin(self) -> str | None:
        return self._encoder_files.origin and f"hf:{self._encoder_files.origin}{self._suffix}"

    @property
    def encoder_files(self) -> EncoderFiles:
        return self._encoder_files.at(self.files)

    @property
    def dimensions(self) -> int:
        """The length of a word's vector, and of a text's embedding."""
        return mean_vector(self.encoder_files).size

    def fingerprint(self) -> str:
        files = replace(self.encoder_files, content_hash=hash_files(self.files))
        return _legacy_fingerprint(files) if files.pipeline.legacy else f"{files.precision}:{files.digest()}"

    def run_by(self, run: Encode) -> Self:
        """Return the same encoder, whose tokens `run` encodes."""
        other = copy.copy(self)
        other._run = run
        return other

    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        files = self.encoder_files
        rows = Pieces(files, files.pipeline.default_prompt).of_words(words)
        known = [word for word, row in zip(words, rows, strict=True) if row]
        if not known:
            return Found([], np.empty((0, self.dimensions), np.float32))
        vectors_for = self._composed if _composes_words(files) else self._encoded
        return Found(known, vectors_for(list(filter(None, rows)), progress))

    def _encoded(self, rows: list[Tokens], progress: Progress) -> F32:
        files = self.encoder_files
        numbers = {row: number for number, row in enumerate(dict.fromkeys(rows))}
        vectors = vectors_of(files, list(numbers), progress, self._run) - mean_vector(files)
        return vectors[[numbers[row] for row in rows]]

    def _composed(self, rows: list[Tokens], progress: Progress) -> F32:
        from scipy.sparse import csr_array  # slow to import

        tokens, columns = np.unique(np.concatenate(rows), return_inverse=True)
        vectors = self._encoded([(token,) for token in tokens.tolist()], progress)
        starts = np.cumsum([0, *map(len, rows)])
        weights = _token_weights(self.encoder_files, tokens.tolist(), columns, starts)
        return csr_array((weights, columns, starts), shape=(len(rows), len(tokens))) @ vectors


def _composes_words(files: EncoderFiles) -> bool:
    """A vocabulary for one language has its common words whole. A multilingual one cuts them into syllables."""
    if files.backend.is_static:
        return True
    return not files.pipeline.legacy and read_tokenizer(files).get_vocab_size() <= _LARGEST_MONOLINGUAL_VOCABULARY


def _token_weights(files: EncoderFiles, tokens: list[int], columns: np.ndarray, starts: np.ndarray) -> F32:
    """Weigh each token of each word by its characters over the root of its place, so that their order counts."""
    tokenizer = read_tokenizer(files)
    characters = np.array([len(tokenizer.id_to_token(token).lstrip("#▁Ġ")) or 0.01 for token in tokens])
    counts = np.diff(starts)
    places = np.arange(len(columns)) - np.repeat(starts[:-1], counts) + 1
    weights = characters[columns] / np.sqrt(places)
    return (weights / np.repeat(np.add.reduceat(weights, starts[:-1]), counts)).astype(np.float32)


def _legacy_fingerprint(files: EncoderFiles) -> str:
    """Return the fingerprint of format 2: a hash of the signs of a few words' vectors."""

    def probe() -> F32:
        words = [*_PROBES, *sample_words(files, len(_PROBES))]
        rows: list[Tokens] = Pieces(files, files.pipeline.default_prompt).of_words(words)
        return (load(files).encode_tokens(rows) * np.array([[bool(row)] for row in rows])).ravel()

    return hashlib.sha256(np.packbits(cached_vector(files, "probes", probe) > 0).tobytes()).hexdigest()
