"""Open the word vectors that a job names, wherever they are."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.encoder import Encoder
from swmd_spark.encoders.encoding import encode_on
from swmd_spark.encoders.opening import open_path, open_source
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.io.places import LocalPlace, scheme_of
from swmd_spark.progress import Progress
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.text.vector_source import Found, VectorSource

_WORDS_CHECKED, _ROUNDING = 32, 1e-3


def open_vectors(engine: Engine, spec: str) -> VectorSource:
    """A path without a scheme is on the local disk if it is there, and else on the default file system."""
    if spec.startswith("hf:") or (scheme_of(spec) is None and LocalPlace(spec).exists()):
        return open_source(spec)
    if not (place := engine.locate(spec)).exists():
        if scheme_of(spec) is None:
            return open_source(spec)  # an installed package, or a refusal
        raise InputError(f"There are no word vectors at {spec}. Check the path.")
    copy = tempfile.TemporaryDirectory(prefix="swmd-")
    source = open_path(spec if scheme_of(spec) else place.uri, place.on_disk(Path(copy.name)))
    source.kept["copy"] = copy  # so that it lasts as long as the source
    return source


def reopen_vectors(engine: Engine, lexicon: Lexicon, owner: str, moved: str | None) -> VectorSource | None:
    """Open the source of a stored lexicon. `moved` must be the same vectors; the recorded ones may have gone."""
    problem = "are gone or cannot be read"
    for spec in [moved] if moved else filter(None, (lexicon.origin, lexicon.spec)):
        try:
            if source := _that_built(lexicon, open_vectors(engine, spec)):
                return source
            problem = "have changed"
        except InputError:
            if moved:
                raise
    if moved:
        raise InputError(
            f"{moved} does not match the vectors that the {owner} was built from ({lexicon.spec}). Give those."
        )
    _warn_of_loss(engine, lexicon, owner, problem)
    return None


def _that_built(lexicon: Lexicon, source: VectorSource) -> VectorSource | None:
    """Return the source, if it gives a lexicon's vectors. An encoder in any form proves that on some of the words."""
    if source.fingerprint() == lexicon.fingerprint:
        return source
    if not isinstance(source, Encoder):
        return None
    rows = np.unique(np.linspace(0, len(lexicon.words) - 1, min(_WORDS_CHECKED, len(lexicon.words))).astype(int))
    words, stored = [lexicon.words[row] for row in rows], lexicon.vectors[rows]
    for candidate in (source, source.averaging()):
        found = lexicon.look_up(words, candidate, Progress())
        if not len(rows) or (found.vectors.shape == stored.shape and _is_close(found.vectors, stored)):
            return candidate
    return None


def _is_close(one: F32, other: F32) -> bool:
    return bool((np.linalg.norm(one - other, axis=1) <= _ROUNDING * np.linalg.norm(other, axis=1)).all())


def _warn_of_loss(engine: Engine, lexicon: Lexicon, owner: str, problem: str) -> None:
    engine.progress.warn(
        f"The vectors that the {owner} was built from ({lexicon.spec}) {problem}, so words that the {owner} has not "
        "seen are ignored. If they have moved, give --moved-vectors."
    )


def still_open(engine: Engine, lexicon: Lexicon, source: VectorSource | None) -> VectorSource | None:
    """Return the source, unless its files have changed since it was opened."""
    if source is None or source.still_has(lexicon.fingerprint):
        return source
    _warn_of_loss(engine, lexicon, "model", "have changed")
    return None


def look_up_on(engine: Engine, lexicon: Lexicon, source: VectorSource | None, words: Sequence[str]) -> Found | None:
    """Find vectors for new words, if there are any and the source is there. An encoder runs in the engine's tasks."""
    if not words or (source := still_open(engine, lexicon, source)) is None:
        return None
    if isinstance(source, Encoder):
        source = source.run_by(functools.partial(encode_on, engine))
    return lexicon.look_up(words, source, engine.progress)
