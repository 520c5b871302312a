"""Word vectors from a sentence encoder, which reads each word as a sentence of its own.

A word's vector is its pooled output states, less the mean vector of a fixed list of words taken from the encoder's
own vocabulary. So it does not depend on the job's other words.
"""

import copy
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.hub import EncoderFiles, find_files
from swmd_spark.encoders.inference import WORD_TOKENS, embed, encode
from swmd_spark.encoders.pieces import read_tokenizer, words_of
from swmd_spark.encoders.pooling import Pooling
from swmd_spark.encoders.word_cache import WordCache
from swmd_spark.progress import Progress
from swmd_spark.text.vector_source import Found, VectorSource, hash_files

__all__ = ["WORD_TOKENS", "Encoder", "embed", "encode", "find_files"]

_REFERENCE_WORDS = 2000
_MEAN, _PROBED = " mean of the reference words ", " vectors of the probes "  # their keys in the cache of words
_NOT_WORTH_CACHING = 8  # so few words are encoded sooner than written to disk, in a process that goes on
_PROBES = ("water", "Water", "unbelievably", "naïve", "2026", "北京", "मानव", "qzxj")

# Encodes words, and yields them a part at a time, in any order.
Encode = Callable[[EncoderFiles, Sequence[str]], Iterable[Found]]


class Encoder(VectorSource):
    knows_every_word = True

    def __init__(self, name: str) -> None:
        folder, self._files = Path(name).expanduser(), find_files(name)
        super().__init__(f"hf:{folder.resolve() if folder.is_dir() else name}", self._files.paths)
        self._run: Encode = encode

    @property
    def origin(self) -> str | None:
        return self._files.origin and f"hf:{self._files.origin}"

    @property
    def encoder_files(self) -> EncoderFiles:
        return self._files.at(self.files)

    @property
    def dimensions(self) -> int:
        """The length of a word's vector, and of a text's embedding."""
        with WordCache(self._content()) as cache:
            return self._mean(cache).size

    def fingerprint(self) -> str:
        """Hash the signs of a few exact vectors, which are the same in every form of the same weights."""
        exact = self._with(replace(self._files, exact=True))
        with WordCache(exact._content()) as cache:
            if _PROBED not in (saved := cache.read([_PROBED])):
                words = [*_PROBES, *self._reference_words(len(_PROBES))]
                saved[_PROBED] = np.concatenate([found.vectors.ravel() for found in encode(exact.encoder_files, words)])
                cache.write(Found([_PROBED], saved[_PROBED][None]))
        return hashlib.sha256(np.packbits(saved[_PROBED] > 0).tobytes()).hexdigest()

    def run_by(self, run: Encode) -> Self:
        """Return the same encoder, whose words `run` encodes."""
        other = copy.copy(self)
        other._run, other.kept = run, self.kept
        return other

    def averaging(self) -> Self:
        """Return the encoder as folders of format 1 used it: exact, and without its own pooling and prompt."""
        return self._with(replace(self._files, pooling=Pooling(), exact=True))

    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        with WordCache(self._content()) as cache:
            mean, few = self._mean(cache), self.kept.get("few", 0)
            vectors = self._raw_vectors(list(dict.fromkeys(words)), cache, progress, self._run, few)
        self.kept["few"] = _NOT_WORTH_CACHING
        known = [word for word in words if vectors[word].any()]
        matrix = np.array([vectors[word] for word in known], np.float32).reshape(-1, mean.size)
        matrix -= mean
        return Found(known, matrix)

    def _with(self, files: EncoderFiles) -> Self:
        other = copy.copy(self)
        other._files, other.kept = files, self.kept
        return other

    def _mean(self, cache: WordCache) -> F32:
        if _MEAN not in (saved := cache.read([_MEAN])):
            reference, here = self._reference_words(), functools.partial(encode, threads=os.cpu_count() or 1)
            vectors = self._raw_vectors(reference, cache, Progress(), here)
            saved[_MEAN] = np.asarray(np.mean([vectors[word] for word in reference], 0, np.float64), np.float32)
            cache.write(Found([_MEAN], saved[_MEAN][None]))
        return saved[_MEAN]

    def _content(self) -> str:
        """Return a hash of the files and of how they are used."""
        if self.kept.get("hashed") != (stamps := self._stamps()):
            self.kept |= {"hash": hash_files(self.files), "hashed": stamps}
        files, use = self.kept["hash"], (self._files.pooling, self._files.exact)
        return files if use == (Pooling(), True) else hashlib.sha256(repr((files, *use)).encode()).hexdigest()

    def _reference_words(self, most: int = _REFERENCE_WORDS) -> list[str]:
        words = words_of(read_tokenizer(self.encoder_files))
        return words[:: -(-len(words) // most)]

    def _raw_vectors(
        self, words: list[str], cache: WordCache, progress: Progress, run: Encode, few: int = 0
    ) -> dict[str, F32]:
        """Encode the words that the cache lacks, and add them to it unless they are so `few`."""
        vectors = cache.read(words)
        if missing := [word for word in words if word not in vectors]:
            with progress.stage("Encoding words") as update:
                for found in run(self.encoder_files, missing):
                    vectors.update(zip(found.words, found.vectors, strict=True))
                    if len(missing) > few:
                        cache.write(found)
                    update(len(vectors) - len(words) + len(missing), len(missing))
        return vectors
