"""Word vectors from a sentence encoder, which reads each word as a sentence of its own.

A word's vector is its pooled output states, less the mean vector of a fixed list of words taken from the encoder's
own vocabulary. So it does not depend on the job's other words.
"""

import copy
import functools
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from swmd_spark.arrays import F32, I64
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text.vectors.bert import Bert
from swmd_spark.text.vectors.hub import EncoderFiles, find_files
from swmd_spark.text.vectors.pooling import Pooling
from swmd_spark.text.vectors.source import Found, VectorSource, hash_files, stamp_of
from swmd_spark.text.vectors.word_cache import WordCache

__all__ = ["WORD_TOKENS", "Encoder", "encode", "find_files"]

WORD_TOKENS = 24  # the most that are read of one word
_BATCH_TOKENS = 512
_REFERENCE_WORDS = 2000
_MEAN = " mean of the reference words "  # its key in the cache of words
_NOT_WORTH_CACHING = 8  # so few words are encoded sooner than written to disk, in a process that goes on
_PROBES = ("water", "Water", "unbelievably", "naïve", "2026", "北京", "मानव", "qzxj")

# Encodes words, and yields them a part at a time, in any order.
Encode = Callable[[EncoderFiles, Sequence[str]], Iterable[Found]]


def _unusable(path: Path, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return InputError(f"The encoder's {path} cannot be used: {cause}. If it is damaged, delete it and get it again.")


def _tokenizer(files: EncoderFiles) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(files.paths[1]))
    except Exception as error:  # the library raises nothing narrower
        raise _unusable(files.paths[1], error) from None
    tokenizer.no_padding()
    return tokenizer


def _onnx(model: Path, weights: Sequence[Path]) -> Callable[[I64], F32]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    held = [np.memmap(path, np.uint8, "c") for path in weights]  # given by content, since a cache or Spark renames them
    if held:
        options.add_external_initializers_from_files_in_memory(["model.onnx_data"], held, [len(held[0])])
    source = model.read_bytes() if held else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def run(ids: I64, _: object = held) -> F32:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {wanted.name: inputs.get(wanted.name) for wanted in session.get_inputs()})[0]

    return run


@functools.lru_cache(maxsize=2)
def _loaded(files: EncoderFiles, version: object, most_tokens: int) -> tuple[Any, Callable[[I64], F32], int]:
    """Return the tokenizer, the network, and the number of tokens before a text's own."""
    tokenizer, (model, _, *more) = _tokenizer(files), files.paths
    added = tokenizer.encode(files.pooling.prompt.rstrip()).special_tokens_mask
    prompt_tokens = len(added) - added[::-1].index(0) if 0 in added else 0
    tokenizer.enable_truncation(most_tokens + added.count(0))
    try:
        return tokenizer, _onnx(model, more) if model.suffix == ".onnx" else Bert(model, *more), prompt_tokens
    except InputError:
        raise
    except Exception as error:  # the libraries' errors share no narrower base
        raise _unusable(model, error) from None


def encode(
    files: EncoderFiles, words: Sequence[str], threads: int = 1, most_tokens: int = WORD_TOKENS
) -> Iterator[Found]:
    """Encode words in batches of equal length, which need no padding. A word of only unknown pieces gets zeros."""
    tokenizer, network, prompt_tokens = _loaded(files, tuple(map(stamp_of, files.paths)), most_tokens)
    unknown = {tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
    by_length = defaultdict(list)
    for word in words:
        tokens = tokenizer.encode(files.pooling.prompt + word)
        own = zip(tokens.ids[prompt_tokens:], tokens.special_tokens_mask[prompt_tokens:], strict=True)
        known = bool({piece for piece, added in own if not added} - unknown)
        by_length[len(tokens.ids)].append((word, tokens.ids or [0], known))

    def run(entries: list[tuple[str, list[int], bool]]) -> Found:
        batch, rows, known = zip(*entries, strict=True)
        pooled = files.pooling.pool(network(np.array(rows, np.int64)), prompt_tokens)
        return Found(list(batch), (pooled * np.array(known)[:, None]).astype(np.float32))

    sizes = {length: max(1, _BATCH_TOKENS // max(1, length)) for length in by_length}
    batches = [own[at : at + sizes[n]] for n, own in by_length.items() for at in range(0, len(own), sizes[n])]
    if len(batches) == 1:
        yield run(batches[0])
        return
    pool = ThreadPoolExecutor(threads)
    try:
        with threadpool_limits(1, "blas"):
            yield from pool.map(run, batches)
    finally:
        pool.shutdown(cancel_futures=True)


class Encoder(VectorSource):
    knows_every_word = True

    def __init__(self, name: str) -> None:
        folder, self._files = Path(name).expanduser(), find_files(name)
        super().__init__(f"hf:{folder.resolve() if folder.is_dir() else name}", self._files.paths)
        self._run: Encode = encode

    @property
    def origin(self) -> str | None:
        return self._files.origin and f"hf:{self._files.origin}"

    def fingerprint(self) -> str:
        """Hash the signs of a few vectors, which are the same in every form of the same weights."""
        with WordCache(self._content()) as cache:
            mean = self._mean(cache)
            vectors = self._raw_vectors(list(_PROBES), cache, Progress(), encode)
        signs = np.array([mean, *(vectors[word] for word in _PROBES)]) > 0
        return hashlib.sha256(np.packbits(signs).tobytes()).hexdigest()

    def run_by(self, run: Encode) -> Self:
        """Return the same encoder, whose words `run` encodes."""
        other = copy.copy(self)
        other._run, other.kept = run, self.kept
        return other

    def averaging(self) -> Self:
        """Return the encoder without its own pooling and prompt, as folders of format 1 used it."""
        other = copy.copy(self)
        other._files, other.kept = replace(self._files, pooling=Pooling()), self.kept
        return other

    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        with WordCache(self._content()) as cache:
            mean, few = self._mean(cache), self.kept.get("few", 0)
            vectors = self._raw_vectors(list(dict.fromkeys(words)), cache, progress, self._run, few)
        self.kept["few"] = _NOT_WORTH_CACHING
        known = [word for word in words if vectors[word].any()]
        matrix = np.array([vectors[word] for word in known], np.float32).reshape(-1, mean.size)
        matrix -= mean
        return Found(known, matrix)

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
        files, pooling = self.kept["hash"], self._files.pooling
        return files if pooling == Pooling() else hashlib.sha256(repr((files, pooling)).encode()).hexdigest()

    def _reference_words(self) -> list[str]:
        pieces = _tokenizer(self._files.at(self.files)).get_vocab(with_added_tokens=False)
        words = sorted({word for piece in pieces if (word := piece.lstrip("▁Ġ")).isalpha() and len(word) > 2} or pieces)
        return words[:: -(-len(words) // _REFERENCE_WORDS)]

    def _raw_vectors(
        self, words: list[str], cache: WordCache, progress: Progress, run: Encode, few: int = 0
    ) -> dict[str, F32]:
        """Encode the words that the cache lacks, and add them to it unless they are so `few`."""
        vectors = cache.read(words)
        if missing := [word for word in words if word not in vectors]:
            with progress.stage("Encoding words") as update:
                for found in run(self._files.at(self.files), missing):
                    vectors.update(zip(found.words, found.vectors, strict=True))
                    if len(missing) > few:
                        cache.write(found)
                    update(len(vectors) - len(words) + len(missing), len(missing))
        return vectors
