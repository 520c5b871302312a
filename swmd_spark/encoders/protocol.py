"""What a sentence encoder is: its files, and the backend that runs them. `backends.py` lists the backends."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Protocol

from swmd_spark.arrays import F32
from swmd_spark.encoders.pipeline import Pipeline

Tokens = tuple[int, ...]  # token ids, without special tokens or a prompt


class Encoder(Protocol):
    """A loaded model. Threads share it, and no row of a result may depend on the other rows of the call."""

    precisions: ClassVar[tuple[str, ...]]  # the first is the default
    is_static: ClassVar[bool]  # whether a vector is only looked up, which is quicker than any cache

    @staticmethod
    def patterns(folder: Path) -> list[str]:
        """Return the weights to download for a model whose JSON settings are in `folder`; none if it cannot be run."""

    @staticmethod
    def find(folder: Path) -> list[Path]:
        """Return the weights, the tokenizer and any further files, in that order; none if it cannot be run."""

    def __init__(self, files: "EncoderFiles") -> None: ...

    def encode_texts(self, texts: Sequence[str], prompt: str) -> F32:
        """Return a vector for each text, of any length."""

    def encode_tokens(self, rows: Sequence[Tokens]) -> F32:
        """Return a vector for each row, read as a text of its own."""

    def token_vectors(self) -> F32 | None:
        """Return the model's table of vectors by token id, which takes no forward pass, if it has one."""


@dataclass(frozen=True)
class EncoderFiles:
    """All that a task needs to load an encoder."""

    backend: type[Encoder]
    paths: tuple[Path, ...]  # those that the backend found, and then the weights of the pipeline's Dense layers
    content_hash: str  # of those files
    pipeline: Pipeline
    precision: str
    origin: str | None = None  # REPOSITORY@REVISION, if they are from huggingface.co
    distilled: bool = False  # whether a text's embedding is the mean of its tokens' own vectors

    @property
    def weights(self) -> Path:
        return self.paths[0]

    @property
    def tokenizer(self) -> Path:
        return self.paths[1]

    def at(self, paths: Iterable[Path]) -> "EncoderFiles":
        """Return the same encoder, read from copies of its files."""
        return replace(self, paths=tuple(paths))

    def digest(self) -> str:
        """Hash all that decides the vectors. Saved folders hold this hash, so its input must never change."""
        described = [self.content_hash, self.precision, self.distilled, self.pipeline.described()]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()
