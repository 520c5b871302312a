"""Word vectors from a sentence encoder, which reads each word as a sentence of its own.

A word's vector is the mean of its output states, less the mean vector of a fixed list of words taken from the
encoder's own vocabulary. So it does not depend on the job's other words.
"""

import copy
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text.vectors.source import Found, VectorSource, stamp_of
from swmd_spark.text.vectors.word_cache import WordCache

# The files of an encoder, in each form that is read. The first form that is there is used.
_FORMS = (
    ("onnx/model.onnx", "tokenizer.json"),
    ("model.onnx", "tokenizer.json"),
    ("model.safetensors", "tokenizer.json", "config.json"),
)
_CONVERSIONS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}  # the same weights, in ONNX
WORD_TOKENS = 24  # the most that are read of one word
_BATCH_TOKENS = 512
_REFERENCE_WORDS = 2000
_MEAN = " mean of the reference words "  # its key in the cache of words
_NOT_WORTH_CACHING = 8  # so few words are encoded sooner than written to disk, once the network is loaded


EncoderFiles = tuple[Path, ...]  # in the order of one of the forms
# Encodes words, and yields them a part at a time, in any order.
Encode = Callable[[EncoderFiles, Sequence[str]], Iterable[Found]]


def _in_hub_cache(repository: str, name: str) -> Path | None:
    """Follow the cache's documented layout, because the library's own look-up takes 0.2 s to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    with suppress(OSError, ValueError):
        if (path := folder / "snapshots" / (folder / "refs/main").read_text().strip() / name).is_file():
            return path
    return None


def _download(repository: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, name))
    except (EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError, OSError, ValueError):
        return None


def find_files(name: str) -> EncoderFiles:
    """Find an encoder in a folder, in the Hugging Face cache, or on huggingface.co, in that order."""
    folder = Path(name).expanduser()
    finders: list[Callable[[str], Path | None]] = [lambda file: folder / file if (folder / file).is_file() else None]
    if not folder.is_dir():
        repository = _CONVERSIONS.get(name, name)
        finders = [functools.partial(find, repository) for find in (_in_hub_cache, _download)]
    for find, form in itertools.product(finders, _FORMS):
        files = tuple(filter(None, itertools.takewhile(bool, map(find, form))))
        if len(files) == len(form):
            return files
    raise InputError(
        f"Cannot get the encoder hf:{name}, which needs tokenizer.json, and model.onnx or model.safetensors. Check the "
        "name and the connection to huggingface.co, or give a folder as hf:FOLDER, or a vector file, with --vectors."
    )


def _tokenizer(files: EncoderFiles, most_tokens: int = WORD_TOKENS) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(files[1]))
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"The encoder's {files[1]} cannot be read: {error}. Download it again.") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


def _onnx(path: Path, threads: int) -> Callable[[I64], F32]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def run(ids: I64) -> F32:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, {wanted.name: inputs.get(wanted.name) for wanted in session.get_inputs()})[0]

    return run


def _network(files: EncoderFiles, threads: int) -> Callable[[I64], F32]:
    from swmd_spark.text.vectors.bert import Bert

    try:
        return _onnx(files[0], threads) if files[0].suffix == ".onnx" else Bert(files[0], files[2])
    except Exception as error:  # the libraries' errors share no narrower base
        raise InputError(f"The encoder's {files[0]} cannot be used: {error}.") from None


@functools.lru_cache(maxsize=2)
def _loaded(files: EncoderFiles, version: object, threads: int, most_tokens: int) -> tuple[Any, Callable[[I64], F32]]:
    return _tokenizer(files, most_tokens), _network(files, threads)


def encode(
    files: EncoderFiles, words: Sequence[str], threads: int = 0, most_tokens: int = WORD_TOKENS
) -> Iterator[Found]:
    """Encode words in batches of equal length, which need no padding. A word of only unknown pieces gets zeros."""
    tokenizer, network = _loaded(files, tuple(map(stamp_of, files)), threads, most_tokens)
    unknown = {tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
    by_length = defaultdict(list)
    for word in words:
        tokens = tokenizer.encode(word)
        pieces = {piece for piece, added in zip(tokens.ids, tokens.special_tokens_mask, strict=True) if not added}
        by_length[len(tokens.ids)].append((word, tokens.ids or [0], bool(pieces - unknown)))
    for length, entries in by_length.items():
        size = _BATCH_TOKENS // max(1, length)
        for first in range(0, len(entries), size):
            batch, rows, known = zip(*entries[first : first + size], strict=True)
            states = network(np.array(rows, np.int64))
            pooled = states.mean(axis=1) if states.ndim == 3 else states
            yield Found(list(batch), (pooled * np.array(known)[:, None]).astype(np.float32))


class Encoder(VectorSource):
    knows_every_word = True

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        super().__init__(f"hf:{folder.resolve() if folder.is_dir() else name}", find_files(name))
        self._run: Encode = encode

    def run_by(self, run: Encode) -> Self:
        """Return the same encoder, whose words `run` encodes."""
        other = copy.copy(self)
        other._run, other.kept = run, self.kept
        return other

    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        with WordCache(self.fingerprint()) as cache:
            mean = cache.read([_MEAN]).get(_MEAN)
            reference = self._reference_words() if mean is None else []
            vectors = self._raw_vectors(list(dict.fromkeys([*reference, *words])), cache, progress)
            if mean is None:
                mean = np.mean([vectors[word] for word in reference], axis=0, dtype=np.float64).astype(np.float32)
                cache.write(Found([_MEAN], mean[None]))
        known = [word for word in words if vectors[word].any()]
        matrix = np.array([vectors[word] for word in known], np.float32).reshape(-1, mean.size)
        matrix -= mean
        return Found(known, matrix)

    def _reference_words(self) -> list[str]:
        pieces = _tokenizer(self.files).get_vocab(with_added_tokens=False)
        words = sorted({word for piece in pieces if (word := piece.lstrip("▁Ġ")).isalpha() and len(word) > 2} or pieces)
        return words[:: -(-len(words) // _REFERENCE_WORDS)]

    def _raw_vectors(self, words: list[str], cache: WordCache, progress: Progress) -> dict[str, F32]:
        vectors = cache.read(words)
        if missing := [word for word in words if word not in vectors]:
            with progress.stage("Encoding words") as update:
                for found in self._run(self.files, missing):
                    vectors.update(zip(found.words, found.vectors, strict=True))
                    if len(missing) > _NOT_WORTH_CACHING or "loaded" not in self.kept:
                        cache.write(found)
                    update(len(vectors) - len(words) + len(missing), len(missing))
            self.kept["loaded"] = True
        return vectors
