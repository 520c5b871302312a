"""Open the source of word vectors that a SPEC names."""

import importlib.util
from pathlib import Path

from swmd_spark.encoders.encoder import EncoderVectors
from swmd_spark.encoders.parquet import ParquetVectors
from swmd_spark.encoders.spacy import SpacyVectors, find_vocabulary
from swmd_spark.encoders.word2vec import VectorFile
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.text.vector_source import VectorSource


def open_source(spec: str, precision: str = "auto") -> VectorSource:
    """Open an encoder, a local file or folder, or an installed spaCy package."""
    if spec.startswith("hf:"):
        return EncoderVectors.open(spec, precision)
    path = Path(spec).expanduser()
    if path.exists():
        return open_path(str(path.absolute()), path)
    package = importlib.util.find_spec(spec) if spec.isidentifier() else None
    for folder in package.submodule_search_locations or () if package else ():
        if vocabulary := find_vocabulary(Path(folder)):
            return SpacyVectors(spec, vocabulary)
    raise InputError(
        f"There are no word vectors at {spec}. {option_name('vectors')} takes a file, a spaCy model's folder or "
        "installed package, or hf:NAME."
    )


def open_path(spec: str, path: Path) -> VectorSource:
    """Open the file or folder at `path`, which `spec` names."""
    if path.is_dir():
        if vocabulary := find_vocabulary(path):
            return SpacyVectors(spec, vocabulary)
        if parts := sorted(path.glob("*.parquet")):
            return ParquetVectors(spec, parts)
        raise InputError(
            f"The folder {spec} holds neither a spaCy model nor Parquet vectors. For an encoder, write hf:{spec}."
        )
    try:
        with path.open("rb") as stream:
            parquet = stream.read(4) == b"PAR1"
    except OSError as error:
        raise InputError(f"The vector file {spec} cannot be read: {error.strerror}.") from None
    return ParquetVectors(spec, [path]) if parquet else VectorFile(spec, path)
