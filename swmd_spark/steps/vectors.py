"""Open the word vectors that a job names, wherever they are."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.files.places import scheme_of
from swmd_spark.steps.encoding import encode_on
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.text.vectors.encoder import Encoder
from swmd_spark.text.vectors.opening import open_path, open_source
from swmd_spark.text.vectors.source import Found, VectorSource


def open_vectors(engine: Engine, spec: str) -> VectorSource:
    if spec.startswith("hf:") or scheme_of(spec) is None:
        return open_source(spec)
    place = engine.locate(spec)
    if not place.exists():
        raise InputError(f"There are no word vectors at {spec}. Check the path.")
    copy = tempfile.TemporaryDirectory(prefix="swmd-")
    source = open_path(spec, place.on_disk(Path(copy.name)))
    source.kept["copy"] = copy  # so that it lasts as long as the source
    return source


def reopen_vectors(engine: Engine, lexicon: Lexicon, owner: str, moved: str | None) -> VectorSource | None:
    """Open the source of a stored lexicon. `moved` must be the same vectors; the recorded ones may have gone."""
    try:
        source = open_vectors(engine, moved or lexicon.spec)
        if source.fingerprint() == lexicon.fingerprint:
            return source
        problem = "have changed"
    except InputError:
        if moved:
            raise
        problem = "are gone or cannot be read"
    if moved:
        raise InputError(
            f"{moved} does not match the vectors that the {owner} was built from ({lexicon.spec}). Give those."
        )
    _warn_of_loss(engine, lexicon, owner, problem)
    return None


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
