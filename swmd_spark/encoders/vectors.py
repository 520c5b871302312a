"""Open the word vectors that a job names, wherever they are."""

import functools
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.encoder import EncoderVectors
from swmd_spark.encoders.encoding import encode_on
from swmd_spark.encoders.opening import open_path, open_source
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.io.places import LocalPlace, scheme_of
from swmd_spark.progress import Progress
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.text.vector_source import Found, VectorSource

_WORDS_CHECKED = 32
_ROUNDING = 1e-3


def open_vectors(engine: Engine, spec: str, precision: str = "auto") -> VectorSource:
    """A path without a scheme is on the local disk if it is there, and else on the default file system."""
    if spec.startswith("hf:") or (scheme_of(spec) is None and LocalPlace(spec).exists()):
        return open_source(spec, precision)
    if not (place := engine.locate(spec)).exists():
        if scheme_of(spec) is None:
            return open_source(spec)  # an installed package, or a refusal
        raise InputError(f"There are no word vectors at {spec}. Check the path.")
    copy = tempfile.TemporaryDirectory(prefix="swmd-")
    source = open_path(spec if scheme_of(spec) else place.uri, place.on_disk(Path(copy.name)))
    source.memo["copy"] = copy  # so that it lasts as long as the source
    return source


def reopen_vectors(engine: Engine, lexicon: Lexicon, owner: str, moved: str | None) -> VectorSource | None:
    """Open the source of a stored lexicon, or return None if it is gone. `moved` must be the same vectors."""
    if moved:
        if source := _that_built(engine, lexicon, moved):
            return source
        raise InputError(
            f"{moved} does not match the vectors that the {owner} was built from ({lexicon.spec}). Give those."
        )
    for spec in filter(None, (lexicon.origin, lexicon.spec)):
        with suppress(InputError):
            if source := _that_built(engine, lexicon, spec):
                return source
    return None


def _that_built(engine: Engine, lexicon: Lexicon, spec: str) -> VectorSource | None:
    """Open the source, if it gives a lexicon's vectors. An encoder in another form proves that on some of the words."""
    if not spec.startswith("hf:"):
        source = open_vectors(engine, spec)
        return source if source.fingerprint() == lexicon.fingerprint else None
    for encoder in EncoderVectors.candidates(spec, lexicon.fingerprint):
        if encoder.fingerprint() == lexicon.fingerprint or _gives_stored_vectors(encoder, lexicon):
            return encoder
    return None


def _gives_stored_vectors(source: VectorSource, lexicon: Lexicon) -> bool:
    count = len(lexicon.words)
    rows = np.unique(np.linspace(0, count - 1, min(_WORDS_CHECKED, count)).astype(int))
    stored = lexicon.vectors[rows]
    found = lexicon.look_up([lexicon.words[row] for row in rows], source, Progress())
    return not count or (found.vectors.shape == stored.shape and _is_close(found.vectors, stored))


def _is_close(one: F32, other: F32) -> bool:
    return bool((np.linalg.norm(one - other, axis=1) <= _ROUNDING * np.linalg.norm(other, axis=1)).all())


def look_up_on(engine: Engine, lexicon: Lexicon, source: VectorSource, words: Sequence[str]) -> Found:
    """Find vectors for new words. An encoder runs in the engine's tasks."""
    if isinstance(source, EncoderVectors):
        source = source.run_by(functools.partial(encode_on, engine))
    return lexicon.look_up(words, source, engine.progress)
